import errno
import itertools
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from eegbench.core.errors import InputError, RunError
from eegbench.engine.outputs import amended, staged, written_by_runs
from tests.engine.helpers import contents, script, write

OLD = dict.fromkeys(["config.yaml", "report.html", "scores.csv", "export/a.set"], b"old")
NEW = dict.fromkeys(["config.yaml", "report.html", "scores.csv", "figures/b.png"], b"new")


def publish(out, files, inputs=(), then=None, identity=()):
    with staged(out, inputs, identity) as folder:
        for name, content in files.items():
            write(folder / name, content.decode())
        if then:
            raise then


@pytest.fixture
def out(tmp_path):
    publish(tmp_path / "out", OLD)
    return tmp_path / "out"


def test_a_repeat_replaces_all_the_earlier_files_and_no_others(out):
    theirs = {"notes.txt": b"mine", "figures/mine.png": b"mine"}
    for name in theirs:
        write(out / name, "mine")

    publish(out, NEW)

    assert contents(out) == NEW | theirs
    assert not (out / "export").exists()


def inside(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def test_another_runs_files_are_moved_aside_whole(out, caplog):
    for identity in ("ab", "ba"):
        publish(out, NEW, identity=identity)

    assert contents(out) == NEW | inside("kept-1", OLD)
    assert caplog.text.count(f"another run's results, which are now in {out / 'kept-1'}") == 1
    assert out / "kept-1/export/a.set" in written_by_runs(out / "kept-1")
    assert {out / name for name in NEW} <= written_by_runs(out)
    assert not written_by_runs(out.parent)


@pytest.mark.parametrize("named", ["export", "export/a.set"])
def test_what_another_run_reads_stays_in_place(out, named):
    publish(out, NEW, inputs=[out, out / named], identity="b")

    moved = {name: content for name, content in OLD.items() if name != "export/a.set"}
    assert contents(out) == NEW | {"export/a.set": b"old"} | inside("kept-1", moved)


def test_redrawing_touches_only_the_report_and_a_repeat_still_replaces_all(out):
    publish(out, NEW)
    write(out / "figures/mine.png", "mine")

    with amended(out) as folder:
        for name in ("report.html", "tables/c.csv"):
            write(folder / name, "drawn")

    drawn = {"report.html": b"drawn", "tables/c.csv": b"drawn", "figures/mine.png": b"mine"}
    assert contents(out) == {"config.yaml": b"new", "scores.csv": b"new"} | drawn
    publish(out, OLD)
    assert contents(out) == OLD | {"figures/mine.png": b"mine"}


def test_redrawing_a_copy_without_its_list_keeps_the_old_report(out):
    shutil.rmtree(out / ".eegbench")

    with amended(out) as folder:
        write(folder / "report.html", "drawn")

    assert contents(out) == OLD | {"report.html": b"drawn", "kept-1/report.html": b"old"}


@pytest.mark.parametrize(
    ("name", "cause"),
    [("loop", "levels of symbolic"), ("loop/a", "levels of symbolic"), ("a/" + "x" * 300, "long")],
)
def test_an_impossible_folder_is_one_message(tmp_path, name, cause):
    (tmp_path / "loop").symlink_to("loop")

    with pytest.raises(InputError, match=f"{cause}.* another --out"):
        publish(tmp_path / name, NEW)

    assert [path.name for path in tmp_path.iterdir()] == ["loop"]


def test_a_result_whose_name_is_too_long_is_one_message(out):
    with pytest.raises(InputError, match=r"File name too long\. Shorten"):
        publish(out, {"x" * 300: b"new"})

    assert contents(out) == OLD


@pytest.mark.parametrize("error", [InputError("bad"), KeyboardInterrupt(), ZeroDivisionError()])
def test_a_failed_run_changes_nothing(out, tmp_path, error):
    for folder in (out, tmp_path / "new" / "deeper"):
        with pytest.raises(type(error)):
            publish(folder, NEW, then=error)

    assert contents(out) == OLD
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    "error",
    [OSError(errno.ENOSPC, ""), RuntimeError(f"error message = '{os.strerror(errno.ENOSPC)}'")],
)
def test_a_full_disk_is_one_message(out, error):
    with pytest.raises(InputError, match="No space left"):
        publish(out, NEW, then=error)

    assert contents(out) == OLD
    assert not (out / ".eegbench" / "staging").exists()


