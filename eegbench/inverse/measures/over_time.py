"""Measures of time courses. A source's region is the points within 30 mm that are nearest it."""

from collections.abc import Iterator

import numpy as np

from eegbench.core.records import Array
from eegbench.core.registry import localisation_measure
from eegbench.inverse.source_maps import MATCH_MM, CourseMap


@localisation_measure(
    "course_correlation", title="Course correlation", best="high", worst=0.0, temporal=True
)
def course_correlation(estimate: CourseMap, truth: CourseMap) -> float:
    """The size of the correlation at each region's strongest point, averaged over the sources."""
    products = strongest_courses(estimate, truth) * strongest_courses(truth, truth)
    return float(np.abs(products.sum(axis=1)).mean())


@localisation_measure(
    "course_error", title="Course error", best="low", of_currents=True, temporal=True
)
def course_error(estimate: CourseMap, truth: CourseMap) -> float:
    """The squared error of each region's net current over time, as a share of its true power."""
    found, true = (
        np.array([m.cell_mm3 * m.currents(region).sum(axis=0) for region in _regions(m, truth)])
        for m in (estimate, truth)
    )
    scale = np.abs(true).max() or np.nan
    return float(np.sum(((found - true) / scale) ** 2) / np.sum((true / scale) ** 2))


def _regions(source: CourseMap, truth: CourseMap) -> Iterator[Array]:
    distances = truth.distances_to_peaks(source.positions_mm)
    nearest = np.where(distances.min(axis=1) <= MATCH_MM, distances.argmin(axis=1), -1)
    return (np.flatnonzero(nearest == index) for index in range(distances.shape[1]))


def strongest_courses(source: CourseMap, truth: CourseMap) -> Array:
    """(true source, time): the current at each region's strongest point, along its main direction.

    Each is centred and of length 1, or zero if the region has no current that varies.
    """
    found = []
    for region in _regions(source, truth):
        strongest = region[np.argsort(source.amplitude[region])[-1:]]
        current = source.currents(strongest).sum(axis=0).astype(float)
        _, sizes, courses = np.linalg.svd(current - current.mean(axis=1, keepdims=True), False)
        found.append(courses[0] * (sizes[0] > 1e-9 * np.abs(current).max()))
    return np.array(found)
