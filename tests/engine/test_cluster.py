import socket
import threading
from contextlib import ExitStack

import numpy as np
import pytest

from eegbench import Recording, decompositions
from eegbench.api.plugins import load_plugins
from eegbench.core.errors import InputError, RunError
from eegbench.engine.installation import installation
from eegbench.engine.run import Run
from eegbench.engine.store import Store
from tests.engine import work
from tests.engine.dask_cluster import Cluster
from tests.engine.helpers import (
    Cell,
    all_gone,
    marked_processes,
    notebook,
    run,
    script,
    wait_until,
    write,
)
from tests.engine.test_plugins import FILES

pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with ExitStack() as stack:
        running = Cluster(tmp_path_factory.mktemp("dask"), stack)
        running.add_worker(nanny=True)
        yield running


def test_a_fault_costs_one_cell_and_no_dask_worker(dask):
    cells = [Cell(how, work.misbehave, {"how": how}) for how in ("raise", "segfault", "loop in C")]
    cells.append(Cell("fine", work.square, {"x": 3}))

    outcomes = run(cells, scheduler=dask.address, timeout=2)

    assert [outcomes[c.label].status for c in cells] == ["error", "crashed", "timeout", "ok"]
    assert outcomes["fine"].log == "squaring 3\n"
    assert run(cells[-1:])["fine"].cached


def test_a_killed_driver_leaves_no_cell_running(dask, tmp_path):
    text = """
        import sys
        from tests.engine import helpers, work

        cell = helpers.Cell("", work.misbehave, {"how": "loop in C", "mark": sys.argv[2]})
        helpers.run([cell], scheduler=sys.argv[1])
    """
    with script(text, dask.address, tmp_path / "processes"):
        processes = marked_processes(tmp_path / "processes")

    assert wait_until(lambda: all_gone(processes))


def test_workers_with_other_versions_are_refused(dask, monkeypatch):
    monkeypatch.setitem(installation(), "numpy", "0.1")

    with pytest.raises(RunError, match=r"A Dask worker has numpy .* and not 0\.1"):
        run([Cell("", work.square, {"x": 1})], scheduler=dask.address)

    assert len(Store().sizes()) == 0


def test_a_lost_worker_costs_nothing_and_a_lost_scheduler_is_one_message(tmp_path):
    data, gate, mark = np.arange(50_000.0), tmp_path / "gate", tmp_path / "mark"
    cells = [Cell(str(k), work.total, {"data": data, "offset": k}) for k in range(8)]
    held = Cell("held", work.wait_for, {"gate": str(gate), "mark": str(mark), "data": data})
    orphans = []

    with ExitStack() as stack:
        dask = Cluster(tmp_path, stack)
        first = dask.add_worker()

        def replace_the_worker():
            orphans.extend(marked_processes(mark))
            first.kill()
            wait_until(lambda: all_gone(orphans))
            gate.touch()
            dask.add_worker()

        threading.Thread(target=replace_the_worker, daemon=True).start()
        with Run(scheduler=dask.address) as runner:

            def make(cell):
                return cell.on(runner)

            totals = {
                o.label: o.values["total"]
                for o in runner.each(make, [*cells[:4], held, *cells[4:]])
            }

            def after_the_scheduler_is_gone():
                yield Cell("never", work.nap, {"seconds": 600})
                dask.scheduler.kill()

            with pytest.raises(RunError, match="Lost the Dask scheduler"):
                list(runner.each(make, after_the_scheduler_is_gone(), at_once=2))

    assert totals == {"held": data.sum()} | {str(k): data.sum() + k for k in range(8)}
    assert orphans


def test_an_unreachable_scheduler_is_bad_input(monkeypatch):
    monkeypatch.setattr("eegbench.engine.cluster._CONNECT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"

        with pytest.raises(InputError, match="Cannot reach a Dask scheduler"):
            run([], scheduler=address)


@pytest.mark.usefixtures("own_registries")
def test_plugins_from_files_and_notebooks_need_no_shared_disk(dask, tmp_path):
    for name, text in FILES.items():
        write(tmp_path / name, text)
    load_plugins([tmp_path / "mine.py"])
    notebook("""
        import eegbench, numpy, near

        @eegbench.decomposition("noted")
        def noted(recording, rng):
            return eegbench.Unmixing(numpy.eye(2) * near.three())
    """)
    given = Recording(np.eye(2))
    cells = [
        Cell(name, work.apply, {"method": decompositions[name], "given": given})
        for name in ("first", "noted")
    ]

    outcomes = run(cells, scheduler=dask.address)

    assert [it.values["matrix"][0, 0] for it in outcomes.values()] == [2 * 3 * 5, 3]
