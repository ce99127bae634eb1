"""Decompositions out to MNE and EEGLAB, and in from them and from tables."""

import mne
import numpy as np
import pandas as pd
import pytest

from eegbench.core.errors import InputError
from eegbench.ica.exchange import eeglab
from eegbench.ica.exchange.export import export_ica
from eegbench.ica.exchange.reading import read_unmixing
from tests.recordings.lab import FORMATS, NAMES, as_raw, eeg, prepared, save, save_edf

# MNE's remarks on the files that these tests make on purpose.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Not setting position",
    "ignore:The data contains 'boundary' events",
    "ignore:This filename",
    "ignore:The data has not been high-pass filtered",
)

LABELS = [f"EEG {name.upper()}-REF" for name in NAMES] + ["EOG left", "ECG", "X1"]


def some_unmixing(found):
    return np.random.default_rng(3).normal(size=(found.rank, found.rank)) @ found.basis


def without_component(unmixing, data, index):
    return data - np.outer(np.linalg.pinv(unmixing)[:, index], unmixing[index] @ data)


@pytest.fixture
def plain(tmp_path):
    return prepared(save(tmp_path / "plain.fif", eeg()))


@pytest.mark.parametrize("deficient", [False, True])
def test_mne_removes_a_component_as_the_matrix_does(tmp_path, deficient):
    data = eeg() - deficient * eeg().mean(axis=0)
    data = np.vstack([data, np.random.default_rng(1).normal(0, 20, (3, 3000))])
    # MNE reads the channel with the unit `UV` a million times too large.
    path = save_edf(tmp_path / "a.edf", data, LABELS, [(10, 0, "boundary")], {LABELS[1]: "UV"})
    found = prepared(path)
    unmixing = some_unmixing(found)
    assert found.rank == 21 - deficient
    export_ica(found, unmixing, tmp_path, "a_x")

    own = mne.io.read_raw_edf(path, preload=True)
    ica = mne.preprocessing.read_ica(tmp_path / "a_x-ica.fif")
    cleaned = ica.apply(own.copy(), exclude=[2])
    names, scale = list(found.file_channels), found.mne_scale[:, None]
    expected = without_component(unmixing, own.get_data(names) / scale, 2)
    np.testing.assert_allclose(cleaned.get_data(names) / scale, expected, atol=1e-6)
    np.testing.assert_allclose(own.get_data(names) / scale, np.delete(data, 20, 0), atol=0.01)
    np.testing.assert_array_equal(cleaned.get_data("ECG"), own.get_data("ECG"))
    assert ica.plot_components([0], show=False).axes

    stored = mne.io.read_raw_eeglab(tmp_path / "a_x.set", preload=True)
    mne.preprocessing.read_ica_eeglab(tmp_path / "a_x.set").apply(stored, exclude=[2])
    expected = without_component(unmixing, found.data, 2)
    np.testing.assert_allclose(1e6 * stored.get_data(), expected, atol=0.01)

    for name in ("a_x-ica.fif", "a_x.set"):
        np.testing.assert_allclose(read_unmixing(tmp_path / name, found)[0], unmixing, atol=1e-9)
    again = prepared(tmp_path / "a_x.set", highpass=0)
    assert (again.channels, again.segments.tolist()) == (found.channels, found.segments.tolist())
    np.testing.assert_allclose(again.cap.directions, found.cap.directions, atol=1e-3)


@pytest.mark.parametrize("embedded", [True, False])
def test_epochs_are_exported_as_epochs(tmp_path, monkeypatch, embedded):
    if not embedded:
        monkeypatch.setattr(eeglab, "_MOST_EMBEDDED_BYTES", 0)
    names = [f"{name}-{other}" for name, other in zip(NAMES, NAMES[::-1], strict=True)]
    epochs = mne.make_fixed_length_epochs(as_raw(eeg(), names), 2, preload=True).shift_time(-0.5)
    epochs.save(tmp_path / "a-epo.fif")
    found = prepared(tmp_path / "a-epo.fif")
    unmixing = some_unmixing(found)
    export_ica(found, unmixing, tmp_path, "x")

    stored = mne.read_epochs_eeglab(tmp_path / "x.set")
    np.testing.assert_allclose(stored.times, epochs.times)
    np.testing.assert_allclose(1e6 * np.hstack(stored.get_data()), found.data, atol=1e-4)
    cleaned = mne.preprocessing.read_ica(tmp_path / "x-ica.fif").apply(epochs.copy(), exclude=[0])
    expected = without_component(unmixing, np.hstack(epochs.get_data()), 0)
    np.testing.assert_allclose(np.hstack(cleaned.get_data()), expected, atol=1e-12)


