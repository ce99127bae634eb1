"""The contract of a decomposition, as checks that an author can call from a test."""

from collections.abc import Callable
from typing import Any

import numpy as np

from eegbench.core.checks import BrokenContract, checked_unmixing
from eegbench.core.errors import Skipped
from eegbench.core.parameters import parameter_model
from eegbench.core.records import Array, Recording, Unmixing
from eegbench.core.registry import decompositions
from eegbench.ica.measures.amari import amari_distance
from eegbench.ica.numerics.whitening import eigenvectors
from eegbench.testing.examples import small_mixture

_SFREQ = 128.0
_EPOCH = 200
_TOLERANCE = 1e-3
_DENSE_CHANNELS = 180
_LOW_RANK = 12


def check_decomposition(method: str | Callable[..., Unmixing], /, **parameters: Any) -> None:
    """Check that a decomposition keeps the contract that a benchmark relies on.

    Its matrix must be square, finite and invertible, and repeat with the seed. Its sources must
    not depend on the unit, the order of the channels or the order of the epochs, by more than
    they depend on the seed. It must cope with data reduced to their rank, and with 180 channels,
    where a `max_iterations` parameter is set to 2 and it may raise `Skipped`.

    Parameters
    ----------
    method : str or callable
        A registered name, or a function `(recording, rng, *, parameters...)`.
    **parameters
        The values of the method's parameters.

    Raises
    ------
    BrokenContract
        If a check fails. The message names the cause.
    """
    found = decompositions.resolve(method)

    def fit(data: Array, epoch: int | None = None, seed: int = 0, **changes: Any) -> Array:
        starts = np.arange(0, data.shape[1], epoch or data.shape[1])
        segments = np.column_stack([starts, [*starts[1:], data.shape[1]]])
        recording = Recording(np.array(data, order="C"), _SFREQ, segments)
        result = found(recording, np.random.default_rng(seed), **parameters | changes)
        if not np.array_equal(recording.data, data):
            raise BrokenContract("The method changed `recording.data`. Work on a copy.")
        return checked_unmixing(result, recording).matrix.copy()

    data, _ = small_mixture()
    covariance = np.cov(data)
    matrix = fit(data, _EPOCH)
    if not np.allclose(fit(data, _EPOCH), matrix, rtol=0, atol=1e-9 * np.abs(matrix).max()):
        raise BrokenContract("Two runs with one seed differ. Draw only from `rng`.")
    by_seed = max(amari_distance(fit(data, _EPOCH, seed), matrix, covariance) for seed in (1, 2))

    def expect_same(other: Array, fault: str, tolerance: float = _TOLERANCE) -> None:
        distance = amari_distance(other, matrix, covariance)
        if not distance < tolerance + 2 * by_seed:
            raise BrokenContract(f"The sources {fault}. The Amari distance is {distance:.2g}.")

    for factor in (1e-6, 1e6):
        fault = f"depend on the unit of the data (times {factor:g}). Make constants relative"
        expect_same(fit(factor * data, _EPOCH), fault)
    channels = np.roll(np.eye(len(data)), 1, axis=0)
    # Another order is another path to the solution, and it stops at another point near it.
    expect_same(fit(channels @ data, _EPOCH) @ channels, "depend on the channel order", 0.01)
    backwards = data.reshape(len(data), -1, _EPOCH)[:, ::-1].reshape(data.shape)
    fault = "depend on the order of the epochs. Keep lagged products within `recording.segments`"
    expect_same(fit(backwards, _EPOCH), fault)

    fit(_reduced(data - data.mean(axis=0), len(data) - 1))

    dense, _ = small_mixture(n_channels=_DENSE_CHANNELS, n_times=2400)
    iterates = "max_iterations" in parameter_model(found.function).model_fields
    brief: dict[str, Any] = {"max_iterations": 2} if iterates else {}
    try:
        with np.errstate(over="raise", divide="raise"):
            try:
                fit(dense, **brief)
            except Skipped:
                fit(_reduced(dense, _LOW_RANK), **brief)
    except FloatingPointError as error:
        raise BrokenContract(
            f"Arithmetic left the range of floats on {_DENSE_CHANNELS} channels: {error}. "
            "For a determinant, use `numpy.linalg.slogdet`."
        ) from error


def _reduced(data: Array, rank: int) -> Array:
    """The data in an orthonormal basis of their strongest `rank` dimensions."""
    return eigenvectors(data @ data.T)[1][:rank] @ data
