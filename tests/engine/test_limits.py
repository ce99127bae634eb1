"""Runs that lack something, or that would harm an earlier run or start themselves."""

import errno
import os
import sys

import mne
import numpy as np
import pytest

import eegbench
from eegbench import InputError
from eegbench.engine.shortages import shortages_named
from tests.engine.helpers import contents, script, write

pytestmark = pytest.mark.usefixtures("own_registries")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces ulimit -v.")

LIMITED = """
    import resource, sys
    resource.setrlimit(getattr(resource, sys.argv[1]), (int(sys.argv[2]),) * 2)
    import numpy as np
    from eegbench.core.errors import RunError
    from eegbench.engine.run import Run
    from tests.engine import work

    try:
        with Run(jobs=1) as run:
            print(eval(sys.argv[3]).message)
    except RunError as error:
        sys.exit(str(error))
"""
READER = """
    from pathlib import Path
    import numpy as np
    from eegbench import Unmixing, decomposition

    @decomposition("reader")
    def reader(recording, rng, *, file: Path):
        assert file.exists()
        return Unmixing(np.eye(len(recording.data)) * np.nan)
"""


@linux_only
@pytest.mark.parametrize(
    ("megabytes", "arguments"),
    [(150, "invert"), (1500, "rank-ica --method pca --set simulated.samples=12000000")],
)
def test_a_command_with_too_little_memory_says_so(tmp_path, megabytes, arguments):
    text = """
        import resource, sys
        resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[1]) * 10**6,) * 2)
        from eegbench.cli.main import main
        main(sys.argv[2:])
    """
    with script(text, megabytes, *arguments.split(), "-j", 1, "-o", tmp_path / "out") as command:
        _, message = command.communicate()

    assert message.startswith(
        f"Error: There is too little memory: each process may use {megabytes:,} MB"
    )
    assert (command.returncode, message.count("\n")) == (2, 1)


@linux_only
def test_under_a_cap_a_greedy_plugin_costs_only_its_cell():
    call = "run('', work.misbehave, how='memory error')"
    with script(LIMITED, "RLIMIT_AS", 1 << 32, call) as driver:
        assert driver.communicate()[0].startswith("MemoryError")


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        OSError(errno.ENOMEM, os.strerror(errno.ENOMEM)),
    ],
)
def test_a_lack_of_memory_is_known_behind_a_wrong_message(error):
    def read():
        try:
            raise error
        except Exception:
            raise InputError("The file is damaged.") from None

    with pytest.raises(InputError, match="too little memory"), shortages_named():
        read()


@pytest.mark.parametrize("call", ["work.total, data=np.ones(10**6)", "work.ramp, rows=3"])
def test_a_full_temporary_folder_is_one_message_and_is_left_empty(tmp_path, monkeypatch, call):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))

    with script(LIMITED, "RLIMIT_FSIZE", 500_000, f"run('', {call})") as driver:
        _, message = driver.communicate()

    assert message.startswith(f"Cannot write to the temporary folder {folder}: File too large.")
    assert message.count("\n") == 1
    assert not any(folder.iterdir())


def test_a_run_needs_no_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write(tmp_path / "not a folder", "")))
    for variable in ("EEGBENCH_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(variable, raising=False)

    with script(LIMITED, "RLIMIT_CORE", 0, "run('', work.square, x=2)") as driver:
        _, message = driver.communicate()

    assert driver.returncode == 0, message
    assert message.count("Set EEGBENCH_CACHE") == 1


def test_a_package_that_runs_its_own_code_as_it_is_imported_is_refused(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    text = """
        from eegbench.engine.run import Run

        def own():
            return {}

        with Run(jobs=1) as run:
            DONE = run("", own)
    """
    write(tmp_path / "runs_its_own" / "__init__.py", text)

    import runs_its_own

    assert "starts a run as it is imported" in runs_its_own.DONE.message


def test_only_a_repeat_replaces_exports_and_one_that_a_plugin_names_stays(tmp_path, monkeypatch):
    monkeypatch.setattr("eegbench.api.reporting.write_report", lambda *_: None)
    out = tmp_path / "out"

    def exports(folder):
        return {name: text for name, text in contents(folder).items() if name.startswith("export")}

    def rank(seed, **settings):
        """Always on the same path, whose content the seed sets."""
        names = ["Fp1", "Fp2", "F3", "F4", "C3", "C4", "P3", "P4", "O1", "O2", "T7", "T8"]
        data = np.random.default_rng(seed).laplace(scale=1e-5, size=(len(names), 4000))
        raw = mne.io.RawArray(data, mne.create_info(names, 100.0, "eeg"), verbose="error")
        raw.save(file := tmp_path / "s01_raw.fif", overwrite=True, verbose="error")
        return eegbench.rank_ica(file, out=out, held_out=False, jobs=1, **settings)

    for _ in range(2):
        rank(0, methods=["pca"], export=True)
    assert (first := exports(out))
    assert not (out / "kept-1").exists()

    rank(1, methods=["pca"], export=True)
    assert exports(out / "kept-1") == first

    named, *others = second = exports(out)
    methods = [{"name": "reader", "file": out / named}]
    plugins = [write(tmp_path / "reads.py", READER)]
    assert rank(1, methods=methods, plugins=plugins).failures
    assert exports(out) == {named: second[named]}
    assert exports(out / "kept-2") == {name: second[name] for name in others}
