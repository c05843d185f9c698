"""Each command's arguments, and the library call that it makes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Group, Parameter

from sparsestream.jobs.options import Columns, Forecasting, Reading, Scoring, Timing, Waiting

app = App(
    name="sparsestream",
    help="Forecast from a table, with the few of its many columns and terms that matter.",
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=False),
)

_COLUMNS, _FORECASTING, _TIMING, _SCORING, _OUTPUT, _READING = (
    Parameter(name="*", group=Group.create_ordered(title))
    for title in (
        "Columns (a list is a,b or a pattern such as 'price_*')",
        "Forecasting",
        "Time",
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
        Write the forecasts to this CSV or Parquet file.
    json
        Print one JSON object in place of tables.
    jobs
        Processes for groups (1 by default), or threads for targets and models. -1 is every core.
    scheduler
        Run the groups on the Dask cluster at this address.
    force
        Take a table that looks mistaken, such as one with a time far from all the others.
    """

    predictions: Path | None = None
    json: bool = False
    jobs: int | None = None
    scheduler: str | None = None
    force: bool = False


@app.command(sort_key=0)
def demo(*, report: Path | None = None, json: bool = False) -> None:
    """Backtest scikit-learn's diabetes data, and forecast a made-up shop's next year.

    Parameters
    ----------
    report
        Also write the backtest's HTML page here.
    json
        Print one JSON object in place of tables.
    """
    from sparsestream.cli import printing
    from sparsestream.experiments import demo as tables
    from sparsestream.jobs.backtest import backtest
    from sparsestream.jobs.forecast import forecast

    with printing.working():
        tested = backtest(tables.diabetes(), tables.TARGET, report=report)
        ahead = forecast(tables.sales(), **tables.SALES_OPTIONS)
    printing.demo(tested, ahead, json)


@app.command(sort_key=1)
def forecast(
    file: File,
    /,
    *,
    columns: Annotated[Columns | None, _COLUMNS] = None,
    forecasting: Annotated[Forecasting | None, _FORECASTING] = None,
    timing: Annotated[Timing | None, _TIMING] = None,
    running: Annotated[Running | None, _OUTPUT] = None,
    report: Annotated[Path | None, Parameter(group=_OUTPUT.group)] = None,
    reading: Annotated[Reading | None, _READING] = None,
) -> None:
    """Forecast the next steps of each series.

    Parameters
    ----------
    file
        A CSV, xlsx, Parquet or JSON Lines file, a folder, or - for standard input.
    report
        Write a self-contained HTML page here.
    """
    from sparsestream.cli import printing
    from sparsestream.jobs.forecast import forecast

    options = _merged(columns, forecasting, timing, running, reading)
    as_json = options.pop("json", False)
    with printing.working() as progress:
        result = forecast(file, report=report, progress=progress, **options)
    printing.forecast(result, as_json)


@app.command(sort_key=2)
def backtest(
    file: File,
    /,
    *,
    columns: Annotated[Columns | None, _COLUMNS] = None,
    forecasting: Annotated[Forecasting | None, _FORECASTING] = None,
    timing: Annotated[Timing | None, _TIMING] = None,
    scoring: Annotated[Scoring | None, _SCORING] = None,
    running: Annotated[Running | None, _OUTPUT] = None,
    report: Annotated[Path | None, Parameter(group=_OUTPUT.group)] = None,
    reading: Annotated[Reading | None, _READING] = None,
) -> None:
    """Forecast each row from what was known before it, and score the forecasts.

    Parameters
    ----------
    file
        A CSV, xlsx, Parquet, JSON Lines or svmlight file, a folder, or - for standard input.
    report
        Write a self-contained HTML page here.
    """
    from sparsestream.cli import printing
    from sparsestream.jobs.backtest import backtest

    options = _merged(columns, forecasting, timing, scoring, running, reading)
    as_json = options.pop("json", False)
    with printing.working() as progress:
        result = backtest(file, report=report, keep_rows=False, progress=progress, **options)
    printing.backtest(result, as_json)


