"""Source maps as files: NIfTI volumes, and MNE's source estimates with their source space."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mne
import nibabel
import numpy as np
from mne.transforms import Transform
from scipy.sparse import eye_array
from scipy.spatial import KDTree

from eegbench.core.records import Array
from eegbench.heads.forward import read_source_space
from eegbench.heads.grid import Grid
from eegbench.heads.volumes import lattice_of


@dataclass(frozen=True, eq=False)
class MapSpace:
    """Where a grid's points lie for other programs.

    spaces: the `mne.SourceSpaces`; None for the template's cortex, which is fsaverage's own.
    vertices: the numbers in use, in each part of the source space.
    point: for each of those in turn, its point of the grid, or -1 for one that was dropped.
    to_scanner: (4, 4), in mm, from a subject's own frame to that of their MRI; None for MNI152.
    """

    grid: Grid
    spaces: Any
    vertices: list[Array]
    point: Array
    to_scanner: Array | None

    def write_source_space(self, folder: Path) -> None:
        if self.spaces is not None:
            self.spaces.info = {}  # MNE keeps the working folder and the command line here.
            self.spaces.save(folder / "grid-src.fif", verbose="error")

    def write_volume(self, path: Path, values: Array, description: str) -> None:
        """`values` (point,) as a NIfTI file."""
        lattice, is_mni = lattice_of(self.grid.points_mm), self.to_scanner is None
        affine = lattice.affine if self.to_scanner is None else self.to_scanner @ lattice.affine
        image = nibabel.Nifti1Image(lattice.volume(values).astype(np.float32), affine)
        for set_form in (image.set_sform, image.set_qform):
            set_form(affine, code="mni" if is_mni else "aligned")
        image.header.set_xyzt_units("mm")
        image.header["descrip"] = description
        image.to_filename(path)

    def write_stc(self, stem: Path, values: Array, time_s: float, step_s: float) -> None:
        """`values` (point,) or (point, time), as `<stem>-lh.stc` and `-rh.stc`, or `-vl.stc`."""
        columns = values.reshape(len(values), -1)
        data = np.vstack([columns, np.zeros_like(columns[:1])])[self.point]
        surface = self.grid.vertices is not None
        kind, ending = (mne.SourceEstimate, "") if surface else (mne.VolSourceEstimate, "-vl.stc")
        estimate = kind(data, self.vertices, time_s, step_s)
        estimate.save(stem.with_name(stem.name + ending), ftype="stc", verbose="error")


def map_space(grid: Grid, *, on_template: bool, forward_file: Path | None = None) -> MapSpace:
    """The source space of an MNE forward file, so that estimates open with the user's own."""
    to_scanner = None if on_template else np.eye(4)
    if forward_file and forward_file.name.lower().endswith((".fif", ".fif.gz")):
        spaces, points_mm = read_source_space(forward_file)
        known = [space["mri_ras_t"] for space in spaces if space.get("mri_ras_t")]
        if known and not on_template:
            to_scanner = known[0]["trans"].copy()
            to_scanner[:3, 3] *= 1e3
        # The .stc format holds two hemispheres or one volume. Anything else gets a lattice.
        if spaces.kind == "surface" or len(spaces) == 1:
            distance, nearest = KDTree(grid.points_mm).query(points_mm)
            vertices = [space["vertno"] for space in spaces]
            point = np.where(distance < 1e-3, nearest, -1)
            return MapSpace(grid, spaces, vertices, point, to_scanner)
    if grid.vertices is not None:
        hemispheres, numbers = grid.vertices.T
        vertices = [np.sort(numbers[hemispheres == side]) for side in (0, 1)]
        return MapSpace(grid, None, vertices, np.lexsort([numbers, hemispheres]), to_scanner)
    point = lattice_of(grid.points_mm).point.ravel(order="F")
    spaces = _lattice_space(grid.points_mm, "mni152" if on_template else "own")
    return MapSpace(grid, spaces, [np.flatnonzero(point >= 0)], point[point >= 0], to_scanner)


def _lattice_space(points_mm: Array, subject: str) -> Any:
    """The grid as a volume source space, with the points' coordinates as its MRI frame."""
    lattice = lattice_of(points_mm)
    shape = lattice.point.shape
    to_metres = np.diag([1e-3, 1e-3, 1e-3, 1.0]) @ lattice.affine
    voxels = np.column_stack(np.unravel_index(np.arange(lattice.point.size), shape, order="F"))
    positions = voxels @ to_metres[:3, :3].T + to_metres[:3, 3]
    normals = np.tile([0.0, 0.0, 1.0], (len(positions), 1))
    spaces = mne.setup_volume_source_space(pos={"rr": positions, "nn": normals}, verbose="error")
    # MNE fills a volume only up to a surface or a label, so a list of points is turned into one.
    # The lattice stands in for the MRI.
    used = lattice.point.ravel(order="F") >= 0
    spaces[0].update(
        type="vol",
        subject_his_id=subject,
        shape=shape,
        inuse=used.astype(int),
        nuse=int(used.sum()),
        vertno=np.flatnonzero(used),
        src_mri_t=Transform("mri_voxel", "mri", to_metres),
        vox_mri_t=Transform("mri_voxel", "mri", to_metres),
        mri_ras_t=Transform("mri", "ras"),
        interpolator=eye_array(len(used), format="csr"),
        # MNE's depth is the second axis.
        **dict(zip(("mri_width", "mri_depth", "mri_height"), shape, strict=True)),
    )
    return spaces
