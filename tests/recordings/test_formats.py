"""What is particular to each file format."""

import shutil

import eeglabio.raw
import mne
import mne_bids
import numpy as np
import pytest
from scipy.io import loadmat, savemat

from eegbench.core.errors import InputError
from eegbench.electrodes.caps import template_cap
from eegbench.electrodes.montages import load_cap
from eegbench.recordings.finding import find_recordings
from eegbench.recordings.formats import common, eeglab
from tests.recordings.lab import (
    FORMATS,
    NAMES,
    SFREQ,
    as_raw,
    centred,
    edit_set,
    eeg,
    loaded,
    noted,
    prepared,
    save,
    save_edf,
    told,
    trials,
)

TONES = [(5.0, 0.0, "tone"), (15.0, 0.0, "tone"), (25.0, 0.0, "tone")]


def assert_reads_eeg(path):
    found = prepared(path, highpass=0)
    assert found.channels == tuple(NAMES)
    np.testing.assert_allclose(found.data, centred(eeg()), atol=0.01)
    return found


def move_samples_to_fdt(path):
    loadmat(path)["data"].T.tofile(path.with_suffix(".fdt"))
    edit_set(path, data=f"{path.stem}.fdt")


@pytest.mark.parametrize("suffix", FORMATS)
def test_files_renamed_in_upper_case(tmp_path, suffix):
    path = save(tmp_path / f"a{suffix}", eeg(), notes=TONES)
    if suffix == ".set":
        move_samples_to_fdt(path)
    files = [file.rename(tmp_path / f"Bé 1{file.suffix.upper()}") for file in [*tmp_path.iterdir()]]
    (source,) = find_recordings([tmp_path, *files])
    assert source.name == "Bé 1"
    assert set(assert_reads_eeg(source.path).checksums) == set(map(str, files))
    assert len(trials(source.path, "TONE").data) == 3


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("content", [b"", b"no recording " * 99, b"version https://git-lfs.github"])
def test_files_that_are_no_recording(tmp_path, suffix, content):
    (tmp_path / f"a{suffix}").write_bytes(content)
    with pytest.raises(InputError, match="git lfs pull" if b"lfs" in content else f"a{suffix}: "):
        prepared(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_truncated_file_never_passes_in_silence(tmp_path, suffix):
    path = save(tmp_path / f"a{suffix}", eeg(), notes=TONES)
    cut = path.with_suffix(".eeg") if suffix == ".vhdr" else path
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 2 // 3 + 1])
    try:
        message = told(prepared(path))
    except InputError as error:
        message = str(error)
    assert "truncated" in message


def test_missing_and_foreign_sample_files(tmp_path):
    path = save(tmp_path / "a.set", eeg())
    move_samples_to_fdt(path)
    (tmp_path / "a.fdt").write_bytes(b"\0" * 400)
    with pytest.raises(InputError, match=r"a\.fdt has 400 bytes"):
        prepared(path)
    (tmp_path / "a.fdt").unlink()
    with pytest.raises(InputError, match=r"a\.fdt, which is missing"):
        prepared(path)
    path = save(tmp_path / "b.vhdr", eeg())
    (tmp_path / "b.vmrk").unlink()
    assert "b.vmrk is missing" in told(prepared(path))


def test_a_copied_header_reads_its_own_samples(tmp_path):
    save(tmp_path / "a.vhdr", eeg())
    for file in [*tmp_path.iterdir()]:
        shutil.copy(file, file.with_stem("b"))
    (tmp_path / "a.eeg").write_bytes(b"\0" * 7600)
    assert_reads_eeg(tmp_path / "b.vhdr")


def test_eeglab_version_7_3_and_a_whole_structure(tmp_path):
    right, front, up = template_cap(NAMES).directions.T
    events = [["tone", "boundary"], np.array([5.0, 10.0]), np.array([0.0, 3.0])]
    for name, version in (("a.set", "v7.3"), ("b.set", "v5")):
        places = np.column_stack([front, -right, up])
        eeglabio.raw.export_set(
            str(tmp_path / name), 1e-6 * eeg(), SFREQ, NAMES, places, events, fmt=version
        )
    fields = {key: value for key, value in loadmat(tmp_path / "b.set").items() if key[0] != "_"}
    savemat(tmp_path / "b.set", {"EEG": fields})
    for name in ("a.set", "b.set"):
        found = assert_reads_eeg(tmp_path / name)
        # A boundary's duration is that of the data that were cut out.
        assert (found.segments.tolist(), told(found)) == ([[0, 1000], [1000, 3000]], "")
        np.testing.assert_allclose(found.cap.directions[:, 0], right, atol=1e-3)
        assert len(trials(tmp_path / name, None).data) == 1


def test_eeglab_nose_direction_polar_positions_and_numeric_events(tmp_path):
    cap, _ = load_cap("biosemi32")
    right, front, up = cap.directions.T
    names = [f"K{number}" for number in range(32)]
    path = save(tmp_path / "a.set", eeg(cap.directions), names)
    events = np.rec.fromarrays([[7.0, 8.0], [501.0, 901.0]], names=["type", "latency"])
    polar = [np.degrees(np.arctan2(right, front)), np.arccos(up) / np.pi]
    for nose, fields, values in (
        ("+Y", "X,Y,Z", [right, front, up]),
        ("+X", "theta,radius", polar),
    ):
        places = np.rec.fromarrays([names, *values], names=f"labels,{fields}")
        edit_set(path, chanlocs=places, chaninfo={"nosedir": nose}, event=events)
        np.testing.assert_allclose(trials(path, "7").cap.directions, cap.directions, atol=1e-6)


def test_eeglab_rejected_epochs_and_missing_labels(tmp_path):
    path = tmp_path / "a.set"
    mne.make_fixed_length_epochs(as_raw(eeg()), 2, preload=True).export(path)
    edit_set(path, reject={"rejmanual": np.isin(np.arange(15), [0, 4]) * 1.0}, chanlocs=[])
    found = prepared(path)
    assert (len(found.segments), found.cap) == (13, None)
    assert "epochs 1, 5" in told(found)
    assert list(found.file_channels) == mne.read_epochs_eeglab(path).ch_names
    cap = template_cap(NAMES)
    rows = (f"{name} {x} {y} {z}" for name, (x, y, z) in zip(NAMES, cap.positions_mm, strict=True))
    (tmp_path / "cap.sfp").write_text("\n".join(rows))
    placed = prepared(path, montage=tmp_path / "cap.sfp")
    assert str(tmp_path / "cap.sfp") in placed.checksums
    np.testing.assert_allclose(placed.cap.positions_mm, cap.positions_mm, atol=1e-6)
    with pytest.raises(InputError, match="no labels"):
        prepared(path, montage="easycap-M10")


def test_edf_units_and_rates_differ_by_channel(tmp_path):
    rng = np.random.default_rng(1)
    signals = [*eeg(), rng.normal(0, 9, 6000), rng.normal(0, 9, 30), rng.normal(37, 9, 3000)]
    units = {"Fp1": "mV", "Fp2": "UV", "F7": "nV", "F3": "V", "Fz": "", "X3": "degC"}
    for row, factor in ((0, 1e-3), (2, 1e3), (3, 1e-6)):
        signals[row] = signals[row] * factor
    names = [*NAMES, "X1", "X2", "X3"]
    path = save_edf(tmp_path / "a.edf", signals, names, units=units, rates={"X1": 200, "X2": 1})
    found = assert_reads_eeg(path)
    assert found.sfreq == SFREQ
    assert all(word in noted(found) for word in ("X1, X2", "X3", "no unit of voltage for Fz."))


def test_bdf_under_the_extension_of_edf(tmp_path):
    assert_reads_eeg(save(tmp_path / "a.bdf", eeg()).rename(tmp_path / "a.edf"))


def test_edf_with_a_pause(tmp_path):
    path = save(tmp_path / "a.edf", eeg(), notes=[(5.0, 0.0, "tön"), (25.5, 0.0, "tön")])
    content = path.read_bytes().replace(b"EDF+C", b"EDF+D").replace(b"+25.5", b"+85.5")
    for second in range(20, 30):
        content = content.replace(b"+%d\x14\x14" % second, b"+%d\x14\x14" % (second + 60))
    path.write_bytes(content)
    assert prepared(path).segments.tolist() == [[0, 2000], [2000, 3000]]
    found = trials(path, "tön", baseline=None)
    np.testing.assert_allclose(found.data[1], eeg()[:, 2550:2601], atol=0.01)


def test_biosemi_status_with_idle_bits_and_a_pause(tmp_path):
    status = np.full(3000, float(0xFF00 + (1 << 20)))
    status[[0, 1, 2000, 2001]] += 1 << 16
    status[500:505] += 3
    status[1000:1005] += 200
    path = save_edf(
        tmp_path / "a.bdf", [*eeg(), status], [*NAMES, "Status"], units={"Status": "Boolean"}
    )
    assert prepared(path).segments.tolist() == [[0, 2000], [2000, 3000]]
    with pytest.raises(InputError, match=r"Its events are '3' \(1\), '200' \(1\)\.$"):
        trials(path, None)


def test_split_fif_is_one_recording(tmp_path):
    raw = as_raw(eeg(seconds=300))
    raw.save(tmp_path / "a_raw.fif", split_size="2MB")
    raw.save(tmp_path / "b_eeg.fif", split_size="2MB", split_naming="bids")
    for name in ("run.fif", "run-1.fif"):
        save(tmp_path / name, eeg())
    sources = find_recordings([tmp_path])
    assert [source.name for source in sources] == ["a_raw", "b_split-01_eeg", "run-1", "run"]
    found = prepared(sources[0].path)
    assert found.data.shape[1] == 30000
    assert len(found.checksums) > 1
    (tmp_path / "a_raw-1.fif").unlink()
    with pytest.raises(InputError, match=r"a_raw-1\.fif"):
        prepared(sources[0].path)


def test_fif_projectors(tmp_path):
    raw = as_raw(eeg(), notes=TONES)
    raw.add_proj(mne.compute_proj_raw(raw, n_eeg=1)).save(tmp_path / "a_raw.fif")
    assert not told(assert_reads_eeg(tmp_path / "a_raw.fif"))
    raw.apply_proj().save(tmp_path / "b_raw.fif")
    assert prepared(tmp_path / "b_raw.fif").rank == 18
    mne.Epochs(raw).average().save(tmp_path / "b-ave.fif")
    found = trials(tmp_path / "b-ave.fif", None)
    assert found.rank == 18
    assert "projector" in told(found)
    np.testing.assert_allclose(found.basis.T @ found.basis @ found.data, found.data, atol=1e-4)


@pytest.mark.parametrize("form", ["BrainVision", "EDF", "EEGLAB"])
def test_bids(tmp_path, form):
    cap, _ = load_cap("biosemi32")
    names = [f"K{number}" for number in range(32)]
    types = ["eog", "ecg"] + ["eeg"] * 30
    raw = as_raw(eeg(cap.directions), names, [*TONES, (14.0, 2.0, "BAD_blink")], types=types)
    montage = mne.channels.make_standard_montage("biosemi32")
    montage.rename_channels(dict(zip(montage.ch_names, names, strict=True)))
    raw.set_montage(montage).info["bads"] = ["K5"]
    for subject in ("01", "02"):
        where = mne_bids.BIDSPath(subject, "a", "tones", root=tmp_path, datatype="eeg")
        mne_bids.write_raw_bids(raw, where, format=form, allow_preload=True)
    save(tmp_path / "derivatives" / "sub-01_desc-clean_eeg.edf", eeg())
    # One table of events at the root serves every subject.
    for table in [*tmp_path.glob("sub-*/*/*/*events.tsv")]:
        table.write_text(table.read_text("utf-8-sig").replace("tone", "beep"), "utf-8")
        table.replace(tmp_path / "task-tones_events.tsv")

    sources = find_recordings([tmp_path])
    assert [source.name for source in sources] == [f"sub-0{n}_ses-a_task-tones_eeg" for n in "12"]
    found = prepared(sources[0].path)
    assert set(names) - set(found.channels) == {"K1", "K5"}
    assert found.is_eye.nonzero()[0].tolist() == [0]
    rows = [names.index(name) for name in found.cap.names]
    np.testing.assert_allclose(found.cap.directions, cap.directions[rows], atol=0.02)
    assert len(trials(sources[1].path, "beep").data) == 2
    assert len(find_recordings([tmp_path / "derivatives"])) == 1


def test_a_slower_eye_channel_shows_no_edges_of_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(common, "_BLOCK_VALUES", 20 * 777)
    signals = [*eeg(), eeg(seconds=15)[0]]
    path = save_edf(tmp_path / "a.edf", signals, [*NAMES, "EOG"], rates={"EOG": 50})
    expected = 1e6 * mne.io.read_raw(path, preload=True).get_data()
    np.testing.assert_allclose(loaded(path).data, expected, atol=1e-9)


def test_eeglab_version_7_3_is_refused_before_it_is_read(tmp_path, monkeypatch):
    eeglabio.raw.export_set(str(tmp_path / "a.set"), 1e-6 * eeg(), SFREQ, NAMES, fmt="v7.3")
    monkeypatch.setattr(common, "MOST_CHANNELS", 18)
    monkeypatch.setattr(eeglab, "read_dataset", None)
    with pytest.raises(InputError, match="19 channels, and the limit"):
        loaded(tmp_path / "a.set")
