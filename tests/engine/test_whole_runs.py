"""Faults under whole commands."""

import errno
import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress

import numpy as np
import psutil
import pytest
from click.testing import CliRunner
from pandas.testing import assert_frame_equal

import eegbench
from eegbench.cli.main import main
from eegbench.core.tables import read_csv
from eegbench.engine import store
from tests.engine import helpers
from tests.engine.dask_cluster import Cluster
from tests.engine.helpers import ROOT, all_gone, script, started, wait_until, write
from tests.experiments.evoked.scenes import as_raw, make_scene

pytestmark = pytest.mark.usefixtures("own_registries")

KILLS = 30
PLUGIN = """
    import ctypes, resource, time
    import numpy as np
    from eegbench import Estimate, inverse_method

    @inverse_method("jitter", cache=True)
    def jitter(problem, rng, *, spread: float = 0.1):
        time.sleep(0.005)
        back = problem.gain.T @ problem.data
        return Estimate(back * (1 + spread * rng.normal(size=back.shape)))

    @inverse_method("not-a-number")
    def not_a_number(problem, rng):
        return Estimate(problem.gain.T @ problem.data * np.nan)

    @inverse_method("segfault")
    def segfault(problem, rng):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        print("last words")
        ctypes.string_at(0)
"""
CONFIG = """
    head: {spacing_mm: 20}
    plugins: [faulty.py]
    methods:
      - mn
      - jitter
      - {name: jitter, label: wider, spread: 0.5}
      - {name: jitter, label: widest, spread: 2}
"""


@pytest.fixture
def config(tmp_path):
    write(tmp_path / "faulty.py", PLUGIN)
    return write(tmp_path / "study.yaml", CONFIG)


class Launcher:
    def __init__(self, process, config):
        self._process, self._config = process, config

    def order(self, cache, out, *flags):
        """The first order's exit status; a later one's process number."""
        arguments = ["invert", str(self._config), "--out", str(out), *flags]
        return self._ask(json.dumps({"cache": str(cache), "arguments": arguments}))

    def status(self):
        return self._ask("")

    def _ask(self, line):
        print(line, file=self._process.stdin, flush=True)
        return int(self._process.stdout.readline())


def contents(folder):
    """Without the other runs' results, which were moved aside."""
    return {n: text for n, text in helpers.contents(folder).items() if not n.startswith("kept-")}


def cells_in(cache):
    return {path: path.stat().st_mtime_ns for path in cache.glob("cells/??/*.h5")}


def assert_same_tables(first, second):
    assert contents(first).keys() == contents(second).keys()
    names = [path.name for path in first.glob("*.csv")]
    assert {"scores.csv", "summary.csv"} <= set(names)
    for name in names:
        tables = [read_csv(out / name).filter(regex="^(?!.*seconds)") for out in (first, second)]
        assert_frame_equal(*tables, check_exact=True)


def kill_when(launcher, number, ready, delay):
    """Whether the kill came before the run's end. Either way, no worker may be left."""
    driver, family = psutil.Process(number), []
    try:
        wait_until(lambda: ready() or all_gone([driver]))
        time.sleep(delay)
        with suppress(psutil.NoSuchProcess):
            family = driver.children(recursive=True)
    finally:
        with suppress(psutil.NoSuchProcess):
            driver.kill()
    status = launcher.status()
    assert status in (0, -signal.SIGKILL)
    wait_until(lambda: all_gone(family))
    return status != 0


def test_a_run_killed_at_30_random_moments_ends_as_an_undisturbed_one(config, cache, tmp_path):
    out, calm, calm_cache = tmp_path / "out", tmp_path / "calm", tmp_path / "calm cache"
    rng = np.random.default_rng(0)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with started([sys.executable, "-m", "tests.engine.launcher"], cwd=ROOT, **pipes) as process:
        launcher = Launcher(process, config)
        assert launcher.order(calm_cache, calm, "--jobs", "2") == 0
        n_cells = len(cells_in(calm_cache))
        # Another run's results, to be replaced and never mixed with.
        launcher.order(calm_cache, out, "--method", "mn")
        assert launcher.status() == 0
        earlier = contents(out)
        start = time.monotonic()
        launcher.order(calm_cache, calm)
        assert launcher.status() == 0
        cached_seconds = time.monotonic() - start

        # Some moments at start-up, most while cells are computed, the rest up to publication.
        moments = [(0, delay) for delay in np.sort(rng.uniform(0, cached_seconds / 2, 4))]
        moments += [(n, rng.uniform(0, 0.01)) for n in np.sort(rng.integers(1, n_cells, 18))]
        kills = 0
        while kills < KILLS:
            cells, delay = moments.pop(0) if moments else (n_cells, rng.uniform(0, cached_seconds))
            finished = cells_in(cache)
            number = launcher.order(cache, out, "--jobs", "1")
            kills += kill_when(launcher, number, lambda n=cells: len(cells_in(cache)) >= n, delay)

            assert finished.items() <= cells_in(cache).items()
            left = contents(out)
            if b"widest" in left.get("config.yaml", b"") and "report.html" in left:
                assert_same_tables(out, calm)
            elif "report.html" in left:
                assert left == earlier

        finished = cells_in(cache)
        launcher.order(cache, out, "--jobs", "1")
        assert launcher.status() == 0

    assert_same_tables(out, calm)
    assert json.loads((out / "provenance.json").read_text())["cells"]["computed"] == 0
    assert len(finished) == n_cells == sum(path.is_file() for path in cache.rglob("*"))


