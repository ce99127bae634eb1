"""Values at source points as volumes."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from eegbench.core.memo import memoised
from eegbench.core.records import Array
from eegbench.heads.grid import typical_spacing

_FINEST_VOXEL_MM = 1.5


@dataclass(frozen=True, eq=False)
class Lattice:
    """Voxels along the axes of the grid's frame.

    point: (nx, ny, nz), the source point that each voxel shows, or -1.
    origin_mm: the centre of voxel (0, 0, 0).
    """

    point: Array
    origin_mm: Array
    voxel_mm: float

    @property
    def affine(self) -> Array:
        """Voxel indices to millimetres."""
        affine = np.diag([self.voxel_mm] * 3 + [1.0])
        affine[:3, 3] = self.origin_mm
        return affine

    def volume(self, values: Array) -> Array:
        """Spread (n_points, ...) over the voxels. Those without a point are zero."""
        return np.concatenate([values, np.zeros_like(values[:1])])[self.point]


@memoised
def lattice_of(points_mm: Array) -> Lattice:
    """The grid's own lattice or, for points on none, finer voxels that show the nearest point."""
    spacing = typical_spacing(points_mm)
    # A margin of empty voxels lets viewers interpolate up to the outermost points.
    origin = points_mm.min(axis=0) - spacing
    steps = (points_mm - origin) / spacing
    indices = steps.round().astype(int)
    if np.abs(steps - indices).max() < 1e-3:
        point = np.full(indices.max(axis=0) + 2, -1)
        point[tuple(indices.T)] = np.arange(len(points_mm))
        return Lattice(point, origin, spacing)

    voxel = max(spacing / 2, _FINEST_VOXEL_MM)
    shape = np.ceil((points_mm.max(axis=0) + spacing - origin) / voxel).astype(int) + 1
    centres = origin + voxel * np.moveaxis(np.indices(shape), 0, -1)
    reach = np.sqrt(3) / 2 * max(spacing, voxel)  # From the centre of a cube to its corner.
    distance, nearest = KDTree(points_mm).query(centres, distance_upper_bound=reach)
    return Lattice(np.where(np.isfinite(distance), nearest, -1), origin, voxel)
