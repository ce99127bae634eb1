"""What a method receives and what it returns."""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from mne import Covariance, Evoked, Forward

Array = NDArray[Any]


def _lock_arrays(record: Any) -> None:
    """Swap a record's arrays for read-only views: every method must get the same input."""
    for entry in fields(record):
        value = getattr(record, entry.name)
        if isinstance(value, np.ndarray):
            view = value.view()
            view.flags.writeable = False
            object.__setattr__(record, entry.name, view)


@dataclass(frozen=True, eq=False)
class Recording:
    """The input of a decomposition. Its arrays are read-only.

    Attributes
    ----------
    data : ndarray, shape (n_channels, n_times)
        The samples. They are centred and have full rank.
    sfreq : float
        The sampling rate in Hz.
    segments : ndarray, shape (n_segments, 2)
        The start and stop sample of each epoch or continuous piece. A lagged product must stay
        within one segment. By default the data are one piece.
    """

    data: Array
    sfreq: float = 1.0
    segments: Array = field(default_factory=lambda: np.empty((0, 2), dtype=np.int64))

    def __post_init__(self) -> None:
        if len(self.segments) == 0:
            object.__setattr__(self, "segments", np.array([[0, self.data.shape[1]]]))
        _lock_arrays(self)


@dataclass(frozen=True, eq=False)
class Unmixing:
    """The result of a decomposition.

    Attributes
    ----------
    matrix : ndarray, shape (n_channels, n_channels)
        The sources are `matrix @ data`. The rows keep the method's own scale.
    converged : bool
        False if the method stopped at its limit of iterations.
    iterations : int or None
        The number of passes, sweeps or steps taken, if the method iterates.
    """

    matrix: Array
    converged: bool = True
    iterations: int | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    """The input of an inverse method. It holds nothing of the truth, and its arrays are read-only.

    Attributes
    ----------
    gain : ndarray, shape (n_sensors, n_points * n_orient)
        The lead field, with each point's orientations side by side. It has full row rank: the
        reference is projected out, so 19 electrodes give 18 sensors.
    data : ndarray, shape (n_sensors, n_columns)
        The columns are repeated measurements, such as trials. A method that tunes itself does so
        once, on their mean.
    positions_mm : ndarray, shape (n_points, 3)
        The source points, with x to the right, y to the front and z up.
    neighbours : ndarray, shape (n_pairs, 2)
        The indices of adjacent points. Each pair is listed once.
    n_orient : int
        The number of orientations at each point: 3 if they are free, and 1 if they are fixed.
    noise_variance : float or None
        The variance of one entry of `data`, if it is known. The noise is taken to be white.
    model_error : float
        The share of the signal's power that `noise_variance` includes for the head model's error.
    channels : tuple of str
        The names of the electrodes, if they are known.
    electrodes_mm : ndarray, shape (n_channels, 3), or None
        The positions of the electrodes, if they are known.
    projection : ndarray, shape (n_sensors, n_channels), or None
        The matrix that turns the electrodes' voltages into `data`, if it is known.
    times_s : ndarray, shape (n_columns,), or None
        The time of each column, if they are samples in time. Only a temporal method gets those.
    baseline : ndarray, shape (n_sensors, n_samples), or None
        Samples of noise alone. They come only with `times_s`, and only if the data have some.
    hidden_gain : ndarray, shape (n_removed, n_points * n_orient), or None
        The lead field in the directions that removed components or projectors hide from the data.
        Stacked under `gain`, it gives the lead field from before that projection.
    noise_share : ndarray, shape (n_sensors, n_sensors), or None
        The covariance of the noise alone, over `noise_variance`. What it lacks of the identity is
        the allowance for the head model's error. None stands for the identity.
    """

    gain: Array
    data: Array
    positions_mm: Array
    neighbours: Array
    n_orient: int = 3
    noise_variance: float | None = None
    model_error: float = 0.0
    channels: tuple[str, ...] = ()
    electrodes_mm: Array | None = None
    projection: Array | None = None
    times_s: Array | None = None
    baseline: Array | None = None
    hidden_gain: Array | None = None
    noise_share: Array | None = None

    def __post_init__(self) -> None:
        _lock_arrays(self)

    def to_mne(self) -> "tuple[Evoked, Forward, Covariance]":
        """Return this problem as a solver written for MNE takes it.

        Returns
        -------
        evoked : mne.Evoked
            The voltages, with projectors for the reference and for any removed components.
        forward : mne.Forward
            On a discrete source space, and fixed if `n_orient` is 1. Its scale is such that a
            solver's currents are the `sources` of an `Estimate`, with no change of unit.
        covariance : mne.Covariance
            The noise, with the allowance for the head's error. If `noise_variance` is None, its
            scale is arbitrary.
        """
        from eegbench.core.mne_objects import mne_objects

        return mne_objects(self)


class Place(NamedTuple):
    """Where a method finds one source. A plain `(position_mm, radius_mm)` serves as well.

    Attributes
    ----------
    position_mm : ndarray, shape (3,)
        It need not be a point of the grid.
    radius_mm : float
        The source lies within this distance of the position 9 times in 10.
    stability : float or None
        The probability of a source within 20 mm of the position.
    pair : int or None
        A number that the two sides of a mirrored source share.
    """

    position_mm: Array
    radius_mm: float
    stability: float | None = None
    pair: int | None = None


@dataclass(frozen=True, eq=False)
class Estimate:
    """The result of an inverse method. Only `sources` is required.

    Attributes
    ----------
    sources : ndarray, shape (n_points * n_orient, n_columns)
        The estimated sources, with a column for each column of the data.
    lam : float or None
        The regularisation parameter that was chosen.
    weights : tuple of float
        The absolute weight of each penalty term.
    gcv, df : float or None
        The generalised cross-validation score and the degrees of freedom at `lam`.
    gap : float or None
        The relative duality gap of a convex problem. With several columns, it is the largest.
    edge : {"", "lowest", "highest"}
        The end of the searched range at which `lam` lies, if it lies at one.
    converged : bool
        False if the method stopped at its limit of iterations.
    places : tuple of Place
        Each source's position and 90% radius, the clearest first, for a method that knows its own
        uncertainty. On a recording they are listed in place of the map's peaks.
    """

    sources: Array
    lam: float | None = None
    weights: tuple[float, ...] = ()
    gcv: float | None = None
    df: float | None = None
    gap: float | None = None
    edge: Literal["", "lowest", "highest"] = ""
    converged: bool = True
    places: tuple[Place, ...] = ()


@dataclass(frozen=True)
class Note:
    """Something the user must be told about an input, in the terminal, report and provenance.

    subject: the recording or file concerned; empty for the run as a whole.
    level: `changed` for anything dropped or repaired, `warning` for a possible problem.
    """

    subject: str
    text: str
    level: Literal["info", "changed", "warning"] = "info"


@dataclass(frozen=True)
class MethodFacts:
    """A method as it ran, in plain data, so that a report needs neither registry nor plug-in.

    label: its name in tables. name: its name in the registry.
    parameters: all that `config.yaml` holds. changed: those that differ from their defaults.
    oracle: the values among which the truth chose, by parameter.
    The rest is as in `Method`.
    """

    label: str
    name: str
    summary: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    changed: dict[str, Any] = field(default_factory=dict)
    oracle: dict[str, list[Any]] = field(default_factory=dict)
    citation: str = ""
    inferred: str = ""
    control: bool = False
    standardised: bool = False
