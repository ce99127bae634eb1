import gc
import io
import itertools
import os
import threading
import weakref

import numpy as np
import psutil
import pytest

from eegbench.core.records import Recording
from eegbench.engine import pool
from eegbench.engine import run as run_module
from eegbench.engine.resources import WORKER_BYTES, available_memory, default_jobs
from eegbench.engine.run import Run
from tests.engine import work
from tests.engine.helpers import Cell, all_gone, marked_processes, run, script, write


def squares(engine, numbers, description=""):
    def square(x):
        return x, engine(f"square {x}", work.square, x=x)

    return dict(engine.each(square, numbers, description))


def test_a_repeat_computes_nothing_and_starts_no_worker(monkeypatch):
    with Run(jobs=2) as first:
        fresh = squares(first, range(5))
    monkeypatch.delattr(run_module, "Pool")
    with Run(jobs=2) as second:
        again = squares(second, range(5))

    assert (first.computed, first.reused, second.computed, second.reused) == (5, 0, 0, 5)
    assert first.identity == second.identity
    for x in range(5):
        assert fresh[x].values == again[x].values == {"y": x * x}
        assert fresh[x].log == again[x].log == f"squaring {x}\n"
        assert (fresh[x].cached, again[x].cached) == (False, True)


def test_tasks_that_make_the_same_call_share_one_cell():
    with Run(jobs=2) as engine:
        squares(engine, [3] * 4)

    assert (engine.computed, engine.reused) == (1, 3)


def test_an_error_in_one_task_stops_the_others_and_the_run_goes_on(tmp_path):
    mark, started, processes = tmp_path / "mark", [], []

    def task(number):
        started.append(number)
        if number == 0:
            processes.extend(marked_processes(mark))
            raise ZeroDivisionError
        return list(engine.each(nap, range(3)))

    def nap(index):
        return engine("nap", work.nap, seconds=600, mark=str(mark), index=index)

    with Run(jobs=1) as engine:
        with pytest.raises(ZeroDivisionError):
            list(engine.each(task, range(100), at_once=2))

        assert all_gone(processes)
        assert sorted(started) == [0, 1]
        assert squares(engine, [2])[2].values == {"y": 4}


def test_spare_tasks_start_only_once_a_task_has_ended():
    """Otherwise one of them could take the worker from an earlier, slower task."""
    later_started, side_by_side = threading.Event(), threading.Barrier(2, timeout=30)

    def task(number):
        if number == 0:
            return later_started.wait(0.2)
        later_started.set()
        return side_by_side.wait() is None

    with Run(jobs=1) as engine:
        assert list(engine.each(task, range(3))) == [False] * 3


def test_an_error_in_the_items_is_raised_and_leaving_early_is_quiet(recwarn):
    with Run(jobs=2) as engine:
        with pytest.raises(ZeroDivisionError):
            list(engine.each(abs, (1 / x for x in range(9, -1, -1))))
        assert next(engine.each(abs, itertools.repeat(-1))) == 1
        assert list(engine.each(abs, [])) == []

    assert not recwarn


def test_a_stray_module_in_the_working_folder_hides_nothing(tmp_path):
    write(tmp_path / "here" / "random.py", "raise SystemExit('stray')")
    text = """
        import os, sys
        from tests.engine import helpers, work

        sys.path.remove("")
        os.chdir(sys.argv[1])
        print(helpers.run([helpers.Cell("", work.square, {"x": 3})])[""].values)
    """
    with script(text, tmp_path / "here") as driver:
        assert driver.communicate() == ("{'y': 9}\n", "")


def test_two_workers_run_at_once_and_are_gone_afterwards(tmp_path):
    (folder := tmp_path / "met").mkdir()
    before = set(psutil.Process().children(recursive=True))
    arguments = [{"folder": str(folder), "index": index, "company": 2} for index in range(2)]

    outcomes = run([Cell(str(a), work.meet, a) for a in arguments], jobs=2, timeout=120)

    assert [outcome.status for outcome in outcomes.values()] == ["ok", "ok"]
    assert set(psutil.Process().children(recursive=True)) <= before


def test_a_finished_batch_lets_go_of_its_data_without_the_garbage_collector():
    """The command line seldom collects, so a group's run would hold every person's trials."""
    data = np.ones(3)
    alive = weakref.ref(data)
    gc.disable()
    try:
        with Run(jobs=2) as engine:
            assert sum(engine.each(data.dot, [data, data])) == 6
            del data
            assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(("memory_bytes", "most"), [(1 << 30, 7), (100_000, 3)])
