import ast
import os
from importlib import import_module, util
from pathlib import Path

from eegbench.engine.kernels import uses_numba
from tests.engine.helpers import ROOT, script, write

USE = """
    import sys
    sys.dont_write_bytecode = True
    sys.path.insert(0, sys.argv[1])
    from outer import outer

    print(outer(1), "loaded" if outer.stats.cache_hits else "compiled")
"""
KERNEL = """
    from eegbench.engine.kernels import kernel
    {header}

    @kernel()
    def {name}(x):
        return {value}
"""


def install(folder, factor):
    outer = {"name": "outer", "header": "from inner import inner", "value": "inner(x) + 1"}
    write(folder / "outer.py", KERNEL.format(**outer))
    write(folder / "inner.py", KERNEL.format(name="inner", header="", value=f"{factor}*x"))
    return folder


def test_kernels_follow_an_edit_to_another_file_and_outlive_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))

    def use():
        monkeypatch.setenv("EEGBENCH_CACHE", str(tmp_path / os.urandom(4).hex()))
        with script(USE, tmp_path / "a") as process:
            printed, errors = process.communicate()
        return printed.strip() or errors

    install(tmp_path / "a", 2)
    assert [use(), use()] == ["3 compiled", "3 loaded"]
    write(tmp_path / "a/inner.py", KERNEL.format(name="inner", header="", value="5*x"))
    assert use() == "6 compiled"
    assert {path.suffix for path in (tmp_path / "a").rglob("*")} == {".py"}


def home_of(module, name):
    is_package = hasattr(import_module(module), "__path__")
    return f"{module}.{name}" if is_package and util.find_spec(f"{module}.{name}") else module


def test_a_kernel_uses_only_files_that_are_in_its_digest():
    checked = 0
    for path in (ROOT / "eegbench").glob("*/**/*.py"):
        tree, subpackage = ast.parse(path.read_bytes()), path.relative_to(ROOT).parts[1]
        homes = {
            alias.asname or alias.name: home_of(node.module, alias.name)
            for node in tree.body
            if isinstance(node, ast.ImportFrom) and node.module.startswith("eegbench.")
            for alias in node.names
        }
        for node in tree.body:
            if any(
                ast.unparse(it).startswith("kernel(") for it in getattr(node, "decorator_list", [])
            ):
                inside = [it for line in node.body for it in ast.walk(line)]
                used = {it.id for it in inside if isinstance(it, ast.Name)} - {"Array"}
                for home in map(homes.get, used & homes.keys()):
                    text = Path(import_module(home).__file__).read_bytes()
                    assert (home.split(".")[1], uses_numba(text)) == (subpackage, True), node.name
                    checked += 1
    assert checked
