import subprocess
import sys
import time

import numba

from eegbench.core.records import Estimate
from eegbench.core.registry import Method
from eegbench.engine.timing import Stopwatch
from eegbench.experiments.fit import fit
from eegbench.testing import small_problem
from tests.engine.helpers import write


def test_it_measures_work():
    with Stopwatch() as watch:
        time.sleep(0.05)

    assert watch.seconds >= 0.05


def test_imports_are_left_out(tmp_path, monkeypatch):
    write(tmp_path / "takes_its_time.py", "import time; time.sleep(0.2)")
    monkeypatch.syspath_prepend(tmp_path)

    start = time.perf_counter()
    with Stopwatch() as outer, Stopwatch() as inner:
        import takes_its_time  # noqa: F401

    assert inner.seconds <= outer.seconds <= time.perf_counter() - start - 0.2


def test_compilation_is_left_out():
    kernel = numba.njit(lambda x: x + 1)
    changes = []

    start = time.perf_counter()
    with Stopwatch(lambda seconds, running: changes.append(running)) as watch:
        kernel(1)
    elapsed = time.perf_counter() - start

    compiling = kernel.get_metadata(kernel.signatures[0])["timers"]["compiler_lock"]
    assert watch.seconds <= elapsed - compiling
    assert changes[-2:] == [True, False]


def test_a_fit_counts_the_processor_time_of_its_children_and_no_sleep():
    spin = "import sys, time\nwhile time.process_time() < 0.2: pass\nprint(flush=True)\n"
    running = []

    def starts_two(problem, rng):
        subprocess.run([sys.executable, "-c", spin], check=True, capture_output=True)
        stays = [sys.executable, "-c", f"{spin}sys.stdin.read()"]
        running.append(subprocess.Popen(stays, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        running[0].stdout.readline()
        return Estimate(problem.gain.T @ problem.data)

    def sleeps(problem, rng):
        time.sleep(0.3)
        return Estimate(problem.gain.T @ problem.data)

    busy, idle = (fit(Method("a", it), {}, small_problem(), 0) for it in (starts_two, sleeps))
    running[0].communicate()

    assert busy.seconds > 0.35
    assert idle.seconds < 0.15