def test_failing_methods_get_a_status_and_a_log_and_the_rest_finish(config, tmp_path):
    methods = ["--method", "not-a-number", "--method", "segfault", "--method", "jitter"]
    flags = ["--out", str(tmp_path / "out"), "--jobs", "1", "--set", "sources.cases=3"]

    result = CliRunner().invoke(main, ["invert", str(config), *methods, *flags])

    assert result.exit_code == 1, result.output
    statuses = read_csv(tmp_path / "out" / "scores.csv").groupby("method")["status"].agg(set)
    assert dict(statuses) == {"not-a-number": {"error"}, "segfault": {"crashed"}, "jitter": {"ok"}}
    assert "last words" in (tmp_path / "out" / "provenance.json").read_text()


def test_a_full_disk_is_one_message_and_leaves_the_earlier_results(tmp_path):
    text = """
        import resource, sys
        from eegbench.cli.main import main

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000))
        main(["rank-ica", "--method", "pca", "--out", sys.argv[1]])
    """
    out = eegbench.rank_ica(methods=["pca"], out=tmp_path / "out", jobs=1).folder
    earlier = contents(out)

    with script(text, out) as process:
        _, message = process.communicate()

    assert message.startswith(f"Error: Cannot write the results to {out}: File too large.")
    assert (process.returncode, message.count("\n")) == (2, 1)
    assert contents(out) == earlier


def test_dask_gives_joblibs_tables_though_a_worker_is_killed(config, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    local = eegbench.invert(config, out=tmp_path / "local", jobs=1)
    monkeypatch.setenv("EEGBENCH_CACHE", str(cache := tmp_path / "second cache"))
    cells_at_the_kill = []

    with ExitStack() as stack:
        dask = Cluster(tmp_path, stack)
        doomed = dask.add_worker()

        def midway():
            wait_until(lambda: len(cells_in(cache)) >= 12)
            doomed.kill()
            cells_at_the_kill.append(len(cells_in(cache)))
            dask.add_worker()

        threading.Thread(target=midway, daemon=True).start()
        spread = eegbench.invert(config, out=tmp_path / "dask", scheduler=dask.address)

    assert (spread.computed, spread.failures) == (local.computed, [])
    assert cells_at_the_kill[0] < len(cells_in(cache))
    assert_same_tables(local.folder, spread.folder)


def test_a_report_is_drawn_again_with_a_cache_that_cannot_be_written(tmp_path, monkeypatch):
    results = eegbench.simulate(sources={"cases": 1}, inverse_crime=True, out=tmp_path / "out")
    (report := results.folder / "report.html").unlink()
    monkeypatch.setenv("EEGBENCH_CACHE", str(write(tmp_path / "a file", "") / "cache"))

    assert CliRunner().invoke(main, ["report", str(results.folder)]).exit_code == 0
    assert report.is_file()


def test_a_cache_that_fills_during_a_group_ends_the_run(tmp_path, monkeypatch):
    scene, save, written = make_scene(), store._save, []
    for person in range(3):
        raw = as_raw(scene.signal + np.roll(scene.noise, 437 * person, axis=1))
        raw.save(tmp_path / f"p{person}_raw.fif", verbose="error")

    def until_full(path, key, values, log):
        if "sources" in values and len(written) > 1:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        written.extend({"sources"} & values.keys())
        save(path, key, values, log)

    monkeypatch.setattr(store, "_save", until_full)
    flags = ["--event", "go", "--latency", "0.2", "--method", "mn", "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(main, ["invert", *map(str, tmp_path.glob("*.fif")), *flags])

    assert result.exit_code == 2
    assert "Cannot write to the cache" in result.output
    assert not (tmp_path / "out").exists()