def test_exports_hold_nothing_of_the_subject_and_replace_no_file(tmp_path):
    raw = as_raw(eeg()).set_meas_date(1e9)
    raw.info["subject_info"] = {"last_name": "SECRET"}
    (tmp_path / "SECRET").mkdir()
    raw.save(tmp_path / "SECRET" / "a_raw.fif")
    found = prepared(tmp_path / "SECRET" / "a_raw.fif")
    export_ica(found, np.eye(19), tmp_path / "out", "x")
    assert [b"SECRET" in file.read_bytes() for file in (tmp_path / "out").iterdir()] == [False] * 2
    assert mne.preprocessing.read_ica(tmp_path / "out" / "x-ica.fif").info["meas_date"] is None
    with pytest.raises(InputError, match="replaces no file"):
        export_ica(found, np.eye(19), tmp_path / "out", "x")


@pytest.mark.parametrize(("ending", "stored"), [(":M1", "Fp1-M1"), (" Réf→", "Fp1 R\\xe9f\\u2192")])
def test_channel_names_that_mne_cannot_store(tmp_path, ending, stored):
    found = prepared(save(tmp_path / "a.vhdr", eeg(), [name + ending for name in NAMES]))
    (note,) = export_ica(found, np.eye(19), tmp_path, "x")
    assert f"Fp1{ending} to {stored}" in note.text
    for name in ("x-ica.fif", "x.set"):
        np.testing.assert_allclose(read_unmixing(tmp_path / name, found)[0], np.eye(19), atol=1e-9)


@pytest.mark.parametrize("suffix", FORMATS)
def test_deficient_rank_with_eye_flat_and_bad_channels(tmp_path, suffix):
    scalp, good = eeg(), np.isin(NAMES, ["F7", "T7"], invert=True)
    scalp[5] = scalp[[4, 6, 10]].mean(axis=0)
    scalp -= scalp[good].mean(axis=0)
    scalp[2] = 0
    eyes = scalp[:2] / 2 + np.random.default_rng(1).normal(0, 20, (2, 3000))
    data, names = np.vstack([eyes[0], scalp, eyes[1]]), ["VEOG", *NAMES, "HEOG"]
    path = save(tmp_path / f"a{suffix}", data, names, [(10.0, 2.0, "BAD")])
    found = prepared(path, bad_channels="T7")
    assert (len(found.channels), found.rank) == (19, 17)
    unmixing = some_unmixing(found)
    export_ica(found, unmixing, tmp_path, "x")

    raw = mne.io.read_raw(path, preload=True)
    raw.info["bads"] = ["T7"]
    expected, rows = raw.get_data(), [names.index(name) for name in found.channels]
    expected[rows] = without_component(unmixing, expected[rows], 2)
    readers = {"x-ica.fif": mne.preprocessing.read_ica, "x.set": mne.preprocessing.read_ica_eeglab}
    for name, read in readers.items():
        cleaned = read(tmp_path / name).apply(raw.copy(), exclude=[2])
        np.testing.assert_allclose(cleaned.get_data(), expected, atol=2e-8)
        np.testing.assert_allclose(read_unmixing(tmp_path / name, found)[0], unmixing, atol=1e-9)


