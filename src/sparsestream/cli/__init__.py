"""The `sparsestream` command. The library is imported only once a command runs."""

import os
import sys
from collections.abc import Sequence

from cyclopts import CycloptsError

from sparsestream.cli.commands import app
from sparsestream.errors import InputError, spelling


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    try:
        with spelling(flags=True):
            app(arguments, exit_on_error=False, print_error=False, result_action="return_value")
    except (InputError, CycloptsError) as error:
        print(f"sparsestream: error: {error}", file=sys.stderr)
        return 2
    except MemoryError:
        print("sparsestream: error: there is not enough memory for this table.", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as the Python manual advises, so that the last flush is quiet too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return 0
