"""The `sparsestream` command. The library is imported only once a command runs."""

import os
import sys
from collections.abc import Sequence
from io import TextIOWrapper

from cyclopts import CycloptsError

from sparsestream.cli.commands import app
from sparsestream.errors import InputError, spelling


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if isinstance(sys.stdout, TextIOWrapper):  # a console may not have every letter
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with spelling(flags=True):
            status = app(
                arguments, exit_on_error=False, print_error=False, result_action="return_value"
            )
        print(end="", flush=True)
    except (InputError, CycloptsError) as error:
        return _failed(str(error), status=2)
    except MemoryError:
        return _failed("there is not enough memory for this table.")
    except BrokenPipeError:
        return _failed(None)
    except OSError as error:
        return _failed(f"{error.filename or 'cannot write the output'}: {error.strerror or error}.")
    return int(status or 0)


def _failed(problem: str | None, status: int = 1) -> int:
    message = f"sparsestream: error: {problem}\n" if problem else ""
    for stream, text in (sys.stdout, ""), (sys.stderr, message):
        try:
            print(text, end="", file=stream, flush=True)
        except OSError:  # as the Python manual advises, so that the last flush is quiet too
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status