def test_a_full_temporary_folder_is_not_blamed_on_the_output_folder(out, monkeypatch):
    monkeypatch.setattr("eegbench.engine.outputs.is_full", lambda *_: False)
    monkeypatch.setattr("eegbench.engine.shortages._FULL_BELOW_BYTES", 1 << 60)

    with pytest.raises(RunError, match=r"temporary folder .* No space left .* TMPDIR"):
        publish(out, NEW, then=OSError(errno.ENOSPC, ""))


def test_a_users_config_in_the_way_is_refused_before_the_work(tmp_path):
    config = write(tmp_path / "here" / "config.yaml", "mine")

    with pytest.raises(InputError, match="in the way"), staged(config.parent, [config]):
        pytest.fail("The work began.")

    assert list(config.parent.iterdir()) == [config]


@pytest.mark.parametrize("name", ["figures", "figures/b.png", "figures/b.png/inside"])
def test_a_users_file_in_the_way_stays_and_so_do_the_results(out, name):
    write(out / name, "mine")

    with pytest.raises(InputError, match="in the way"):
        publish(out, NEW)

    assert contents(out) == OLD | {name: b"mine"}


def test_edited_files_are_kept_apart(out, caplog):
    for attempt in (1, 2):
        write(out / "scores.csv", f"edit {attempt}")
        publish(out, NEW)

    assert contents(out) == NEW | {"kept-1/scores.csv": b"edit 1", "kept-2/scores.csv": b"edit 2"}
    assert "scores.csv was edited" in caplog.text


def test_inputs_are_never_lost(out):
    publish(out, NEW, inputs=[out / "export/a.set", out / "config.yaml"])
    assert contents(out) == NEW | {"export/a.set": b"old", "kept-1/config.yaml": b"old"}

    publish(out, NEW, inputs=[out / "config.yaml"])
    assert contents(out) == NEW | {"kept-1/config.yaml": b"old"}


def test_nothing_outside_the_folder_is_touched(out, tmp_path):
    outside = write(tmp_path / "elsewhere" / "a.set", "old")
    shutil.rmtree(out / "export")
    (out / "export").symlink_to(outside.parent)
    listing = out / ".eegbench" / "files.json"
    listed = json.loads(listing.read_text())
    listed |= dict.fromkeys(["../elsewhere/a.set", str(outside)], listed["export/a.set"])
    listing.write_text(json.dumps(listed))

    publish(out, NEW)

    assert outside.read_text() == "old"


def test_a_second_run_into_the_same_folder_is_refused(out):
    with staged(out) as folder:
        write(folder / "report.html", "first")
        with pytest.raises(InputError, match="Another run"):
            publish(out, NEW)

    assert contents(out) == {"report.html": b"first"}


def test_a_file_is_no_output_folder(tmp_path):
    with pytest.raises(InputError, match="another --out"):
        publish(write(tmp_path / "file", "mine"), NEW)


def test_ctrl_c_waits_until_the_files_are_in_place(out, monkeypatch):
    rename = Path.rename
    monkeypatch.setattr(Path, "rename", lambda *a: signal.raise_signal(signal.SIGINT) or rename(*a))
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)

    with pytest.raises(KeyboardInterrupt):
        publish(out, NEW)

    signal.signal(signal.SIGINT, earlier)
    assert contents(out) == NEW


def test_a_kill_at_any_step_mixes_nothing_and_the_next_run_recovers(tmp_path):
    text = f"""
        import itertools, os, signal, sys
        from pathlib import Path
        from eegbench.engine.outputs import staged

        steps = itertools.count()

        def die_on_time(event, _):
            changes = event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir")
            if changes and next(steps) == int(sys.argv[2]):
                os.kill(os.getpid(), signal.SIGKILL)

        with staged(Path(sys.argv[1])) as folder:
            (folder / "figures").mkdir()
            for name in {list(NEW)}:
                (folder / name).write_text("new")
            sys.addaudithook(die_on_time)
    """
    for step in itertools.count():
        publish(out := tmp_path / str(step), OLD)
        with script(text, out, step) as process:
            status = process.wait()
        left = contents(out)
        assert left.items() <= OLD.items() or left.items() <= NEW.items()
        assert left in (OLD, NEW) or "report.html" not in left

        publish(out, {"report.html": b"third"})
        assert contents(out) == {"report.html": b"third"}
        if status != -signal.SIGKILL:
            break

    assert (status, left) == (0, NEW)
    assert step > len(OLD) + len(NEW)
