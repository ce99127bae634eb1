"""A three-layer boundary-element head on the template.

The scalp and the inner skull are the fsaverage surfaces that MNE ships. It ships no outer skull,
so that one is synthetic: 6 mm outside the inner skull, or half way to the scalp if that is less.
"""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import mne
import numpy as np
from scipy.spatial import KDTree

from eegbench.core.errors import InputError
from eegbench.core.records import Array
from eegbench.electrodes.caps import unit_vectors
from eegbench.heads.boundary import Mesh, bem_lead_field
from eegbench.heads.grid import CENTRE_MM, sphere_triangles

MARGIN_MM = 3.0
"""Sources stay this far inside the inner skull, near which boundary elements fail."""

_SKULL_MM = 6.0


@cache
def template_layers(n_vertices: int) -> list[Mesh]:
    """Inner skull, outer skull and scalp. The outer two, far from any source, are half as fine."""
    fine, coarse = sphere_mesh(n_vertices), sphere_mesh(n_vertices // 2)
    inner = _surface("inner_skull-bem")
    brain, scalp = _radii(inner, coarse[0]), _radii(_surface("head"), coarse[0])
    skull = brain + np.minimum(_SKULL_MM, (scalp - brain) / 2)
    layers = ((fine, _radii(inner, fine[0])), (coarse, skull), (coarse, scalp))
    return [(CENTRE_MM + mesh[0] * radii[:, None], mesh[1]) for mesh, radii in layers]


def within_skull(points_mm: Array) -> Array:
    """Whether each point lies at least `MARGIN_MM` inside the template's inner skull."""
    # Not by the surface's normals: where its mesh folds, some of them point inwards.
    skull, points = _surface("inner_skull-bem")[0] - CENTRE_MM, points_mm - CENTRE_MM
    # Of unit vectors, the nearest to any point is the one in its direction.
    ahead = skull[KDTree(unit_vectors(skull)).query(points / 100)[1]]
    inside = np.linalg.norm(points, axis=1) < np.linalg.norm(ahead, axis=1)
    return inside & (KDTree(skull).query(points)[0] >= MARGIN_MM)


def template_field(
    n_vertices: int, conductivities: Sequence[float], electrodes_mm: Array, points_mm: Array
) -> Array:
    """`bem_lead_field` of the template."""
    layers = template_layers(n_vertices)
    points = points_mm - CENTRE_MM
    lengths = np.linalg.norm(points, axis=1)
    outer = lengths > 0.9 * np.linalg.norm(layers[0][0] - CENTRE_MM, axis=1).min()
    if (lengths[outer] >= _radii(layers[0], unit_vectors(points[outer]))).any():
        raise InputError("The BEM's mesh is too coarse to hold the grid. Raise `bem_vertices`.")
    return bem_lead_field(layers, conductivities, electrodes_mm, points_mm)


def sphere_mesh(n_vertices: int) -> Mesh:
    """Evenly spread unit vectors, on a golden-angle spiral, and their triangles."""
    index = np.arange(n_vertices)
    z = 1 - (2 * index + 1) / n_vertices
    ring = np.sqrt(1 - z**2) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * index)
    vertices = np.column_stack([ring.real, ring.imag, z])
    return vertices, sphere_triangles(vertices)


def _radii(mesh: Mesh, directions: Array) -> Array:
    """How far each ray from the head's centre runs before it meets the mesh."""
    corners = (mesh[0] - CENTRE_MM)[mesh[1]]
    to_weights = np.linalg.inv(corners.transpose(0, 2, 1))
    bearings = unit_vectors(corners.mean(axis=1))
    radii = []
    for direction in directions:
        # A ray meets the triangles whose corners span it with positive weights.
        weights = to_weights[bearings @ direction > 0.8] @ direction
        radii.append(1 / weights[(weights > -1e-9).all(axis=1)].sum(axis=1).max())
    return np.array(radii)


@cache
def _surface(name: str) -> Mesh:
    path = files("mne") / "data" / "fsaverage" / f"fsaverage-{name}.fif"
    surface = mne.read_bem_surfaces(str(path), verbose="error")[0]
    return 1e3 * surface["rr"], surface["tris"]