@pytest.mark.filterwarnings("ignore:Picard did not converge")
def test_an_ica_that_mne_fitted_gives_the_same_sources(tmp_path):
    data = np.vstack([eeg(), np.random.default_rng(1).normal(0, 20, 3000)])
    raw = as_raw(data, [*NAMES, "VEOG"], types=["eeg"] * 19 + ["eog"])
    raw.save(tmp_path / "a_raw.fif")
    raw.reorder_channels(raw.ch_names[::-1]).set_eeg_reference(projection=True).apply_proj()
    ica = mne.preprocessing.ICA(8, method="picard", max_iter=5, random_state=0).fit(raw)
    ica.save(tmp_path / "a-ica.fif")
    found = prepared(tmp_path / "a_raw.fif", highpass=0)

    unmixing, (note,) = read_unmixing(tmp_path / "a-ica.fif", found)

    np.testing.assert_allclose(unmixing @ found.data, ica.get_sources(raw).get_data(), atol=1e-5)
    assert "8 components" in note.text


def test_the_ica_of_the_tutorial_is_the_one_that_mne_reads(tutorial):
    path = tutorial.with_name("eeglab_data_epochs_ica.set")
    maps = np.linalg.inv(read_unmixing(path, prepared(tutorial))[0])
    np.testing.assert_allclose(
        maps, mne.preprocessing.read_ica_eeglab(path).get_components(), atol=1e-4
    )
    with pytest.raises(InputError, match="holds no ICA"):
        read_unmixing(tutorial, prepared(tutorial))


@pytest.mark.parametrize(
    "write",
    [
        lambda table: table.to_csv(index=False, header=False),
        lambda table: table.to_csv(),
        lambda table: table.set_axis(range(19), axis=1).to_csv(),
        lambda table: table.set_axis(range(19), axis=1).to_csv(index=False),
        lambda table: table[NAMES[::-1]].rename(columns=str.upper).to_csv(index=False),
        lambda table: table.rename(index="IC {}".format).to_csv(index_label="component", sep="\t"),
        lambda table: "\ufeffMy ICA 2;;\r\n;;\r\n" + table.to_csv(sep=";", decimal=",") + ";;\n",
        lambda table: table.to_string(index=False, header=False, float_format="{:.17e}".format),
        lambda table: table[NAMES[::-1]].assign(note="kept").to_csv(),
        lambda table: table[NAMES[::-1]].to_csv(index=False).replace("\n", "\nweights\n", 1),
        lambda table: table[NAMES[::-1]].to_csv().replace("\n", "\n" + ",1/µV" * 19 + "\n", 1),
        lambda table: "# " + table[NAMES[::-1]].to_csv(index=False),
    ],
)
def test_tables_as_people_save_them(tmp_path, plain, write):
    unmixing = some_unmixing(plain)
    (tmp_path / "W.CSV").write_text(write(pd.DataFrame(unmixing, columns=NAMES)), "utf-8")
    np.testing.assert_allclose(read_unmixing(tmp_path / "W.CSV", plain)[0], unmixing)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda table: table.T.to_csv(), "rows are channels"),
        (lambda table: table.iloc[:, 1:].to_csv(index=False, header=False), "18 columns"),
        (lambda table: table.iloc[1:, 1:].to_csv(), "no weights for Fp1"),
        (lambda table: table.rename(columns={"O1": "Oz"}).to_csv(), "lacks.*Oz"),
        (lambda table: table.rename(columns={"O1": "t3"}).to_csv(), "more than once: T7, t3"),
        (lambda table: table.mask(table > 2.5).to_csv(na_rep="NaN"), "Line 2: 'NaN' is not"),
        (lambda table: table.mask(table > 2.5).to_csv(), "Line 2 has 19 values"),
        (lambda table: table.assign(Cz="1,407").to_csv(sep="\t"), "'1,407' is not"),
        (lambda table: table.iloc[[0, *range(19)]].to_csv(index=False), "20 components"),
        (lambda table: table.iloc[[1, *range(1, 19)]].to_csv(index=False), "singular"),
        (lambda table: "", "no matrix"),
    ],
)
def test_tables_that_are_refused(tmp_path, plain, write, message):
    (tmp_path / "W.csv").write_text(write(pd.DataFrame(some_unmixing(plain), columns=NAMES)))
    with pytest.raises(InputError, match=message):
        read_unmixing(tmp_path / "W.csv", plain)
