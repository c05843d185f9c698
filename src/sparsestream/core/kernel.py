"""The decorators that compile our loops, and the disk cache behind them.

Compiled code here does not allocate: Python owns every array. That lets numba skip reference
counting, which would otherwise cost more than a short row does. Use explicit loops in place of
slice assignment and array expressions.
"""

from __future__ import annotations

import hashlib
import inspect
import pickle
import re
import sys
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numba
from numba.core import caching, event, serialize
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_PYTHON = f"py{sys.version_info.major}{sys.version_info.minor}"
# Parsing the sources would add a tenth of a second to every start.
_IMPORT = re.compile(r"(?:from|import) (sparsestream[\w.]*)(?: import (\([^)]*|.*))?")


class _Source(NamedTuple):
    digest: str
    imports: frozenset[Path]


@cache
def _module_file(name: str) -> Path | None:
    stem = _ROOT.joinpath(*name.split("."))
    return next(filter(Path.is_file, (stem.with_suffix(".py"), stem / "__init__.py")), None)


@cache
def _source(path: Path) -> _Source:
    text = path.read_text(encoding="utf-8")
    imports = set()
    for module, names in _IMPORT.findall(text):
        if (file := _module_file(module)) and file.name == "__init__.py" and names:
            imports |= {_module_file(f"{module}.{n}") or file for n in re.findall(r"\w+", names)}
        elif file:
            imports.add(file)
    return _Source(_hash(text), frozenset(imports))


@cache
def _digest(path: Path) -> str:
    """Of a module and of all the modules of ours that it imports, however indirectly."""
    reached = {path}
    while new := {file for known in reached for file in _source(known).imports} - reached:
        reached |= new
    return _hash(sorted(_source(file).digest for file in reached))


def _hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _classes(types: Iterable[Any]) -> Iterator[tuple[object, ...]]:
    """The named tuples among arguments. Their modules may give a kernel its code by overloads."""
    for each in types:
        if isinstance(each, numba.types.BaseNamedTuple):
            module = each.instance_class.__module__
            file = _module_file(module)
            yield module, each.fields, file and _digest(file)
        if isinstance(each, numba.types.BaseTuple):
            yield from _classes(each.types)


class _Cache(caching.NullCache):  # type: ignore[misc]
    """One file for each compilation, named after all that it was compiled from.

    numba's own cache misses callees in other files, and its index can come to point at old code.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        # A closure, such as a learner's loop over a block, lives with the functions that it holds.
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        parts = [cell.py_func for cell in cells if hasattr(cell, "py_func")] + [function]
        paths = [Path(inspect.getfile(part)) for part in parts]
        self._format = caching.CompileResultCacheImpl(parts[0])
        self._module, self._function = paths[0].stem, function.__name__
        # Taken now: by the first call, the files may no longer be those that were imported.
        self._version = f"{_PYTHON}.{_digest(paths[0])}"
        self._parts = [*map(_digest, paths), *(getattr(c, "__qualname__", c) for c in cells)]

    @property
    def cache_path(self) -> str:
        return str(self._format.locator.get_cache_path())

    def _file(self, signature: Any, codegen: Any) -> Path:
        machine = codegen.magic_tuple(), numba.__version__
        key = self._parts, str(signature), list(_classes(signature)), machine
        name = f"{self._module}.{self._function}.{self._version}.{_hash(key)}.nbc"
        return Path(self.cache_path, name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that loading needs: numba's own refresh takes 0.2 s more
        try:
            stored = zlib.decompress(self._file(signature, context.codegen()).read_bytes())
        except (OSError, zlib.error):  # zlib's checksum finds a damaged file
            return None
        return self._format.rebuild(context, pickle.loads(stored))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._format.check_cachable(compiled):
            return
        file = self._file(signature, compiled.codegen)
        draft = file.with_suffix(f".{uuid.uuid4().hex[:8]}.nbc")
        with suppress(OSError):  # a full disk costs a compilation, not the run
            self._format.locator.ensure_cache_path()
            draft.write_bytes(zlib.compress(serialize.dumps(self._format.reduce(compiled)), 1))
            draft.replace(file)
        with suppress(OSError):
            for other in file.parent.glob(f"{self._module}.*.{_PYTHON}.*nb[ci]"):
                if other == draft or self._version not in other.name:
                    other.unlink()


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    # fastmath is always explicit: numba lets a callee inherit it, and True deletes NaN checks.
    defaults = {"fastmath": False, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
    return numba.njit(**defaults | options)(function)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk and releases the GIL."""
    compiled = _compile(function, nogil=True)
    with suppress(RuntimeError, OSError):  # no folder is writable, or there is no source
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, _compile(function, forceinline=True, no_cpython_wrapper=True))


def vectorised(function: Function) -> Function:
    """Like `inlined`, but sums may be reordered and multiply-adds fused."""
    reorder = {"reassoc", "contract"}
    return cast(Function, _compile(function, fastmath=reorder, no_cpython_wrapper=True))


def on_first_compilation(notify: Callable[[], None]) -> AbstractContextManager[object]:
    """A context that calls ``notify`` once if anything has to be compiled inside it."""
    notify_once = cache(notify)

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            notify_once()

        def on_end(self, _: object) -> None:
            pass

    context: AbstractContextManager[object] = event.install_listener("numba:compile", Listener())
    return context
