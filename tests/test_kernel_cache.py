import os
import shutil
import subprocess
import sys
from pathlib import Path

import sparsestream as ss

MODULES = {
    "outer": """
from sparsestream.trial import (
    factory,
    middle,
)
run = factory.wrap(middle.relay)
""",
    "factory": """
from sparsestream.core.kernel import kernel
def wrap(step):
    def run(pair):
        return step(pair.first)
    return kernel(run)
""",
    "middle": """
from sparsestream.core.kernel import inlined
from sparsestream.trial.inner import add
relay = inlined(lambda x: add(x))
""",
    "inner": """
from sparsestream.core.kernel import inlined
@inlined
def add(x):
    return x + 10
""",
    "argument": "from collections import namedtuple\nPair = namedtuple('Pair', 'first second')",
    "unrelated": "x = 1",
    "__init__": "",
}
PROGRAM = """
from sparsestream.core.kernel import on_first_compilation
from sparsestream.trial import argument, outer, unrelated
with on_first_compilation(lambda: print("compiled")):
    print(outer.run(argument.Pair(1, 2)))
"""
FULL_DISK = "import pathlib; pathlib.Path.write_bytes = lambda *_: open('/no/such/folder', 'w')"


def test_a_kernel_is_compiled_anew_only_if_its_sources_or_its_file_changed(tmp_path):
    package, cache = tmp_path / "sparsestream", tmp_path / "cache"
    for folder in ("core", "trial"):
        (package / folder).mkdir(parents=True)
    (package / "__init__.py").touch()
    shutil.copy(Path(ss.__file__).parent / "core" / "kernel.py", package / "core")
    for name, text in MODULES.items():
        (package / "trial" / f"{name}.py").write_text(text)
    settings = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(cache)}

    def run(before=""):
        command = [sys.executable, "-B", "-c", before + PROGRAM]
        return subprocess.check_output(command, env=settings, text=True).split()

    def edit(name, old, new):
        path = package / "trial" / f"{name}.py"
        path.write_text(path.read_text().replace(old, new))

    assert run() == ["compiled", "11"]
    edit("unrelated", "1", "2")
    assert run() == ["11"]

    edit("inner", "10", "20")
    assert run(FULL_DISK) == ["compiled", "21"]
    assert run() == ["compiled", "21"]
    (file,) = cache.rglob("*.nb*")
    whole = file.read_bytes()
    for damaged in (b"", whole[:500] + bytes(50) + whole[550:]):
        file.write_bytes(damaged)
        assert run() == ["compiled", "21"]

    edit("argument", "first second", "second first")
    assert run() == ["compiled", "22"]
