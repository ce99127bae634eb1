"""Simulated current sources."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import PositiveFloat
from scipy.sparse import csgraph, csr_array

from eegbench.core.errors import InputError
from eegbench.core.records import Array
from eegbench.core.registry import Method, source_simulator
from eegbench.core.seeds import generator
from eegbench.electrodes.caps import unit_vectors
from eegbench.heads.grid import Grid

PEAK_DENSITY = 10.0
"""nA/mm² at the centre of every source."""

PAPER_REGIONS = {
    "occipital": (-22.0, -98.0, 0.0),
    "postcentral": (40.0, -28.0, 58.0),
    "cingulate": (-6.0, -14.0, 42.0),
    "temporal": (56.0, -42.0, -18.0),
}
"""The regions of Vega-Hernández et al. (2008). The MNI coordinates are our own choice."""

# Beyond this many sigmas a Gaussian is under 2e-8 of its peak; zeros make the files small.
_REACH = 6.0
# No brain is exactly symmetric, so the two sides of a pair are this far from mirror images at most.
_ASYMMETRY_MM = 10.0


@dataclass(frozen=True, eq=False)
class Site:
    """The place and size that were drawn for one source, which a source simulator gets.

    Attributes
    ----------
    grid : Grid
        The points on which sources are simulated.
    centre : int
        The index of the point at the source's centre.
    extent_mm : float
        The size of the source. Zero means a single point.
    directions : ndarray, shape (n_points, 3)
        Unit vectors. If the simulator returns one value for each point, the current follows these.
    positions_mm : ndarray, shape (n_points, 3)
        The positions of the grid's points.
    """

    grid: Grid
    centre: int
    extent_mm: float
    directions: Array

    @property
    def positions_mm(self) -> Array:
        return self.grid.points_mm

    def distances_mm(self, reach_mm: float = np.inf) -> Array:
        """Return the distance from the centre to each point, with shape (n_points,).

        On a surface, distances run along it, so that no patch jumps a sulcus. Those beyond
        `reach_mm` may be infinite.
        """
        points = self.grid.points_mm
        if not self.grid.surface:
            return np.linalg.norm(points - points[self.centre], axis=1)
        first, second = self.grid.neighbours.T.astype(np.int32)
        lengths = np.linalg.norm(points[first] - points[second], axis=1)
        mesh = csr_array((lengths, (first, second)), shape=(len(points),) * 2)
        return csgraph.dijkstra(mesh, directed=False, indices=self.centre, limit=reach_mm)


@source_simulator("gaussian")
def gaussian(site: Site, rng: np.random.Generator) -> Array:
    """A Gaussian of current density, whose sigma is the extent."""
    sigmas = site.distances_mm(_REACH * site.extent_mm) / max(site.extent_mm, 1e-6)
    return np.where(sigmas <= _REACH, PEAK_DENSITY * np.exp(-(sigmas**2) / 2), 0.0)


@source_simulator("flat")
def flat(site: Site, rng: np.random.Generator) -> Array:
    """A patch of even density, whose radius is the extent."""
    return PEAK_DENSITY * (site.distances_mm(site.extent_mm) <= site.extent_mm)


@source_simulator("strip")
def strip(site: Site, rng: np.random.Generator, *, width_mm: PositiveFloat = 12.0) -> Array:
    """A band of even density, cut from a flat patch at a random angle. In a volume, a slab."""
    across = unit_vectors(np.cross(site.directions[site.centre], rng.standard_normal((1, 3))))[0]
    offsets = (site.positions_mm - site.positions_mm[site.centre]) @ across
    return flat(site, rng) * (np.abs(offsets) <= width_mm / 2)


@dataclass(frozen=True, eq=False)
class Patches:
    """Where the sources of one case lie, and the seed of whatever else a simulator draws.

    centres: (n,) indices of grid points. directions: (n, 3) unit vectors, or None for the head's.
    strengths: (n,) factors on the sources' densities, if they differ.
    """

    centres: Array
    extents_mm: Array
    directions: Array | None = None
    strengths: Array | None = None
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Simulator:
    """A registered source simulator, with its validated parameters."""

    method: Method[Site, Array]
    parameters: Mapping[str, Any]

    def currents(self, patches: Patches, grid: Grid, axes: Array) -> Array:
        """Each source's density (source, point, 3). `axes` (point, 3) orients the undirected."""
        made = []
        for index, centre in enumerate(patches.centres):
            along = axes if patches.directions is None else patches.directions[index]
            extent = float(patches.extents_mm[index])
            site = Site(grid, int(centre), extent, np.broadcast_to(along, axes.shape))
            strength = 1 if patches.strengths is None else patches.strengths[index]
            made.append(strength * self._one(site, patches.seed, index))
        return np.array(made)

    def _one(self, site: Site, seed: int, index: int) -> Array:
        where, n_points = f"sources.kind: {self.method.name}", len(site.positions_mm)
        try:
            made = self.method.function(site, generator(seed, index), **self.parameters)
            density = np.asarray(made, dtype=float)
        except Exception as error:
            raise InputError(f"{where} failed ({type(error).__name__}: {error}).") from error
        if density.shape not in ((n_points,), (n_points, 3)):
            raise InputError(
                f"{where} must return an array of shape ({n_points},) or ({n_points}, 3), a "
                f"current density at each point; got {density.shape}."
            )
        if not np.isfinite(density).all() or not density.any():
            raise InputError(f"{where} returned NaN, infinity or only zeros. Correct it.")
        return density if density.ndim == 2 else density[:, None] * site.directions


