"""`save` and `load`: learners in a file of their own. See ``docs/state-format.md``."""

from __future__ import annotations

import os
from typing import Any

from sparsestream.io.paths import full_path
from sparsestream.io.writing import atomic_write
from sparsestream.state import container, packing
from sparsestream.state.format1.decoding import decode
from sparsestream.state.format1.learners import migrate


def save(obj: object, path: str | os.PathLike[str]) -> None:
    """Write a learner to one file, from which `load` resumes it.

    Whatever stops the write, ``path`` holds the old file or the new one. Lists, tuples and dicts
    of learners, arrays and plain values can be saved too; functions and other classes cannot.
    """
    pieces = packing.pieces(obj)
    with atomic_write(path) as file:
        file.writelines(pieces)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. No code comes from the file, and the file is never changed.

    Under the release that saved it, a learner resumes exactly. Under a later one it is rebuilt from
    its lasting statistics.

    Raises
    ------
    InputError
        If the file is unreadable, truncated, corrupted, foreign or newer; the message says which.
    """
    with packing.blaming(path):
        with full_path(path).open("rb") as file:
            contents = container.read(file)
        return packing.rebuild(contents) if contents.version > 1 else migrate(decode(contents))
