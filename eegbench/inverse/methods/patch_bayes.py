"""Sparse Bayesian learning over patches: FLEX-Champagne and multiple sparse priors."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from pydantic import PositiveFloat, PositiveInt
from scipy.spatial import KDTree

from eegbench.core.records import Array, Estimate, Problem
from eegbench.core.registry import inverse_method
from eegbench.inverse.methods.patches import Order, doubling_orders, reduced_patches, spread_order
from eegbench.inverse.methods.signals import MARGIN, MARGINS, Signal, no_sources, signal_of
from eegbench.inverse.methods.sparse_bayes import channel_fields, learn_with_noise, unit_start

# Wide patches overlap, so one point in 1 + order / this is a centre.
_ORDERS_PER_POINT = 4


@inverse_method(
    "flex-champagne",
    citation="Our own extension of Cai, C., Hashemi, A., Diwakar, M., Haufe, S., Sekihara, K. and "
    "Nagarajan, S. S. (2021). Robust estimation of noise for electromagnetic brain imaging with "
    "the Champagne algorithm. NeuroImage, 225, 117411.",
    inferred="No published version was read. The patches, their thinning, learning from the "
    "components above the noise, and the given noise as a floor are ours.",
    temporal=True,
    tuning={**MARGINS, "min_order": (0, 1, 2, 4), "max_order": (4, 8, 16, 32)},
)
def flex_champagne(
    problem: Problem,
    rng: Generator,
    *,
    min_order: Order = 0,
    max_order: Order = 16,
    margin: PositiveFloat = MARGIN,
    max_iterations: PositiveInt = 3000,
) -> Estimate:
    """FLEX-Champagne: learn a variance for patches of several widths, and each channel's noise.

    The patches are those of `flex-music`, and so is the `margin` by which a component of the data
    must exceed the noise.
    """
    orders, signal = doubling_orders(min_order, max_order), signal_of(problem)
    if signal is None:
        return Estimate(no_sources(problem))
    (modes, dictionary), n_points = reduced_patches(problem, orders), len(problem.positions_mm)
    centres = spread_order(problem.positions_mm, n_points)
    counts = np.ceil(n_points / (1 + np.array(orders) / _ORDERS_PER_POINT)).astype(int)
    patches = np.concatenate([k * n_points + centres[:count] for k, count in enumerate(counts)])
    fields, channels = dictionary.fields[patches], channel_fields(problem) @ modes.T
    kept, moments, summary = _learn(signal, modes, fields, channels, margin, max_iterations)
    return summary(dictionary.sources(patches[kept], moments))


@inverse_method(
    "msp",
    citation="Friston, K., Harrison, L., Daunizeau, J., Kiebel, S., Phillips, C., "
    "Trujillo-Barreto, N., Henson, R., Flandin, G. and Mattout, J. (2008). Multiple sparse priors "
    "for the M/EEG inverse problem. NeuroImage, 39, 1104-1120.",
    inferred="The paper could not be read, nor SPM compared. Diffused patches, their number, "
    "Champagne's updates in place of ReML with hyperpriors, the given noise as a floor, and "
    "mirrored moments at free orientations are ours.",
    temporal=True,
    tuning={**MARGINS, "n_patches": (256, 512, 1024, 2048), "order": (1, 3, 6, 12)},
)
def multiple_sparse_priors(
    problem: Problem,
    rng: Generator,
    *,
    n_patches: PositiveInt = 1024,
    order: Order = 3,
    margin: PositiveFloat = MARGIN,
    max_iterations: PositiveInt = 3000,
) -> Estimate:
    """MSP: learn a variance for patches on the left, on the right and on both (Friston, 2008).

    Each side has `n_patches`, after `order` steps of diffusion. The two sides of a bilateral patch
    share one course. `margin` is as for `rap-music`.
    """
    if (signal := signal_of(problem)) is None:
        return Estimate(no_sources(problem))
    modes, dictionary = reduced_patches(problem, [order])
    pairs = _mirrored_centres(problem.positions_mm, n_patches)
    single, pairs = np.unique(pairs), pairs[pairs[:, 0] != pairs[:, 1]]
    # Normals mirror by themselves, and a free moment does by the sign of x.
    mirror = np.array([-1.0, 1.0, 1.0] if problem.n_orient == 3 else [1.0])[:, None]
    left, right = dictionary.fields[pairs.T]
    fields = np.concatenate([dictionary.fields[single], left + mirror * right])
    kept, moments, summary = _learn(signal, modes, fields, modes.T[:0], margin, max_iterations)
    paired = kept >= len(single)
    patches = np.r_[np.r_[single, pairs[:, 0]][kept], pairs[kept[paired] - len(single), 1]]
    moments = np.concatenate([moments, mirror * moments[paired]])
    return summary(dictionary.sources(patches, moments))


def _mirrored_centres(positions_mm: Array, count: int) -> Array:
    """(n, 2): up to `count` points spread over the left half, and the nearest to their images."""
    across = positions_mm[:, 0]
    centred = positions_mm - [(across.min() + across.max()) / 2, 0, 0]
    half = np.flatnonzero(centred[:, 0] <= 0)
    left = half[spread_order(centred[half], count)]
    return np.column_stack([left, KDTree(centred).query(centred[left] * [-1, 1, 1])[1]])


def _learn(
    signal: Signal, modes: Array, fields: Array, channels: Array, margin: float, max_iterations: int
) -> tuple[Array, Array, Callable[[Array], Estimate]]:
    """The fields that are kept, from equal powers at the sensors, their moments, and the estimate.

    Learning from all samples would give every rhythm of the background a patch.
    """
    blocks, norms, start = unit_start(fields)
    v = modes @ signal.maps[:, : signal.n_components(margin)] / np.sqrt(signal.power)
    floor = max(signal.noise_fraction(), signal.head_fraction())
    prior, whitener, summary = learn_with_noise(blocks, channels, v, floor, start, max_iterations)
    moments = prior.moments(blocks, norms, whitener, modes @ signal.problem.data)
    return prior.points, moments, summary
