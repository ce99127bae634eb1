"""A cleaning as mne-icalabel's manual describes it: extended Infomax, and labels at 0.8."""

import sys
from pathlib import Path

import mne
import numpy as np
from mne_icalabel import label_components

_ARTEFACTS = ("eye blink", "muscle artifact", "heart beat", "line noise")


def theirs(path: Path) -> np.ndarray:
    """The cleaned samples, in the average reference that ICLabel needs."""
    raw = mne.io.read_raw(path, preload=True).set_eeg_reference()
    filtered = raw.copy().filter(1, None)
    ica = mne.preprocessing.ICA(
        len(raw.ch_names) - 1, method="infomax", fit_params={"extended": True}, random_state=0
    )
    told = label_components(filtered, ica.fit(filtered), "iclabel")
    ica.exclude = np.flatnonzero(
        np.isin(told["labels"], _ARTEFACTS) & (told["y_pred_proba"] >= 0.8)
    ).tolist()
    ica.apply(raw).save(path.with_name("theirs_raw.fif"), overwrite=True)
    return raw.get_data()


if __name__ == "__main__":
    theirs(Path(sys.argv[1]))
