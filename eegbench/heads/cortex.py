"""The template's cortex as a source space.

The surface is the white matter of FreeSurfer's fsaverage5, which nilearn ships. Its frame is
MNI305, that of the template BEM.
"""

import numpy as np

from eegbench.core.records import Array
from eegbench.electrodes.caps import unit_vectors
from eegbench.heads.grid import Grid, mesh_edges, sphere_triangles
from eegbench.heads.templates import fsaverage

VERTICES = 2562
"""In a hemisphere. Each subdivision of the icosahedron lists the last one's vertices first."""


def template_cortex() -> tuple[Grid, Array]:
    """The ico-4 mesh, left hemisphere first, and its outward normals (point, 3).

    A normal is the mean over the finer mesh's triangles around the vertex, weighted by area.
    """
    points, normals, triangles, area = [], [], [], 0.0
    for hemisphere, side in enumerate(("left", "right")):
        positions, faces = fsaverage("white", side)
        positions = positions.astype(float)
        first, second, third = positions[faces].transpose(1, 0, 2)
        facing = np.cross(second - first, third - first) / 2
        summed = np.zeros_like(positions)
        np.add.at(summed, faces, facing[:, None])
        area += np.linalg.norm(facing, axis=1).sum()
        sphere = fsaverage("sphere", side)[0][:VERTICES].astype(float)
        triangles.append(sphere_triangles(sphere) + hemisphere * VERTICES)
        points.append(positions[:VERTICES])
        normals.append(unit_vectors(summed[:VERTICES]))
    mesh = np.concatenate(triangles)
    vertices = np.column_stack(np.divmod(np.arange(2 * VERTICES), VERTICES))
    spacing = float(np.sqrt(area / len(vertices)))
    grid = Grid(np.concatenate(points), mesh_edges(mesh), spacing, True, vertices, mesh)
    return grid, np.concatenate(normals)
