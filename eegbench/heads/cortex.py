"""The template's cortex as a source space.

The surface is the white matter of FreeSurfer's fsaverage5, which nilearn ships. Its frame is
MNI305, that of the template BEM.
"""

import numpy as np

from eegbench.core.records import Array
from eegbench.heads.grid import Grid, face_normals, mesh_edges, sphere_triangles, vertex_normals
from eegbench.heads.templates import fsaverage

VERTICES = 2562
"""In a hemisphere. Each subdivision of the icosahedron lists the last one's vertices first."""


def template_cortex() -> tuple[Grid, Array]:
    """The ico-4 mesh, left hemisphere first, and the finer mesh's normals (point, 3) on it."""
    points, normals, triangles, area = [], [], [], 0.0
    for hemisphere, side in enumerate(("left", "right")):
        positions, faces = fsaverage("white", side)
        positions = positions.astype(float)
        area += np.linalg.norm(face_normals(positions, faces), axis=1).sum() / 2
        sphere = fsaverage("sphere", side)[0][:VERTICES].astype(float)
        triangles.append(sphere_triangles(sphere) + hemisphere * VERTICES)
        points.append(positions[:VERTICES])
        normals.append(vertex_normals(positions, faces)[:VERTICES])
    mesh = np.concatenate(triangles)
    vertices = np.column_stack(np.divmod(np.arange(2 * VERTICES), VERTICES))
    spacing = float(np.sqrt(area / len(vertices)))
    grid = Grid(np.concatenate(points), mesh_edges(mesh), spacing, True, vertices, mesh)
    return grid, np.concatenate(normals)