def test_recordings_stream_through_with_their_follow_ups(monkeypatch, memory_bytes, most):
    monkeypatch.setattr(run_module, "available_memory", lambda: memory_bytes)
    alive, most_alive = weakref.WeakSet(), []

    def recordings():
        for index in range(40):
            recording = Recording(np.full((4, 5000), float(index)))
            alive.add(recording)
            gc.collect(0)
            most_alive.append(len(alive))
            yield index, recording

    def judge(item):
        index, recording = item
        fit = engine("fit", work.total, data=recording.data)
        return index, engine("score", work.total, data=recording.data, offset=fit.values["total"])

    with Run(jobs=2) as engine:
        scores = dict(engine.each(judge, recordings(), at_once=engine.room_for(160_000)))

    assert engine.computed == 80
    assert scores[7].values["total"] == 2 * 7 * 20000
    assert max(most_alive) <= most


def test_a_shared_array_is_written_once_arrives_read_only_and_goes_with_its_owner(monkeypatch):
    sent = []
    write_array = pool.write_array

    def counting(*arguments):
        sent.append((file := write_array(*arguments)).path)
        return file

    monkeypatch.setattr(pool, "write_array", counting)
    data = np.asfortranarray(np.arange(400_000.0).reshape(200, -1))

    with Run(jobs=1) as engine:
        totals = [engine("", work.total, data=data[:], offset=k).values for k in range(4)]
        np.testing.assert_array_equal(engine("", work.echo, data=data).values["data"], data)

        assert len(sent) == 1
        assert totals[3]["total"] == data.sum() + 3
        assert not totals[3]["writeable"]
        del data
        assert not sent[0].exists()


def test_a_cell_has_one_blas_thread_and_inherits_no_mess(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "4")
    functions = (work.blas_threads, work.leave_a_mess, work.look_around)

    outcomes = run(Cell(function.__name__, function, {}) for function in functions)

    assert set(outcomes["blas_threads"].values["threads"]) <= {1}
    assert outcomes["look_around"].values == {"divide": "warn", "folder": os.getcwd()}  # noqa: PTH109
    assert outcomes["look_around"].log == "seen\n"


def test_cells_that_would_not_fit_in_memory_together_take_turns(monkeypatch):
    monkeypatch.setattr(pool, "available_memory", lambda: 4 << 30)
    sizes = {"large": 2 << 30, "also large": 2 << 30, "larger than all": 9 << 30}
    cells = [
        Cell(label, work.nap, {"seconds": 0.2, "index": label}, memory_bytes=size)
        for label, size in sizes.items()
    ]

    naps = (outcome.values for outcome in run(cells, jobs=3).values())
    first, second, third = sorted(naps, key=lambda nap: nap["start"])

    assert first["stop"] <= second["start"] <= second["stop"] <= third["start"]


@pytest.mark.parametrize(
    ("membership", "group", "names"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "inactive_file")),
        (
            "3:cpu:/\n4:memory:/job/step",
            "memory/job",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_available_memory_respects_a_parent_cgroup(tmp_path, membership, group, names):
    limit, usage, reclaimable = names
    write(tmp_path / "proc/self/cgroup", membership)
    folder = tmp_path / "sys/fs/cgroup" / group
    write(folder / "step" / limit, "max\n")
    write(folder / limit, "9000\n")
    write(folder / usage, "4000\n")
    write(folder / "memory.stat", f"anon 3000\n{reclaimable} 1000\n")

    assert available_memory(tmp_path) == 6000


def test_the_default_worker_count_respects_cores_and_memory(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)

    assert [default_jobs(n * WORKER_BYTES) for n in (0, 3, 100)] == [1, 3, 8]


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, capsys, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setenv("TERM", "xterm")

    with Run(jobs=1) as engine:
        assert len(squares(engine, range(2), "[bold]Squaring")) == 2

    assert ("[bold]Squaring" in screen.getvalue()) if terminal else screen.getvalue() == ""
    assert capsys.readouterr().out == ""


def test_a_temporary_folder_may_have_an_accent(tmp_path, monkeypatch):
    (folder := tmp_path / "José").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    text = """
        import numpy as np
        from tests.engine import helpers, work

        cell = helpers.Cell("", work.total, {"data": np.ones(10**5)})
        print(helpers.run([cell])[""].values["total"])
    """
    with script(text) as driver:
        assert driver.communicate() == ("100000.0\n", "")
    assert not any(folder.iterdir())


def test_overlapping_runs_leave_the_process_as_they_found_it():
    text = """
        import multiprocessing, os
        from threadpoolctl import threadpool_info, threadpool_limits
        from eegbench.engine.resources import one_blas_thread
        from tests.engine import helpers, work

        threadpool_limits(2)
        def state():
            threads = {library["num_threads"] for library in threadpool_info()}
            return threads, multiprocessing.get_start_method(allow_none=True), dict(os.environ)

        before, first, second = state(), one_blas_thread(), one_blas_thread()
        first.__enter__(), second.__enter__()
        helpers.run([helpers.Cell("", work.square, {"x": 3})])
        first.__exit__(None, None, None)
        assert state()[0] == {1}
        second.__exit__(None, None, None)
        assert state() == before
    """
    with script(text) as driver:
        assert driver.communicate() == ("", "")
