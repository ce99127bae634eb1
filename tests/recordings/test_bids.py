"""Data sets that mne-bids wrote, against what mne-bids reads from them."""

import json
import shutil

import mne
import mne_bids
import numpy as np
import pandas as pd
import pytest

from eegbench.core.errors import InputError
from eegbench.electrodes.caps import fit_sphere, unit_vectors
from eegbench.electrodes.montages import load_cap
from eegbench.recordings.finding import find_recordings
from tests.recordings.lab import NAMES, as_raw, centred, eeg, prepared, save, told, trials


def write(raw, root, form="BrainVision", montage=None, **entities):
    where = mne_bids.BIDSPath("01", task="tones", root=root, datatype="eeg", **entities)
    return mne_bids.write_raw_bids(raw, where, format=form, allow_preload=True, montage=montage)


def edit(where, suffix, cells):
    path = where.copy().update(suffix=suffix, extension=".tsv").fpath
    table = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)
    for (row, column), value in cells.items():
        table.loc[row, column] = value
    table.to_csv(path, sep="\t", index=False)
    return path


def assert_same_trials(where, events):
    raw = mne_bids.read_raw_bids(where)
    for event in events:
        found = trials(where.fpath, event)
        locked = mne.events_from_annotations(raw, {event: 1})[0]
        expected = mne.Epochs(raw, locked, picks="eeg", preload=True).pick("eeg", exclude="bads")
        assert list(found.cap.names) == expected.ch_names
        np.testing.assert_allclose(found.data, 1e6 * expected.get_data(), atol=1e-3)


@pytest.mark.parametrize("form", ["BrainVision", "EDF", "EEGLAB"])
def test_each_session_and_run_has_its_own_sidecars(tmp_path, form):
    written = []
    for seed, (session, run) in enumerate([("a", 1), ("a", 10), ("b", 1)]):
        notes = [(2.0 + seed + 2 * i, 0.0, ["go", "stop"][i % 2]) for i in range(8)]
        raw = as_raw(eeg(seed=seed), notes=[*notes, (7.9, 1.0, "BAD_blink")])
        raw.info["bads"] = [NAMES[seed]]
        written.append(write(raw, tmp_path, form, session=session, run=run))
    edit(written[1], "channels", {(5, "type"): "REF", (6, "type"): "VEOG", (7, "status"): "n/a"})
    edit(written[2], "events", {(0, "onset"): "n/a", (1, "duration"): "n/a"})

    assert [source.path for source in find_recordings([tmp_path])] == [it.fpath for it in written]
    for where in written:
        assert_same_trials(where, ["go", "stop"])
        raw = mne_bids.read_raw_bids(where).pick(["eeg", "eog"], exclude="bads")
        found = prepared(where.fpath, highpass=0)
        assert list(found.channels) == raw.ch_names
        expected = centred(1e6 * raw.get_data(reject_by_annotation="omit"))
        np.testing.assert_allclose(found.data, expected, atol=1e-3)


@pytest.mark.parametrize("pattern", ["{}", "Stimulus/S{:3}"])
def test_codes_are_not_mixed_up_with_the_values_that_mne_bids_gives_them(tmp_path, pattern):
    kinds = [pattern.format(code) for code in (2, 3, 10)]
    where = write(as_raw(eeg(), notes=[(2.0 + i, 0.0, kinds[i % 3]) for i in range(9)]), tmp_path)
    assert_same_trials(where, kinds)
    assert [trials(where.fpath, code).event for code in ("2", "3", "10")] == kinds


