"""The MNI volumes and fsaverage5 surfaces that nilearn ships, and the source grids in them."""

from functools import cache

import numpy as np
from nibabel.gifti import GiftiImage
from nibabel.nifti1 import Nifti1Image

from eegbench.core.errors import InputError
from eegbench.core.folders import package_file
from eegbench.core.records import Array
from eegbench.heads import grid
from eegbench.heads.grid import Grid

PAPER_SPACING_MM = 7.0
PAPER_POINTS = 3862
VERTICES = 2562
"""In a hemisphere. Each subdivision of the icosahedron lists the last one's vertices first."""


@cache
def mni_volume(kind: str) -> tuple[Array, Array]:
    """ICBM152's `t1` or `gm` in 1 mm voxels from 0 to 255, and the position of its first voxel."""
    name = f"datasets/data/mni_icbm152_{kind}_tal_nlin_sym_09a_converted.nii.gz"
    image = Nifti1Image.from_filename(package_file("nilearn", name))
    return np.asarray(image.dataobj.get_unscaled()), image.affine[:3, 3]  # type: ignore[attr-defined]


def fsaverage(kind: str, side: str) -> list[Array]:
    """A surface's vertices and triangles, or for `sulc` the depth of each vertex."""
    file = package_file("nilearn", f"datasets/data/fsaverage5/{kind}_{side}.gii.gz")
    return [array.data for array in GiftiImage.from_filename(file).darrays]


def default_points(spacing_mm: float) -> int:
    """The number of points that fills as much tissue as the paper's grid does."""
    return round(PAPER_POINTS * (PAPER_SPACING_MM / spacing_mm) ** 3)


def grey_matter_grid(spacing_mm: float = PAPER_SPACING_MM, n_points: int | None = None) -> Grid:
    """The points of a lattice through the MNI origin whose cubes hold the most grey matter.

    The template is the ICBM152 2009a grey-matter map (Fonov et al., 2011) that nilearn ships.
    """
    n_points = default_points(spacing_mm) if n_points is None else n_points
    probability, origin_mm = mni_volume("gm")
    axes = [
        spacing_mm * np.arange(np.ceil(start / spacing_mm), (start + size - 1) // spacing_mm + 1)
        for start, size in zip(origin_mm, probability.shape, strict=True)
    ]
    # The length of each 1 mm voxel that lies within each lattice cube.
    x, y, z = (
        np.clip((spacing_mm + 1) / 2 - np.abs(start + np.arange(size) - axis[:, None]), 0, 1)
        for axis, start, size in zip(axes, origin_mm, probability.shape, strict=True)
    )
    # Slice by slice, as the file holds them, so that the volume is never converted as a whole.
    mass = np.stack([x @ plane.T.astype(float) @ y.T for plane in probability.T], axis=2) @ z.T
    # Rounding makes mirror points tie exactly, so every machine keeps the same one.
    mass = mass.ravel().round(4)
    if n_points > (available := int(np.sum(mass > 0.1 * mass.max()))):
        raise InputError(
            f"At {spacing_mm:g} mm the grey matter holds {available} points, not {n_points}. "
            "Ask for fewer points or a finer spacing."
        )
    chosen = np.sort(np.argsort(-mass, kind="stable")[:n_points])
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)[chosen]
    return Grid(points, grid.lattice_neighbours(points, spacing_mm), float(spacing_mm))


def template_cortex() -> tuple[Grid, Array]:
    """The ico-4 mesh, left hemisphere first, and the finer mesh's normals (point, 3) on it.

    The surface is the white matter of FreeSurfer's fsaverage5. Its frame is MNI305, as the BEM's.
    """
    points, normals, triangles, area = [], [], [], 0.0
    for hemisphere, side in enumerate(("left", "right")):
        positions, faces = fsaverage("white", side)
        positions = positions.astype(float)
        area += np.linalg.norm(grid.face_normals(positions, faces), axis=1).sum() / 2
        sphere = fsaverage("sphere", side)[0][:VERTICES].astype(float)
        triangles.append(grid.sphere_triangles(sphere) + hemisphere * VERTICES)
        points.append(positions[:VERTICES])
        normals.append(grid.vertex_normals(positions, faces)[:VERTICES])
    mesh = np.concatenate(triangles)
    vertices = np.column_stack(np.divmod(np.arange(2 * VERTICES), VERTICES))
    spacing = float(np.sqrt(area / len(vertices)))
    cortex = Grid(np.concatenate(points), grid.mesh_edges(mesh), spacing, True, vertices, mesh)
    return cortex, np.concatenate(normals)