@app.command(sort_key=3)
def update(
    file: File,
    /,
    *,
    state: Path,
    dry_run: bool = False,
    refresh: bool = False,
    waiting: Annotated[Waiting | None, Parameter(name="*")] = None,
    columns: Annotated[Columns | None, _COLUMNS] = None,
    forecasting: Annotated[Forecasting | None, _FORECASTING] = None,
    timing: Annotated[Timing | None, _TIMING] = None,
    running: Annotated[Running | None, _OUTPUT] = None,
    reading: Annotated[Reading | None, _READING] = None,
) -> int:
    """Take in a file's new and revised rows, forecast, and save the state.

    Parameters
    ----------
    file
        The new rows, or the whole table again; - for standard input.
    state
        The state file. The first call makes it, and it remembers that call's options.
    dry_run
        Print what the update would do, and write no file.
    refresh
        Issue the unlabelled rows' forecasts again in the history, even if they are unchanged.
    """
    from sparsestream.cli import printing
    from sparsestream.jobs.update import update

    options = _merged(waiting, columns, forecasting, timing, running, reading)
    as_json = options.pop("json", False)
    with printing.working() as progress:
        result = update(file, state, dry_run=dry_run, refresh=refresh, progress=progress, **options)
    printing.update(result, as_json)
    return int(not result.ok)


@app.command(sort_key=4)
def show(path: Path, /, *, report: Path | None = None, json: bool = False) -> None:
    """Print what a state file holds.

    Parameters
    ----------
    path
        A file from update or from ss.save.
    report
        Draw a daily job's issued forecasts on a self-contained HTML page here.
    json
        Print one JSON object in place of tables.
    """
    from sparsestream.cli import printing
    from sparsestream.jobs.status import describe

    with printing.working():
        description = describe(path, report)
    printing.state(description, json)


@app.command(sort_key=5)
def history(
    state: Path, /, *, group: str | None = None, predictions: Path | None = None, json: bool = False
) -> None:
    """List the forecasts that a daily job has issued, beside their labels.

    Parameters
    ----------
    state
        The job's state file.
    group
        Only this group's forecasts.
    predictions
        Write them all to this CSV or Parquet file.
    json
        Print one JSON object in place of a table.
    """
    from sparsestream.cli import printing
    from sparsestream.io.writing import write_table
    from sparsestream.jobs.history import history

    issued = history(state, group=group)
    if predictions is not None:
        write_table(issued, predictions)
    printing.history(issued, json)


@app.command(sort_key=6)
def explain(
    state: Path,
    /,
    *,
    time: str | None = None,
    group: str | None = None,
    target: str | None = None,
    id: str | None = None,
    step: int | None = None,
    json: bool = False,
) -> None:
    """Split an issued forecast into parts, and show what changed since the one before.

    Parameters
    ----------
    state
        The job's state file.
    time
        The time that was forecast. The latest by default.
    group
        The forecast's group.
    target
        The forecast's target. The first by default.
    id
        The forecast's id, where time and group do not tell rows apart.
    step
        The step of a path. The first by default.
    json
        Print one JSON object in place of tables.
    """
    from sparsestream.cli import printing
    from sparsestream.jobs.explain import explain

    with printing.working():
        result = explain(state, time=time, group=group, target=target, id=id, step=step)
    printing.explanation(result, json)


@app.command(sort_key=7)
def undo(state: Path, /, *, json: bool = False) -> None:
    """Take back a daily job's last update.

    Parameters
    ----------
    state
        The job's state file.
    json
        Print one JSON object in place of a sentence.
    """
    from sparsestream.cli import printing
    from sparsestream.jobs.history import undo

    printing.undone(undo(state), json)


@app.command(sort_key=8)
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


def _merged(*groups: object) -> dict[str, Any]:
    return {name: value for group in groups if group for name, value in vars(group).items()}
