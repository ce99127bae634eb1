"""The MNI volumes and the fsaverage5 surfaces that nilearn ships."""

from functools import cache

import numpy as np
from nibabel.gifti import GiftiImage
from nibabel.nifti1 import Nifti1Image

from eegbench.core.folders import package_file
from eegbench.core.records import Array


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
