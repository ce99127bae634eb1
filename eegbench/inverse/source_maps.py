"""Maps of source amplitude, estimated or true, and their peaks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from eegbench.core.records import Array

MATCH_MM = 30.0
"""An estimated peak further than this from a true one is a ghost."""

# Values this close to a maximum tie with it: rounding must not pick a flat patch's peak.
_FLAT = 1 - 1e-6
_PEAK_RADIUS_MM = 20.0


@dataclass(frozen=True, eq=False)
class SourceMap:
    """The source amplitude at each point, which a measure gets as `estimate` and as `truth`.

    The two maps may lie on different points.

    Attributes
    ----------
    positions_mm : ndarray, shape (n_points, 3)
        The points, with x to the right, y to the front and z up.
    amplitude : ndarray, shape (n_points,)
        The length of the current density. For sources over time, it is the root mean square.
    cell_mm3 : float
        The volume of tissue that each point stands for.
    highest : float
        The largest amplitude.
    active : ndarray of bool, shape (n_points,)
        Whether each point is above half the largest amplitude.
    peaks_mm : ndarray, shape (n_peaks, 3)
        The active points that no point within 20 mm exceeds, highest first.
    maximum_mm : ndarray, shape (3,)
        The highest peak.
    places : ndarray, shape (n_places, 4)
        The position and the radius of each of an estimate's `places`. Most methods give none.
    """

    positions_mm: Array
    amplitude: Array
    cell_mm3: float
    places: Array = field(default_factory=lambda: np.empty((0, 4)), kw_only=True)

    @cached_property
    def highest(self) -> float:
        return float(self.amplitude.max())

    @cached_property
    def active(self) -> Array:
        """The mask of points above half the maximum."""
        return self.amplitude * _FLAT > self.highest / 2

    @property
    def maximum_mm(self) -> Array:
        return self.peaks_mm[0]

    @cached_property
    def peaks_mm(self) -> Array:
        """(n_peaks, 3), highest first: points above half maximum that none within 20 mm exceeds.

        A flat top is one peak, at the point nearest its middle.
        """
        points, heights = self.positions_mm[self.active], self.amplitude[self.active]
        tree = KDTree(points, balanced_tree=False)
        # The few nearest points rule out most, and spare a search of the whole radius.
        gaps, nearest = tree.query(points, k=range(1, min(7, len(points)) + 1))
        nearby = np.where(gaps <= _PEAK_RADIUS_MM, heights[nearest], 0).max(axis=1)
        kept = np.flatnonzero(heights >= _FLAT * nearby)
        balls = (tree.query_ball_point(point, _PEAK_RADIUS_MM) for point in points[kept])
        kept = kept[heights[kept] >= [_FLAT * heights[ball].max() for ball in balls]]
        tops = points[kept]
        # Tops within reach of each other are equally high: one flat patch.
        ties = KDTree(tops)
        links = ties.sparse_distance_matrix(ties, _PEAK_RADIUS_MM, output_type="coo_matrix")
        count, patch = csgraph.connected_components(links, directed=False)
        levels = [heights[kept][patch == index].max() / self.highest for index in range(count)]
        order = np.argsort(-np.round(levels, 6), kind="stable")
        return np.array([_middle(tops[patch == index]) for index in order])

    def distances_to_peaks(self, points_mm: Array) -> Array:
        """From each of (n, 3) positions to each peak: (n, n_peaks)."""
        return np.linalg.norm(points_mm[:, None] - self.peaks_mm, axis=2)


@dataclass(frozen=True, eq=False)
class CourseMap(SourceMap):
    """What a temporal measure gets. `currents(points)` is (n, 3, time), for indices (n,)."""

    currents: Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class TrueCourses:
    """A truth over time: `patches` (source, point, 3) times `courses` (source, time)."""

    positions_mm: Array
    cell_mm3: float
    patches: Array
    courses: Array

    def map(self) -> CourseMap:
        def currents(points: Array) -> Array:
            return np.tensordot(self.patches[:, points], self.courses, (0, 0))

        amplitude = np.linalg.norm(root_mean_square(self.patches, self.courses), axis=1)
        return CourseMap(self.positions_mm, amplitude, self.cell_mm3, currents)


def root_mean_square(patches: Array, courses: Array) -> Array:
    """Over time, of `patches` (source, ...) times `courses` (source, time)."""
    mixed = np.tensordot(courses @ courses.T / courses.shape[1], patches, 1)
    return np.sqrt(np.maximum((mixed * patches).sum(axis=0), 0))


def source_map(points_mm: Array, vectors: Array, cell_mm3: float) -> SourceMap:
    """The map of current densities (n_points, 3), or (n_points * 3, 1) as methods return them."""
    vectors = vectors.reshape(len(points_mm), -1)
    # Squares of a diverged estimate would overflow, and those of a faint one vanish.
    scale = np.abs(vectors).max() or 1.0
    # A sum along the rows, of three values each, would take several times as long.
    squares = reduce(np.add, np.square(vectors / scale).T)
    return SourceMap(points_mm, scale * np.sqrt(squares), cell_mm3)


def _middle(points_mm: Array) -> Array:
    distances = np.linalg.norm(points_mm - points_mm.mean(axis=0), axis=1)
    return points_mm[np.argmin(distances.round(6))]
