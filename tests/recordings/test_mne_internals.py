"""These fail when MNE changes one of the private names that the readers use."""

import mne
import numpy as np
import pytest

from eegbench.recordings.formats.mne_internals import later_parts, open_edf
from tests.recordings.lab import NAMES, as_raw, eeg, save


def test_the_later_parts_of_split_epochs_are_listed(tmp_path):
    epochs = mne.make_fixed_length_epochs(as_raw(eeg(seconds=300)), preload=True)
    first, *rest = epochs.save(tmp_path / "a-epo.fif", split_size="2MB")
    assert rest
    assert later_parts(mne.read_epochs(first, preload=False)) == rest


@pytest.mark.parametrize(("name", "sample_bytes"), [("a.edf", 2), ("a.bdf", 3)])
def test_the_factors_from_microvolts_are_given(tmp_path, name, sample_bytes):
    raw, factors = open_edf(save(tmp_path / name, eeg()), sample_bytes, [NAMES[0]])
    assert raw.ch_names == list(NAMES[1:])
    np.testing.assert_allclose(factors, [1e-6] * len(raw.ch_names))
