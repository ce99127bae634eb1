"""Each kind of fault, across formats and in combination."""

import mne
import numpy as np
import pytest

from eegbench.core.errors import InputError
from eegbench.core.schema import validate
from eegbench.electrodes.caps import template_cap
from eegbench.electrodes.montages import load_cap
from eegbench.recordings.formats import common as limits
from eegbench.recordings.settings import Preparation
from tests.recordings.lab import (
    FORMATS,
    NAMES,
    as_raw,
    centred,
    eeg,
    noted,
    prepared,
    save,
    told,
    trials,
)

CAP = template_cap(NAMES)


@pytest.mark.parametrize("suffix", FORMATS)
def test_many_faults_at_once(tmp_path, suffix):
    rng = np.random.default_rng(1)
    good = eeg(seconds=40)
    good -= good[1:].mean(axis=0)  # An average reference without Fp1, which is flat.
    good[0] = 0
    faulty = good + rng.uniform(-300, 300, (19, 1))
    faulty[1:, 2000:] += rng.uniform(-300, 300, (18, 1))
    faulty[1:, 1000:1200] += rng.normal(0, 100, (18, 200))
    pulses = 5.0 * (np.arange(4000) % 37 == 0)
    data = np.vstack([faulty, rng.normal(0, 30, (3, 4000)), pulses])
    names = [f"EEG {name.upper().replace('T7', 'T3')}-REF" for name in NAMES]
    names += ["EEG LOC-REF", "EKG1", "Resp chest", "X9"]
    notes = [(10.0, 2.0, "BAD"), (20.0, 0.0, "boundary")]
    notes += [(onset, 0.0, "tone") for onset in (5.0, 9.8, 15.0, 19.9, 30.0)]
    path = save(tmp_path / f"a{suffix}", data, names, notes)

    found = prepared(path)

    assert found.channels == (*NAMES[1:], "EEG LOC-REF")
    assert found.is_eye.tolist() == [False] * 18 + [True]
    assert found.rank == 18
    assert found.segments.tolist() == [[0, 1000], [1000, 1800], [1800, 3800]]
    assert np.abs(found.data).max() < 250
    assert all(word in noted(found) for word in ("Fp1", "EKG1", "Resp chest", "X9", "10-12 s"))
    cut = trials(path, "tone", baseline=None)
    expected = [(faulty[1:, start : start + 51]) for start in (500, 1500, 3000)]
    np.testing.assert_allclose(cut.data, expected, atol=0.05)
    assert cut.rank == 17


@pytest.mark.parametrize("suffix", [".set", ".fif", ".vhdr"])
@pytest.mark.parametrize("factor", [1e-6, 1e-3, 1e3, 1e6])
def test_a_wrong_unit_is_repaired(tmp_path, suffix, factor):
    found = prepared(save(tmp_path / f"a{suffix}", factor * eeg()), highpass=0)
    np.testing.assert_allclose(found.data, centred(eeg()), atol=1e-3)
    assert "--unit" in told(found)


def test_a_stated_unit_is_used_if_it_can_be_right(tmp_path):
    in_millivolts = save(tmp_path / "a.set", eeg() / 50)
    assert prepared(in_millivolts, unit="mV").data.std() > 100
    assert "own unit was kept" in told(prepared(save(tmp_path / "a.fif", eeg()), unit="µV"))
    with pytest.raises(InputError, match="Correct --unit"):
        prepared(save(tmp_path / "b.set", 1e-6 * eeg()), unit="nV")


def test_hum_and_a_noisy_channel_change_neither_unit_nor_rank(tmp_path):
    data = eeg() + 5000 * np.sin(2 * np.pi * 0.499 * np.arange(3000))
    data[3] += np.random.default_rng(1).normal(0, 120, 3000)
    found = prepared(save(tmp_path / "a.fif", data))
    assert found.rank == 19
    assert "Much larger than the other channels: F3" in told(found)
    assert "rescaled" not in told(found)