@pytest.mark.parametrize("landmarks", [True, False])
@pytest.mark.parametrize(
    ("frame", "space"),
    [("head", None), ("mni_tal", "fsaverage"), ("ctf_head", "CTF"), ("ctf_head", "EEGLAB")],
)
def test_coordinate_systems(tmp_path, frame, space, landmarks):
    given = mne.channels.make_standard_montage("biosemi32").get_positions()
    positions = np.array(list(given["ch_pos"].values()))
    axes = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]]) if frame == "ctf_head" else np.eye(3)
    names = [f"K{number}" for number in range(32)]  # Standard names would put any frame right.
    marks = {key: axes @ given[key] for key in ("nasion", "lpa", "rpa") if landmarks}
    places = dict(zip(names, positions @ axes.T, strict=True))
    montage = mne.channels.make_dig_montage(places, coord_frame=frame, **marks)
    directions = unit_vectors(positions - fit_sphere(positions)[0])
    where = write(as_raw(eeg(directions), names), tmp_path, montage=montage, space=space)
    np.testing.assert_allclose(prepared(where.fpath).cap.directions, directions, atol=0.01)


def test_a_stray_quotation_mark_costs_no_later_row(tmp_path):
    raw = as_raw(eeg())
    raw.info["bads"] = ["O2"]
    where = write(raw, tmp_path)
    table = edit(where, "channels", {(0, "status_description"): "QUOTE"})
    table.write_text(table.read_text("utf-8").replace("QUOTE", '"fine'), "utf-8")
    assert prepared(where.fpath).channels == tuple(NAMES[:-1])


def test_a_channel_marked_good_overrules_the_file(tmp_path):
    raw = as_raw(eeg())
    raw.info["bads"] = ["Cz", "Pz"]
    raw.save(tmp_path / "sub-01_eeg.fif")
    (tmp_path / "sub-01_channels.tsv").write_text("name\tstatus\nCz\tgood\nPz\tn/a\n")
    assert set(NAMES) - set(prepared(tmp_path / "sub-01_eeg.fif").channels) == {"Pz"}


def data_set(root):
    """Bad channels and events are known only at the root, and the cap's axes only by subject."""
    folder = root / "sub-01" / "ses-a" / "eeg"
    cap, names = load_cap("biosemi32")[0], [f"K{number}" for number in range(32)]
    path = save(folder / "sub-01_ses-a_task-x_eeg.vhdr", eeg(cap.directions), names)
    (root / "dataset_description.json").write_text("{}")
    (root / "task-x_channels.tsv").write_text("name\tstatus\nK3\tbad\n")
    rows = [f"{2 + 3 * i}\t1.5\t{kind}\n" for i, kind in enumerate(["bad_feedback", "cue"] * 3)]
    (root / "task-x_events.tsv").write_text("onset\tduration\ttrial_type\n" + "".join(rows))
    rows = [
        f"{name}\t{y}\t{-x}\t{z}\n"
        for name, (x, y, z) in zip(names, 95 * cap.directions, strict=True)
    ]
    (folder / "sub-01_ses-a_electrodes.tsv").write_text("name\tx\ty\tz\n" + "".join(rows))
    (root / "sub-01" / "sub-01_coordsystem.json").write_text('{"EEGCoordinateSystem": "CTF"}')
    return path


def assert_sidecars_apply(path):
    found = trials(path, "bad_feedback")
    assert len(found.data) == 3
    expected = np.delete(load_cap("biosemi32")[0].directions, 3, axis=0)
    np.testing.assert_allclose(found.cap.directions, expected, atol=0.01)


def test_sidecars_are_found_by_every_path(tmp_path):
    path = data_set(tmp_path / "set")
    links = {"alone.vhdr": path, path.name: path, "sub-01": path.parents[2], "eeg": path.parent}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    roundabout = tmp_path / "eeg" / ".." / ".." / "ses-a" / "eeg" / path.name
    for given in (path, roundabout, *(tmp_path / name for name in links)):
        assert_sidecars_apply(given)


def test_a_subject_on_another_disk_and_files_in_an_annex(tmp_path):
    root = tmp_path / "set"
    path = data_set(root)
    (root / "sub-01").rename(tmp_path / "disk")
    (root / "sub-01").symlink_to(tmp_path / "disk")
    (annex := root / ".git" / "annex" / "objects").mkdir(parents=True)
    for number, file in enumerate([*path.parent.iterdir()]):
        file.symlink_to(file.rename(annex / f"MD5E-{number}{file.suffix}"))
    (tmp_path / "mine.vhdr").symlink_to(path)
    for given in (root, tmp_path / "mine.vhdr"):
        assert_sidecars_apply(given)


