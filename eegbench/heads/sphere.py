"""The potential of a current dipole in concentric spheres, by the exact Legendre series."""

from dataclasses import dataclass

import numpy as np

from eegbench.core.records import Array
from eegbench.engine.kernels import kernel

_MOST_TERMS = 3200  # Enough up to 99% of the radius.


@dataclass(frozen=True)
class Spheres:
    """Shells from the inside out: radii in mm and conductivities in S/m."""

    radii_mm: tuple[float, ...]
    conductivities: tuple[float, ...]


def series_coefficients(spheres: Spheres, n_terms: int) -> Array:
    """Weight of each degree 1..n_terms in the scalp potential, in µV per nA·m.

    Within a shell, degree n is A r^n + B r^-(n+1). Start at the scalp with unit potential and
    no current, carry both inwards across each boundary, and read off the innermost B, which
    is the source's own field (de Munck, 1988).
    """
    n = np.arange(1.0, n_terms + 1)
    radii = np.array(spheres.radii_mm) / spheres.radii_mm[-1]
    # The potential and the radial current, both times r^(n+1), which keeps them bounded.
    potential, current = np.ones(n_terms), np.zeros(n_terms)
    for shell in reversed(range(len(radii))):
        sigma = spheres.conductivities[shell]
        decaying = (n * potential - current / sigma) / (2 * n + 1)
        if shell > 0:
            growing = (potential - decaying) * (radii[shell - 1] / radii[shell]) ** (2 * n + 1)
            potential = growing + decaying
            current = sigma * (n * growing - (n + 1) * decaying)
    return 1e3 / (4 * np.pi * sigma * spheres.radii_mm[-1] ** 2 * decaying)


def sphere_lead_field(
    spheres: Spheres, directions: Array, points_mm: Array, n_terms: int = _MOST_TERMS
) -> Array:
    """Scalp potentials of unit dipoles: (n_electrodes, n_points, 3), in µV per nA·m.

    directions: (n_electrodes, 3) unit vectors. points_mm: (n_points, 3), from the centre.
    The reference is the mean over the whole scalp. Each point's series runs until its terms have
    fallen by 1e-14, or to `n_terms`.
    """
    points = np.ascontiguousarray(points_mm, dtype=float) / spheres.radii_mm[-1]
    radii = np.linalg.norm(points, axis=1)
    units = points / np.maximum(radii, 1e-300)[:, None]
    field, work = np.empty((len(directions), len(points), 3)), np.empty((5, len(directions)))
    directions = np.ascontiguousarray(directions, dtype=float)
    _sum_series(series_coefficients(spheres, n_terms), radii, units, directions, field, work)
    return field


@kernel(fastmath=True)
def _sum_series(
    coefficients: Array, radii: Array, units: Array, toward: Array, out: Array, work: Array
) -> None:
    """Sum c_n |p|^(n-1) (P'_n e - P'_(n-1) p/|p|), the gradient of c_n |p|^n P_n(e·p/|p|)."""
    along_e, along_p, slope, previous, cosines = work[0], work[1], work[2], work[3], work[4]
    for p in range(len(radii)):
        x, y, z, power = units[p, 0], units[p, 1], units[p, 2], 1.0
        for e in range(len(slope)):
            along_e[e], along_p[e], slope[e], previous[e] = 0.0, 0.0, 1.0, 0.0
            cosines[e] = x * toward[e, 0] + y * toward[e, 1] + z * toward[e, 2]
        for n in range(1, len(coefficients) + 1):
            weight, rise, fall = coefficients[n - 1] * power, (2 * n + 1) / n, (n + 1) / n
            for e in range(len(slope)):
                now, before = slope[e], previous[e]
                along_e[e] += weight * now
                along_p[e] += weight * before
                slope[e], previous[e] = rise * cosines[e] * now - fall * before, now
            if (power := power * radii[p]) < 1e-14:
                break
        for e in range(len(slope)):
            for k in range(3):
                out[e, p, k] = along_e[e] * toward[e, k] - along_p[e] * units[p, k]