def test_channels_on_another_scale_are_left_out(tmp_path):
    data = eeg()
    data[2] *= 50
    data[5] *= 1e-3
    found = prepared(save(tmp_path / "a.set", data))
    assert set(NAMES) - set(found.channels) == {"F7", "F4"}


def test_gaps_cost_the_channel_or_the_span(tmp_path):
    data = eeg()
    data[0, 1500:] = 3276.7  # Came loose.
    data[1, ::100] = np.nan
    data[2, 500:510] = np.inf
    data[:, 2900:] = 0  # Padding.
    found = prepared(save(tmp_path / "a.fif", data))
    assert found.channels == tuple(NAMES[2:])
    assert found.segments.tolist() == [[0, 500], [500, 2890]]
    assert np.isfinite(found.data).all()


def test_an_unmarked_step_is_pointed_out(tmp_path):
    data = eeg()
    data[4, 1200:] += 5000
    assert "in Fz at 12.0 s" in told(prepared(save(tmp_path / "a.fif", data)))


@pytest.mark.parametrize(
    ("data", "names", "message"),
    [
        (eeg(seconds=1), NAMES, "too short"),
        (eeg()[:, :3], NAMES, "Too little"),
        (0 * eeg(), NAMES, "flat"),
        (np.nan * eeg(), NAMES, "not a number"),
        (eeg()[:2], ["Cz", "ECG"], "fewer than two"),
        (eeg()[[0, 0, 0]], NAMES[:3], "rank 1"),
        (1e-12 * eeg(), NAMES, "--unit"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, data, names, message):
    with pytest.raises(InputError, match=f"a.fif: .*{message}"):
        prepared(save(tmp_path / "a.fif", data, names))


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(("limit", "value"), [("MOST_CHANNELS", 18), ("MOST_VALUES", 50_000)])
def test_limits(tmp_path, monkeypatch, suffix, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"the limit is {value:,}"):
        prepared(save(tmp_path / f"a{suffix}", eeg()))


def test_rank_of_a_dense_cap_in_16_bits(tmp_path):
    cap, _ = load_cap("biosemi128")
    data = eeg(cap.directions)
    assert prepared(save(tmp_path / "a.edf", data, cap.names)).rank == 128
    data[7] = data[[6, 8, 20]].mean(axis=0)
    assert prepared(save(tmp_path / "b.edf", data - data.mean(axis=0), cap.names)).rank == 126


def test_the_basis_is_near_the_channels_whatever_their_order(tmp_path):
    data, order = eeg() - eeg().mean(axis=0), np.random.default_rng(0).permutation(19)
    found = prepared(save(tmp_path / "a.fif", data))
    shuffled = prepared(save(tmp_path / "b.edf", data[order], np.array(NAMES)[order].tolist()))
    np.testing.assert_allclose(found.basis @ found.basis.T, np.eye(18), atol=1e-12)
    assert found.basis.max(axis=1).min() > 0.9
    assert (found.basis[:, order] @ shuffled.basis.T).max(axis=1).min() > 1 - 1e-6


def test_a_chosen_rank(tmp_path):
    path = save(tmp_path / "a.fif", eeg() - eeg().mean(axis=0))
    found = prepared(path, rank=5)
    kept = np.linalg.eigvalsh(np.cov(found.basis @ found.data))
    np.testing.assert_allclose(kept, np.linalg.eigvalsh(np.cov(found.data))[-5:])
    with pytest.raises(InputError, match="span only 18"):
        prepared(path, rank=19)


def test_epochs_with_two_eye_channels_and_their_means_removed(tmp_path):
    data = np.vstack([np.random.default_rng(1).normal(0, 30, (2, 3000)), eeg()])
    data += np.random.default_rng(2).normal(0, 500, (21, 20)).repeat(150, axis=1)
    raw = as_raw(data, ["1", "2", *NAMES])
    mne.make_fixed_length_epochs(raw, 1.5, preload=True).export(tmp_path / "a.set")

    found = prepared(tmp_path / "a.set", highpass=0, remove_epoch_means=True, eye_channels=[1, 2])

    epochs = data.reshape(21, 20, 150)
    expected = (epochs - epochs.mean(axis=2, keepdims=True)).reshape(21, -1)
    np.testing.assert_allclose(found.data, expected, atol=1e-3)
    assert (found.placed.tolist(), told(found)) == (list(range(2, 21)), "")
    # The filter stays within an epoch, so it leaves nothing of the offsets either.
    assert np.abs(prepared(tmp_path / "a.set", eye_channels="1, 2").data).max() < 250


@pytest.mark.parametrize("pattern", ["{}-Cz", "{}-A1", "EEG {}-LE", "{}:M2", "{}-AVG"])
def test_one_named_reference_is_not_bipolar(tmp_path, pattern):
    found = prepared(save(tmp_path / "a.edf", eeg(), [pattern.format(name) for name in NAMES]))
    assert found.cap.names == tuple(NAMES)


def test_each_side_against_its_own_ear_has_no_cap(tmp_path):
    names = [f"{name}-A{1 + (name[-1] in '248')}" for name in NAMES]
    found = prepared(save(tmp_path / "a.set", eeg(), names, positions=CAP.directions / 10))
    assert found.cap is None
    assert "several references" in found.why_no_cap


def test_odd_channels_among_good_ones_stay_out_of_the_cap(tmp_path):
    names = [*NAMES, "M1", "A2", "T7-T8", "X1", "T3", "Pz", "E1"]
    data = np.vstack([eeg(), np.random.default_rng(1).normal(0, 15, (7, 3000))])
    found = prepared(save(tmp_path / "a.edf", data, names))
    assert len(set(found.channels)) == 26
    assert set(found.cap.names) == {*NAMES, "M1", "A2"} - {"T7", "Pz"}
    assert found.is_eye.nonzero()[0].tolist() == [25]
    assert "share a name: T7, Pz-0, T3, Pz-1" in told(found)


@pytest.mark.parametrize("montage", ["biosemi128", "biosemi256", "GSN-HydroCel-129"])
def test_numbered_channels_are_never_taken_for_10_20_sites(tmp_path, montage):
    cap, _ = load_cap(montage)
    path = save(tmp_path / "a.fif", eeg(cap.directions), cap.names)
    bare = prepared(path)
    assert (bare.cap, bare.channels, bare.is_eye.any()) == (None, cap.names, False)
    assert f"perhaps {montage}" in bare.why_no_cap
    found = prepared(path, montage=montage)
    np.testing.assert_allclose(found.cap.positions_mm, cap.positions_mm)
    assert not told(found)
    with pytest.raises(InputError, match="lacks most of the channels"):
        prepared(path, montage="standard_1005")


def test_biosemi_wires_get_the_sites_of_the_standard_cap(tmp_path):
    cap, _ = load_cap("biosemi64")
    wires = [f"{bank}{number}" for bank in "AB" for number in range(1, 33)]
    found = prepared(save(tmp_path / "a.bdf", eeg(cap.directions), wires), montage="biosemi64")
    np.testing.assert_allclose(found.cap.directions, cap.directions)
    assert "wired" in told(found)


def test_labels_in_the_wrong_order_are_suspected(tmp_path):
    shuffled = np.random.default_rng(0).permutation(eeg())
    assert "may not belong" in told(prepared(save(tmp_path / "a.edf", shuffled)))


@pytest.mark.parametrize("suffix", [".set", ".fif"])
def test_own_positions_are_repaired_or_give_way_to_the_template(tmp_path, suffix):
    mirrored = prepared(save(tmp_path / f"a{suffix}", eeg(), positions=CAP.directions * [-1, 1, 1]))
    assert "mirrored" in told(mirrored)
    np.testing.assert_allclose(mirrored.cap.directions, CAP.directions, atol=1e-3)

    flat = prepared(save(tmp_path / f"b{suffix}", eeg(), positions=CAP.directions * [1, 1, 0]))
    assert "in a plane" in told(flat)
    np.testing.assert_allclose(flat.cap.positions_mm, CAP.positions_mm)


def test_landmarks_that_mne_made_up_do_not_vouch_for_a_turned_cap(tmp_path):
    directions = load_cap("biosemi128")[0].directions
    names, turned = [f"K{i}" for i in range(128)], directions[:, [1, 0, 2]] * [-0.1, 0.1, 0.1]
    found = prepared(save(tmp_path / "a.fif", eeg(directions), names, positions=turned))
    assert found.cap is None
    assert "orientation" in told(found)


def test_tiny_caps(tmp_path):
    three = prepared(save(tmp_path / "a.edf", eeg()[:3], NAMES[:3]))
    assert (three.rank, three.cap) == (3, None)
    assert "Only 3" in three.why_no_cap
    rows = [4, 8, 9, 10, 14]
    five = prepared(save(tmp_path / "b.edf", eeg()[rows], [NAMES[row] for row in rows]))
    np.testing.assert_allclose(five.cap.directions, CAP.directions[rows], atol=0.01)


def test_channels_that_the_user_names(tmp_path):
    path = save(tmp_path / "a.edf", eeg(), [f"EEG {name}-REF" for name in NAMES])
    found = prepared(path, eye_channels=["FP1", 2], bad_channels="t3")
    assert found.is_eye.sum() == 2
    assert found.cap.names == tuple(name for name in NAMES[2:] if name != "T7")
    with pytest.raises(InputError, match="Unknown bad channel 'Oz'"):
        prepared(path, bad_channels=["Oz"])
    with pytest.raises(InputError, match="Lower --highpass"):
        prepared(path, highpass=50)


def test_settings_as_typed(tmp_path):
    typed = {"Highpass": "0.5 Hz", "unit": "microvolts", "montage": "caps/a.LOCS"}
    settings = validate(Preparation, typed, folder=tmp_path)
    assert (settings.highpass, settings.unit) == (0.5, "uV")
    assert settings.montage == str(tmp_path / "caps" / "a.LOCS")
    assert validate(Preparation, settings.model_dump(mode="json")) == settings
    for name in ("GSN-HydroCel-64_1.0", "10-20", 1020):
        assert validate(Preparation, {"montage": name}).montage == str(name)
    for key, value in [("highpass", -1), ("unit", "tesla"), ("rank", 1), ("montage", "")]:
        with pytest.raises(InputError, match=f"^{key}: "):
            validate(Preparation, {key: value})


@pytest.mark.parametrize("microvolts", [0.02, 5000])
def test_a_majority_of_broken_channels_is_not_taken_for_a_wrong_unit(tmp_path, microvolts):
    data = eeg()
    data[:11] = np.random.default_rng(1).normal(0, microvolts, (11, 3000))
    path = save(tmp_path / "a.set", data)
    with pytest.raises(InputError, match="8 of 19 channels have a usual amplitude"):
        prepared(path)
    assert prepared(path, bad_channels=NAMES[:11]).channels == tuple(NAMES[11:])


@pytest.mark.parametrize(
    ("worn", "given"),
    [
        ("GSN-HydroCel-128", "GSN-HydroCel-257"),
        ("GSN-HydroCel-256", "GSN-HydroCel-129"),
        ("biosemi128", "biosemi160"),
        ("biosemi160", "biosemi128"),
    ],
)
def test_the_montage_of_another_size_of_cap_is_refused(tmp_path, worn, given):
    cap, _ = load_cap(worn)
    path = save(tmp_path / "a.fif", eeg(cap.directions), cap.names)
    with pytest.raises(InputError, match="another model's"):
        prepared(path, montage=given)


def test_a_net_without_its_cheek_electrodes_and_a_channel_without_a_label(tmp_path):
    cap, _ = load_cap("GSN-HydroCel-256")
    path = save(tmp_path / "a.edf", eeg(cap.directions[:225]), [*cap.names[:224], ""])
    assert prepared(path, montage="GSN-HydroCel-257").channels == cap.names[:224]