@pytest.mark.parametrize("key", ["Fiducials", "AnatomicalLandmark"])
def test_landmarks_in_their_own_unit_turn_the_cap(tmp_path, key):
    path = data_set(tmp_path)
    marks = {"NAS": [0.095, 0, 0], "LPA": [0, 0.095, 0], "RPA": [0, -0.095, 0]}
    frame = {"EEGCoordinateSystem": "Other", "EEGCoordinateUnits": "mm"}
    (tmp_path / "sub-01" / "sub-01_coordsystem.json").write_text(json.dumps(frame))
    frame = {f"{key}Coordinates": marks, f"{key}CoordinateUnits": "m"}
    (tmp_path / "coordsystem.json").write_text(json.dumps(frame))
    assert_sidecars_apply(path)


def test_marks_in_a_table_of_events(tmp_path):
    path = save(tmp_path / "sub-01_eeg.edf", eeg())
    rows = ["onset\tduration\ttrial_type\tchannel", "0\t30\tBAD_flat\tCz", "5\t1\tbad_thing\tn/a"]
    rows += [f"{onset}\t1\tbad_blink\tn/a" for onset in (10, 12, 14)]
    (tmp_path / "sub-01_events.tsv").write_text("\n".join(rows))
    assert prepared(path).data.shape == (18, 2600)


def test_public_caps_that_reach_the_neck(samples, tmp_path):
    for table in (samples / "formats" / "bids-examples").glob("*electrodes.tsv"):
        given, stem = pd.read_csv(table, sep="\t"), table.name.removesuffix("electrodes.tsv")
        for file in table.parent.glob(f"{stem}*"):
            shutil.copy(file, tmp_path)
        directions = unit_vectors(given[["x", "y", "z"]].to_numpy())
        cap = prepared(save(tmp_path / f"{stem}eeg.edf", eeg(directions), given.name)).cap
        front = given.set_index("name").x[list(cap.names)]
        assert all(name in cap.names or name.startswith("n") for name in given.name)  # The neck.
        assert np.corrcoef(cap.directions[:, 1], front)[0, 1] > 0.9


def test_a_public_header_with_the_name_of_its_stream(samples, tmp_path):
    for file in (samples / "formats" / "bids-examples").glob("sub-07*"):
        shutil.copy(file, tmp_path)
    (header,) = tmp_path.glob("*.vhdr")
    np.random.default_rng(0).normal(0, 10, (3000, 64)).astype("<f4").tofile(
        header.with_suffix(".eeg")
    )
    assert prepared(header).cap.names[:2] == ("Fp1", "Fp2")


def test_tables_as_they_are_typed(tmp_path):
    path = save(tmp_path / "sub-01_eeg.edf", eeg())
    rows = [
        "Onset\tDuration\tTrial Type\tValue",
        "2,5\t0\tgo\t1.0",
        "4\t0\tGO.\t1",
        "n/a\t0\tgo\t1",
    ]
    (tmp_path / "sub-01_events.tsv").write_text("\r\n".join(rows), "utf-8-sig")
    (tmp_path / "sub-01_channels.tsv").write_text("Name\tStatus\nCZ \tBad.\n")
    found = trials(path, "go")
    assert found.data.shape[:2] == (2, 18)
    assert "without an onset" in told(found)
    (tmp_path / "sub-01_channels.tsv").write_text("name\tstatus\nCz\tnoisy\n")
    with pytest.raises(InputError, match="status of Cz"):
        prepared(path)


def test_padding_with_nul_is_no_part_of_an_events_name(tmp_path):
    path = save(tmp_path / "sub-01_eeg.edf", eeg())
    table = "onset\tduration\ttrial_type\0\n1\t0\tgo\n2\t0\tgo\0\0\n\0"
    (tmp_path / "sub-01_events.tsv").write_text(table)
    assert [it.name for it in prepared(path).events] == ["go", "go"]
