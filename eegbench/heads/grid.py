"""Source grids: the points at which an inverse method estimates currents."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from eegbench.core.memo import memoised
from eegbench.core.records import Array

CENTRE_MM = (0.0, -18.0, 8.0)
"""The centre of the spherical head, in MNI coordinates."""

RADII_MM = (95.0, 100.5, 109.2)
CONDUCTIVITIES = (0.33, 0.0042, 0.33)
"""Of the default brain, skull and scalp, in S/m."""

MOST_POINTS = 200_000

_CORTEX_MM = 2.5


@dataclass(frozen=True, eq=False)
class Grid:
    """Points that each stand for an equal cell of tissue.

    points_mm: (n_points, 3). neighbours: (n_pairs, 2), each adjacent pair once.
    surface: the points lie on a sheet of cortex; otherwise they fill a volume.
    vertices: (n_points, 2), on a FreeSurfer surface: the hemisphere (0 is left) and vertex number.
    triangles: (n_triangles, 3), of a mesh through the points.
    """

    points_mm: Array
    neighbours: Array
    spacing_mm: float
    surface: bool = False
    vertices: Array | None = None
    triangles: Array | None = None

    @property
    def cell_mm3(self) -> float:
        return self.spacing_mm**2 * (_CORTEX_MM if self.surface else self.spacing_mm)


def lattice_neighbours(points_mm: Array, spacing_mm: float) -> Array:
    """The pairs of points that share a face, in a cubic lattice of any orientation."""
    return unique_pairs(KDTree(points_mm).query_pairs(1.1 * spacing_mm, output_type="ndarray"))


def grid_of(points_mm: Array, neighbours: Array | None = None) -> Grid:
    """A grid of points that came with no word on what they are: a lattice, or else a sheet."""
    spacing = typical_spacing(points_mm)
    lattice = lattice_neighbours(points_mm, spacing)
    steps = np.linalg.norm(np.diff(points_mm[lattice], axis=1), axis=2)
    if len(steps) and np.ptp(steps) < 0.01 * spacing:
        return Grid(points_mm, lattice if neighbours is None else neighbours, round(spacing, 3))
    if neighbours is None:
        neighbours = nearest_pairs(points_mm)
    spacing = sheet_spacing(points_mm, neighbours) if len(neighbours) else spacing
    return Grid(points_mm, neighbours, spacing, surface=True)


def nearest_pairs(points_mm: Array) -> Array:
    """Each point with its six nearest, for a sheet that has no mesh."""
    nearest = KDTree(points_mm).query(points_mm, k=min(7, len(points_mm)))[1]
    return unique_pairs(np.stack(np.broadcast_arrays(nearest[:, :1], nearest), axis=2))


def sheet_spacing(points_mm: Array, neighbours: Array) -> float:
    """Among equilateral triangles, a point's share of the area is √3/2 of an edge squared."""
    edges = np.linalg.norm(np.diff(points_mm[neighbours], axis=1), axis=2)
    return float(edges.mean() * (3 / 4) ** 0.25)


def sphere_triangles(vertices: Array) -> Array:
    """The triangles through points on a sphere about the origin, each facing outwards."""
    triangles = ConvexHull(vertices).simplices
    inward = np.linalg.det(vertices[triangles]) < 0
    return np.where(inward[:, None], triangles[:, ::-1], triangles)


def face_normals(vertices: Array, triangles: Array) -> Array:
    """Each is as long as twice its triangle's area."""
    first, second, third = vertices[triangles.T]
    return np.cross(second - first, third - first)


def vertex_normals(vertices: Array, triangles: Array) -> Array:
    """Unit vectors: the mean over the triangles around each vertex, weighted by area."""
    summed = np.zeros_like(vertices)
    np.add.at(summed, triangles, face_normals(vertices, triangles)[:, None])
    return summed / np.linalg.norm(summed, axis=1, keepdims=True)


def mesh_edges(triangles: Array) -> Array:
    return unique_pairs(triangles[:, [[0, 1], [1, 2], [2, 0]]])


def unique_pairs(pairs: Array) -> Array:
    """Each pair of two different points once, the lower index first."""
    low, high = np.sort(pairs.reshape(-1, 2).astype(np.int64), axis=1).T
    size = high.max(initial=0) + 1
    codes = np.sort((low * size + high)[low < high])  # `np.unique` is slower.
    return np.column_stack(np.divmod(codes[np.diff(codes, prepend=-1) > 0], size))


def typical_spacing(points_mm: Array) -> float:
    """The median distance from a point to the next."""
    return float(np.median(KDTree(points_mm).query(points_mm, k=2)[0][:, 1]))


def subgrid(grid: Grid, keep: Array) -> Grid:
    """The points where the mask `keep` is true, with the pairs among them."""

    def among(links: Array) -> Array:
        return (np.cumsum(keep) - 1)[links[keep[links].all(axis=1)]]

    return replace(
        grid,
        points_mm=grid.points_mm[keep],
        neighbours=among(grid.neighbours),
        vertices=None if grid.vertices is None else grid.vertices[keep],
        triangles=None if grid.triangles is None else among(grid.triangles),
    )


def displaced(grid: Grid, inside: Callable[[Array], Array], rng: np.random.Generator) -> Grid:
    """Move each point to a random place in its own cell, where `inside(points)` is true.

    The result shares no point with the grid, yet its cells are as large, so counts of points
    and current densities on the two compare directly.
    """
    points = grid.points_mm.copy()
    waiting = np.ones(len(points), dtype=bool)
    for _ in range(50):
        moved = grid.points_mm[waiting] + _steps(grid, rng)[waiting]
        accepted = inside(moved)
        rows = np.flatnonzero(waiting)[accepted]
        points[rows], waiting[rows] = moved[accepted], False
        if not waiting.any():
            break
    return replace(grid, points_mm=points)


@memoised
def depth_gauge(points_mm: Array) -> Callable[[Array], Array]:
    """A function from positions (n, 3) to their depth in mm below the surface of these points.

    The surface is their convex hull without its underside, which is far from any electrode.
    """
    # A grid may be one plane or a few points; a tiny tetrahedron about each gives it a volume.
    corners = 1e-3 * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    planes = ConvexHull((points_mm[:, None] + corners).reshape(-1, 3)).equations
    upper = planes[planes[:, 2] > -0.5]

    def depth(positions_mm: Array) -> Array:
        pieces = np.array_split(positions_mm, len(positions_mm) // 2000 + 1)
        heights = [(piece @ upper[:, :3].T + upper[:, 3]).max(axis=1) for piece in pieces]
        return np.maximum(-np.concatenate(heights), 0.0).round(2)

    return depth


def _steps(grid: Grid, rng: np.random.Generator) -> Array:
    if not grid.surface:
        return grid.spacing_mm * rng.uniform(-0.5, 0.5, grid.points_mm.shape)
    # To stay on the sheet, go up to half way to a random neighbour.
    pairs = rng.permutation(np.concatenate([grid.neighbours, grid.neighbours[:, ::-1]]))
    starts, first = np.unique(pairs[:, 0], return_index=True)
    steps = np.zeros_like(grid.points_mm)
    steps[starts] = grid.points_mm[pairs[first, 1]] - grid.points_mm[starts]
    return steps * rng.uniform(0, 0.5, (len(steps), 1))
