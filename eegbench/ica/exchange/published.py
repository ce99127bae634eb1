"""The unmixing matrices that Delorme et al. (2007) published at github.com/sccn/testica."""

from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat

from eegbench.core.errors import InputError, refusing, unknown
from eegbench.core.records import Array
from eegbench.electrodes.caps import unit_vectors
from eegbench.ica import PUBLISHED_FILES
from eegbench.ica.measures.described import Described

SUBJECTS = range(1, 15)
N_CHANNELS = 71
SCALP_CHANNELS = np.arange(2, N_CHANNELS)  # The first two are the eyes.


def published_file(folder: Path, subject: int, method: str) -> Path:
    if method not in PUBLISHED_FILES:
        raise unknown("published decomposition", method, PUBLISHED_FILES)
    return folder / f"ica{subject}_72_{PUBLISHED_FILES[method]}.mat"


def described(subject: int, sphering: Array) -> Described:
    """What is known of a subject, whose samples were not published. `sphering` is 2 C^(-1/2)."""
    root = 2 * np.linalg.inv(sphering)
    return Described(
        np.empty((N_CHANNELS, 0)),
        basis=np.eye(N_CHANNELS),
        covariance=root @ root.T,
        placed=SCALP_CHANNELS,
        directions=electrode_directions(subject),
    )


def electrode_directions(subject: int) -> Array:
    """The study used three caps: one up to subject 6, one for subject 10, one for the rest."""
    cap = "a" if subject <= 6 else "c" if subject == 10 else "b"
    with (resources.files(__package__) / "published_electrodes.csv").open() as file:
        table = pd.read_csv(file, comment="#")
    positions = table.loc[table["cap"] == cap, ["x_mm", "y_mm", "z_mm"]].to_numpy()
    return unit_vectors(positions)


def read_matrix(path: Path) -> Array:
    fix = "Run `eegbench fetch`, or point `published` at the authors' icadecompositions folder."
    if not path.is_file():
        raise InputError(f"{path} does not exist. {fix}")
    with refusing(f"{path} holds no readable 71 x 71 matrix W", fix):
        matrix = loadmat(path, variable_names=["W"])["W"].reshape(N_CHANNELS, N_CHANNELS)
    return np.ascontiguousarray(matrix, dtype=float)
