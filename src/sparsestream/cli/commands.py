"""Each command's arguments, and the library call that it makes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Group, Parameter

from sparsestream.jobs.options import Columns, Forecasting, Reading, Scoring, Waiting

app = App(
    name="sparsestream",
    help="Forecast a table's rows one by one, from the few of its many columns that matter.",
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=False),
)

_COLUMNS, _FORECASTING, _SCORING, _OUTPUT, _READING = (
    Parameter(name="*", group=Group.create_ordered(title))
    for title in (
        "Columns (a list is a,b or a pattern such as 'price_*')",
        "Forecasting",
        "Scoring",
        "Output and workers",
        "Reading the file",
    )
)
File = Annotated[str, Parameter(allow_leading_hyphen=True)]


@dataclass(frozen=True, kw_only=True)
class Running:
    """Where results go, and who does the work.

    Attributes
    ----------
    predictions
        Write a line for each row to this CSV or Parquet file.
    json
        Print one JSON object in place of tables.
    jobs
        Processes for groups (1 by default), or threads for targets and models. -1 is every core.
    scheduler
        Run the groups on the Dask cluster at this address.
    """

    predictions: Path | None = None
    json: bool = False
    jobs: int | None = None
    scheduler: str | None = None


@app.command(sort_key=0)
def demo(*, report: Path | None = None, json: bool = False) -> None:
    """Backtest scikit-learn's diabetes data, with all products of its columns.

    Parameters
    ----------
    report
        Also write an HTML page here.
    json
        Print one JSON object in place of tables.
    """
    from sparsestream.cli import printing
    from sparsestream.experiments.demo import STORY, TARGET, diabetes

    printing.note(STORY)
    _backtest(diabetes(), {"target": TARGET}, report, json)


@app.command(sort_key=1)
def backtest(
    file: File,
    /,
    *,
    columns: Annotated[Columns | None, _COLUMNS] = None,
    forecasting: Annotated[Forecasting | None, _FORECASTING] = None,
    scoring: Annotated[Scoring | None, _SCORING] = None,
    running: Annotated[Running | None, _OUTPUT] = None,
    report: Annotated[Path | None, Parameter(group=_OUTPUT.group)] = None,
    reading: Annotated[Reading | None, _READING] = None,
) -> None:
    """Forecast each row from what was known before it, and score the forecasts.

    Parameters
    ----------
    file
        A CSV, TSV, xlsx, Parquet or svmlight file, or - for standard input.
    report
        Write a self-contained HTML page here.
    """
    options = _merged(columns, forecasting, scoring, running, reading)
    _backtest(file, options, report, options.pop("json", False))


@app.command(sort_key=2)
def update(
    file: File,
    /,
    *,
    state: Path,
    refresh: bool = False,
    waiting: Annotated[Waiting | None, Parameter(name="*")] = None,
    columns: Annotated[Columns | None, _COLUMNS] = None,
    forecasting: Annotated[Forecasting | None, _FORECASTING] = None,
    running: Annotated[Running | None, _OUTPUT] = None,
    reading: Annotated[Reading | None, _READING] = None,
) -> None:
    """Learn a file's new labels, forecast its new rows, and save the state.

    Parameters
    ----------
    file
        The new rows, or the whole table again; - for standard input.
    state
        The state file. The first call makes it, and it remembers that call's options.
    refresh
        Forecast the last unlabelled rows anew, even if their features have not changed.
    """
    from sparsestream.cli import printing
    from sparsestream.jobs.update import update

    options = _merged(waiting, columns, forecasting, running, reading)
    as_json = options.pop("json", False)
    with printing.working() as progress:
        result = update(file, state, refresh=refresh, progress=progress, **options)
    printing.update(result, as_json)


@app.command(sort_key=3)
def show(path: Path, /, *, json: bool = False) -> None:
    """Print what a state file holds.

    Parameters
    ----------
    path
        A file from update or from ss.save.
    json
        Print one JSON object in place of tables.
    """
    from sparsestream.cli import printing
    from sparsestream.jobs.status import describe

    with printing.working():
        description = describe(path)
    printing.state(description, json)


@app.command(sort_key=4)
def reproduce(name: str | None = None, /, *, folder: Path = Path()) -> None:
    """List the experiments, or run one: it prints its tables and saves a plot.

    Parameters
    ----------
    name
        The experiment to run.
    folder
        Where the plot goes. The current folder by default.
    """
    from sparsestream.cli import printing
    from sparsestream.experiments import experiments, reproduce

    if name is None:
        printing.pairs(experiments())
        return
    with printing.working():
        tables, plot = reproduce(name, folder)
    for title, frame in tables.items():
        printing.table(frame, title)
    printing.note(f"Saved the plot as {plot}.")


def _backtest(table: object, options: dict[str, Any], report: Path | None, as_json: bool) -> None:
    from sparsestream.cli import printing
    from sparsestream.jobs.backtest import backtest

    with printing.working() as progress:
        result = backtest(table, report=report, keep_rows=False, progress=progress, **options)
    printing.backtest(result, as_json)


def _merged(*groups: object) -> dict[str, Any]:
    return {name: value for group in groups if group for name, value in vars(group).items()}
