"""Recursive subspace scans: RAP-MUSIC for dipoles, and FLEX-MUSIC for patches."""

from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field, PositiveFloat

from eegbench.core.records import Estimate, Problem
from eegbench.core.registry import inverse_method
from eegbench.inverse.methods.blocks import flat
from eegbench.inverse.methods.patches import Order, doubling_orders, patch_dictionary
from eegbench.inverse.methods.scans import Candidate, Scan
from eegbench.inverse.methods.signals import MARGIN, MARGINS, no_sources, signal_of, with_courses

Count = Annotated[int, Field(ge=1, le=50)]


@inverse_method(
    "rap-music",
    citation="Mosher, J. C. and Leahy, R. M. (1999). Source localization using recursively applied "
    "and projected (RAP) MUSIC. IEEE Transactions on Signal Processing, 47, 332-340.",
    inferred="Unless it is given, the number of sources is that of the data's principal components "
    "above the noise.",
    temporal=True,
    tuning=MARGINS,
)
def rap_music(
    problem: Problem,
    rng: Generator,
    *,
    n_sources: Count | None = None,
    margin: PositiveFloat = MARGIN,
) -> Estimate:
    """RAP-MUSIC: dipoles whose fields lie in the signal's subspace (Mosher and Leahy, 1999).

    Each is projected out before the next is sought, and their courses are fitted together. Without
    `n_sources`, a component counts if it exceeds `margin` times the noise's strongest.
    """
    return flex_music(problem, rng, n_sources=n_sources, margin=margin, max_order=0)


@inverse_method(
    "flex-music",
    citation="Hecker, L., Tebartz van Elst, L. and Kornmeier, J. (2023). Source localization using "
    "recursively applied and projected MUSIC with flexible extent estimation. Frontiers in "
    "Neuroscience, 17, 1170862.",
    inferred="The paper could not be read. The diffusion step, the doubling of its orders, one "
    "direction for a whole patch, the number of sources and the least-squares fit are ours.",
    temporal=True,
    tuning={**MARGINS, "min_order": (0, 1, 2, 4), "max_order": (4, 8, 16, 32)},
)
def flex_music(
    problem: Problem,
    rng: Generator,
    *,
    n_sources: Count | None = None,
    margin: PositiveFloat = MARGIN,
    min_order: Order = 0,
    max_order: Order = 16,
) -> Estimate:
    """FLEX-MUSIC: RAP-MUSIC over patches of several extents at every point (Hecker et al., 2023).

    A patch is a point after 0, 1, 2, 4, ... steps of diffusion to its neighbours, from
    `min_order` to `max_order`.
    """
    if (signal := signal_of(problem)) is None:
        return Estimate(no_sources(problem))
    dictionary = patch_dictionary(problem, doubling_orders(min_order, max_order))
    maps = signal.maps[:, : n_sources or signal.n_components(margin)]
    scan = Scan(dictionary.fields, maps / np.linalg.norm(maps, axis=0), problem)
    found: list[Candidate] = []
    for _ in range(maps.shape[1]):
        found.append(scan.beside([source.field for source in found]).best())
    shapes = dictionary.currents(np.array([each.index for each in found]), np.eye(len(found)))
    patterns = flat(shapes[:, None, :] * np.transpose([each.direction for each in found]))
    return Estimate(with_courses(patterns, problem), df=float(len(found)))
