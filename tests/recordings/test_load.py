"""Loading, and the steps that follow it as pure functions."""

import mne
import numpy as np
import pytest

from eegbench.recordings.epochs import cut_conditions
from eegbench.recordings.preprocess import preprocess
from eegbench.recordings.settings import Steps
from tests.recordings.lab import NAMES, as_raw, eeg, loaded, save


def test_a_sidecar_that_appears_or_changes_is_read(tmp_path):
    path = save(tmp_path / "sub-1_task-a_eeg.edf", eeg())
    assert loaded(path).channels == tuple(NAMES)
    for bad in ("Cz", "Pz"):
        (tmp_path / "sub-1_task-a_channels.tsv").write_text(f"name\tstatus\n{bad}\tbad\n")
        assert set(NAMES) - set(loaded(path).channels) == {bad}


def test_a_changed_later_part_of_a_split_file_is_read(tmp_path):
    data, path = eeg(seconds=300), tmp_path / "a_raw.fif"
    for scale in (1, 2):
        data[:, -100:] *= scale
        parts = as_raw(data).save(path, split_size=2_500_000, overwrite=True)
        assert len(parts) > 1
        np.testing.assert_allclose(loaded(path).data, data, atol=1e-4)


def test_later_steps_only_read_the_recording(tmp_path):
    recording = loaded(save(tmp_path / "a.fif", eeg(), notes=[(5, 0, "go"), (9, 1, "BAD")]))
    recording.data.flags.writeable = False
    assert preprocess(recording, Steps()).data.shape == (19, 2900)
    assert len(cut_conditions(recording, Steps(), {"": "go"}, (0, 0.5), None)[""].data) == 1


@pytest.mark.parametrize("name", ["a-ave.fif", "a-epo.fif", "a_raw.fif"])
def test_a_fif_file_is_read_by_its_content_whatever_its_name(tmp_path, name):
    raw = as_raw(eeg())
    epochs = mne.make_fixed_length_epochs(raw, preload=True)
    for form, held in {"continuous": raw, "epoched": epochs, "averaged": epochs.average()}.items():
        held.save(tmp_path / name, overwrite=True, verbose="error")
        assert loaded(tmp_path / name).form == form
