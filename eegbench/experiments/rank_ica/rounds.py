"""What workers compute in a round of planting."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eegbench.core.records import Array, Recording
from eegbench.experiments.rank_ica.fitting import Plants, taken
from eegbench.ica.measures.described import Described
from eegbench.recordings.filtering import filtered
from eegbench.recordings.rank import covariance_of
from eegbench.recordings.settings import Steps
from eegbench.simulation import planting


def excerpt(recording: Recording, pieces: Array) -> dict[str, Any]:
    part = taken(recording, pieces)
    return vars(part) | {"covariance": covariance_of(part.data)}


def plant(recording: Described, donors: Sequence[Array], steps: Steps, seed: int) -> dict[str, Any]:
    """Plants, the courses that take their places, and the moments by which a matrix is scored.

    They join before any filter: `unfiltered` is what a pipeline's own filters start from, and
    `courses`, of unit variance, what the run's `steps` leave of that.
    """
    # The loudest sample tells recordings apart, whatever their names, units and channel order.
    loudest = np.einsum("ct,ct->t", recording.data, recording.data).argmax()
    rng = np.random.default_rng([seed, loudest])
    strong, weak = planting.draw_components(rng, recording.covariance, donors)
    kept, vacant = planting.vacate(strong, recording.covariance)
    maps = np.hstack([planting.draw_maps(rng, recording, len(strong)), vacant])
    unfiltered = planting.draw_courses(rng, recording, np.vstack([strong, weak]))
    courses = filtered(unfiltered, recording.segments, recording.sfreq, steps)
    sizes = courses.std(axis=1, keepdims=True)
    plants = Plants(kept, maps, courses / sizes)
    data = taken(recording, recording.segments, plants).data
    return vars(plants) | {
        "unfiltered": unfiltered / sizes,
        "covariance": covariance_of(data),
        "with_plants": (data @ plants.courses[: len(strong)].T).astype(float) / data.shape[1],
    }


def refilter(unfiltered: Array, segments: Array, sfreq: float, steps: Steps) -> dict[str, Array]:
    """Filters are linear, so those of a pipeline can act on the plants and the data apart."""
    return {"courses": filtered(unfiltered, segments, sfreq, steps)}


def recover(
    matrices: Sequence[Array], covariance: Array, with_plants: Array, maps: Array, basis: Array
) -> dict[str, Any]:
    """maps: those of the plants, and then of whatever else was added."""
    truth = covariance, with_plants, maps[:, : with_plants.shape[1]], basis
    return {"found": [planting.found(matrix, *truth) for matrix in matrices]}
