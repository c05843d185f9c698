"""What a path stands for: a file, or the files of a folder or a pattern."""

import glob
import os
import re
from itertools import takewhile
from pathlib import Path

from sparsestream.errors import InputError

FilePath = str | os.PathLike[str]


def full_path(given: FilePath) -> Path:
    # Path.expanduser raises for a name such as "~$book.xlsx".
    return Path(os.path.expanduser(given))  # noqa: PTH111


def is_many(path: Path) -> bool:
    return path.is_dir() or (glob.has_magic(str(path)) and not path.exists())


def root_of(path: Path) -> Path:
    """The folder itself, or the one in which a pattern starts."""
    if path.is_dir():
        return path
    return Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))


def members(path: Path) -> list[Path]:
    """A folder's or a pattern's files, with part-2 before part-10, and none such as _SUCCESS."""
    root = root_of(path)
    found = root.rglob("*") if root == path else root.glob(str(path.relative_to(root)))
    files = [
        file
        for file in found
        if file.is_file() and not any(part[0] in "._" for part in file.relative_to(root).parts)
    ]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda m: m[0].zfill(20), str(file)))


def check_distinct(**paths: object) -> None:
    """Refuse to write one file over another, or among the files of a folder or a pattern.

    Each keyword is a file's role, for the message. What is not a path is passed over.
    """
    given = {
        role: full_path("/dev/stdin" if path == "-" else path)
        for role, path in paths.items()
        if isinstance(path, str | os.PathLike)
    }
    for role, path in given.items():
        for other_role, other in given.items():
            if other_role == role:
                continue
            if _is_same(path, other):
                raise InputError(f"{paths[role]} cannot be both the {role} and the {other_role}.")
            if is_many(path) and _is_among(other, path):
                raise InputError(
                    f"The {other_role} {other} cannot be among the files of the {role}, {path}."
                )


def _is_same(one: Path, other: Path) -> bool:
    if os.path.isfile(one) and os.path.isfile(other):  # noqa: PTH113  # never raises
        return one.samefile(other)
    return not one.is_char_device() and os.path.realpath(one) == os.path.realpath(other)


def _is_among(file: Path, many: Path) -> bool:
    root, target = root_of(many), Path(os.path.realpath(file))
    if target.is_relative_to(root.resolve()):
        pattern = many.relative_to(root).as_posix()
        inside = target.relative_to(root.resolve())
        is_deep = "**" in pattern or len(inside.parts) == pattern.count("/") + 1
        if root == many or (is_deep and inside.match(pattern.rpartition("**/")[2])):
            return True
    return file.exists() and any(map(file.samefile, members(many)))
