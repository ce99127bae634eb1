"""Heads that differ from a model as a person's would: in conductivity, electrodes and gains."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from eegbench.core.errors import InputError
from eegbench.core.records import Array, Note
from eegbench.electrodes.caps import unit_vectors
from eegbench.heads.grid import CENTRE_MM, CONDUCTIVITIES, RADII_MM, displaced
from eegbench.heads.head import Head, density_lead_field, gain_matrix
from eegbench.heads.sphere import Spheres, sphere_lead_field

BORROWED = Note(
    "",
    "A forward file cannot be computed again for other positions and conductivities, so the true "
    "lead field is the file's plus the change that they cause in a spherical head. To use a second "
    "forward file as the truth, set `mismatch.head`.",
)


def wrong_lead_field(
    head: Head,
    points: Array,
    rng: np.random.Generator,
    *,
    skull_factor: float,
    electrode_shift_mm: float,
    gain_error: float,
    cap_turn_deg: float = 0.0,
    cap_pitch_deg: float = 0.0,
) -> tuple[Array, Array]:
    """Positions (n, 3) off the grid, one near each of `points`, and their field (channel, n, 3).

    It is quick for any head: see `borrowed_field`. The whole cap turns about a random axis, and
    pitches about that of the ears.
    """
    centre, moved = head_centre(head), displaced(head.grid, within_spheres(head), rng)
    turn = Rotation.from_rotvec(cap_turn_deg * unit_vectors(rng.standard_normal(3)), degrees=True)
    turn *= Rotation.from_euler("x", cap_pitch_deg, degrees=True)
    turned = centre + turn.apply(head.cap.positions_mm - centre)
    electrodes = shifted_electrodes(turned, electrode_shift_mm, rng, centre)
    positions = moved.points_mm[points]
    field = borrowed_field(head, points, positions, electrodes, skull_factor)
    return positions, with_gain_errors(field, gain_error, rng)


def borrowed_field(
    head: Head,
    points: Array,
    positions_mm: Array,
    electrodes_mm: Array,
    skull_factor: float,
    scalp_factor: float = 1.0,
) -> Array:
    """The lead field of `points`, plus what the changes do to that of spheres about the head.

    So it needs no new solution of the head itself. For the default spheres it is exact.
    """
    centre = head_centre(head)
    radii = tuple(_enclosing_radius(head) * radius / RADII_MM[0] for radius in RADII_MM)

    def field(factors: tuple[float, float], electrodes: Array, positions: Array) -> Array:
        spheres = Spheres(radii, changed_conductivities(CONDUCTIVITIES, *factors))
        found = sphere_lead_field(spheres, unit_vectors(electrodes - centre), positions - centre)
        return density_lead_field(found, head.grid)

    own = head.lead_field[:, points]
    nominal = field((1, 1), head.cap.positions_mm, head.grid.points_mm[points])
    changed = field((skull_factor, scalp_factor), electrodes_mm, positions_mm)
    normals = None if head.normals is None else head.normals[points]
    own_size, nominal_size = (np.linalg.norm(gain_matrix(it, normals)) for it in (own, nominal))
    return own + own_size / nominal_size * (changed - nominal)


def changed_conductivities(
    conductivities: tuple[float, ...], skull_factor: float, scalp_factor: float
) -> tuple[float, ...]:
    """The outermost layer is the scalp and, of three or more, the next is the skull."""
    changed = list(conductivities)
    changed[-1] *= scalp_factor
    if len(changed) > 2:
        changed[-2] *= skull_factor
    return tuple(changed)


def shifted_electrodes(
    positions_mm: Array, rms_mm: float, rng: np.random.Generator, centre_mm: Array
) -> Array:
    """Move each electrode along the scalp, by a Gaussian step of this RMS length."""
    outward = unit_vectors(positions_mm - centre_mm)
    steps = rng.normal(scale=rms_mm / np.sqrt(2), size=positions_mm.shape)
    return positions_mm + steps - outward * (steps * outward).sum(axis=1, keepdims=True)


def with_gain_errors(lead_field: Array, deviation: float, rng: np.random.Generator) -> Array:
    """Multiply each channel by a gain of its own near 1, and take the average reference again."""
    if not deviation:
        return lead_field
    scaled = lead_field * np.exp(deviation * rng.standard_normal((len(lead_field), 1, 1)))
    return scaled - scaled.mean(axis=0)


def head_centre(head: Head) -> Array:
    """The point away from which radial currents flow."""
    points = head.grid.points_mm
    return np.array(CENTRE_MM) if head.on_template else (points.min(0) + points.max(0)) / 2


def within_spheres(head: Head) -> Callable[[Array], Array]:
    """Whether `borrowed_field` can hold a source at each of (n, 3) positions."""
    centre, radius = head_centre(head), _enclosing_radius(head)
    return lambda points: np.linalg.norm(points - centre, axis=1) < radius


def _enclosing_radius(head: Head) -> float:
    """Of the innermost sphere about this head's sources, in mm."""
    reach = np.linalg.norm(head.grid.points_mm - head_centre(head), axis=1).max()
    if reach > 200:
        raise InputError(f"The forward file's sources span {2 * reach:.0f} mm. Check its units.")
    return RADII_MM[0] if head.on_template and reach < RADII_MM[0] else max(reach + 2.0, 50.0)
