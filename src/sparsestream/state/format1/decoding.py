"""A format 1 header and its arrays as plain values. Frozen: no class of the package is named."""

from __future__ import annotations

from typing import Any

from sparsestream.state import container
from sparsestream.state.values import Reader


class Record(dict[str, Any]):
    """The fields of one stored object. ``kind`` is the name that its class had."""

    kind: str


def decode(contents: container.Contents) -> Any:
    return _Reader(contents).value(contents.header["root"])


def holds_job(contents: container.Contents) -> bool:
    """Classes are listed as they were met, so the root's comes first."""
    root, classes = contents.header["root"], contents.header["classes"]
    return isinstance(root, dict) and "instance" in root and classes[0]["name"] == "Job"


class _Reader(Reader):
    def __init__(self, contents: container.Contents) -> None:
        super().__init__(contents.arrays)
        self._classes = contents.header["classes"]

    def other(self, tag: str, body: Any) -> Any:
        if tag == "scratch":
            return None
        if tag != "instance":
            return super().other(tag, body)
        stored = self._classes[body[0]]
        record = Record(zip(stored["fields"], self.value(body[1:]), strict=True))
        record.kind = stored["name"]
        return record