def region_centres(grid: Grid, centre_mm: tuple[float, float, float]) -> Array:
    """The nearest point with four neighbours or more, then the four that are nearest to there."""
    degrees = np.bincount(grid.neighbours.ravel(), minlength=len(grid.points_mm))
    if degrees.max() < 4:
        raise InputError("No grid point has four neighbours. Use a denser grid, or random sources.")
    distances = np.linalg.norm(grid.points_mm - centre_mm, axis=1)
    middle = np.argmin(np.where(degrees >= 4, distances, np.inf))
    around = np.setdiff1d(grid.neighbours[(grid.neighbours == middle).any(axis=1)], middle)
    return np.array([middle, *around[np.argsort(distances[around], kind="stable")[:4]]])


def random_centres(
    points_mm: Array, allowed: Array, count: int, separation_mm: float, rng: np.random.Generator
) -> Array:
    """Draw `count` of the `allowed` points (a mask), no two nearer than `separation_mm`."""
    for _ in range(20):
        # A shuffle of all points: with the same generator, a larger count only adds sources.
        left = rng.permutation(len(points_mm))
        left = left[allowed[left]]
        centres: list[int] = []
        while len(left) and len(centres) < count:
            centres.append(left[0])
            apart = np.linalg.norm(points_mm[left[1:]] - points_mm[left[0]], axis=1)
            left = left[1:][apart >= separation_mm]
        if len(centres) == count:
            return np.array(centres)
    raise InputError(
        f"There is no room for {count} sources {separation_mm:g} mm apart. "
        "Lower `sources.n_sources` or `sources.separation_mm`, or widen `sources.depth_mm`."
    )


def mirrored_centres(
    points_mm: Array, allowed: Array, separation_mm: float, rng: np.random.Generator
) -> Array:
    """Draw one of the `allowed` points (a mask), and a point near its mirror image."""
    lateral = points_mm[:, 0] - (points_mm[:, 0].min() + points_mm[:, 0].max()) / 2
    beside = np.abs(lateral) >= (separation_mm + _ASYMMETRY_MM) / 2
    (first,) = random_centres(points_mm, allowed & beside, 1, separation_mm, rng)
    image = points_mm[first] - (2 * lateral[first], 0, 0)
    gaps = np.linalg.norm(points_mm - image, axis=1)
    return np.array([first, rng.choice(np.flatnonzero(gaps <= max(_ASYMMETRY_MM, gaps.min())))])
