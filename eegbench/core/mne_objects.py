"""A problem in MNE's own objects, for solvers that were written for MNE."""

import mne
import numpy as np
from mne.io.constants import FIFF
from scipy.linalg import helmert, null_space

from eegbench.core.records import Array, Problem

_VOLTS = 1e-6
_METRES = 1e-3


def mne_objects(problem: Problem) -> tuple[mne.Evoked, mne.Forward, mne.Covariance]:
    """See `Problem.to_mne`."""
    projection = problem.projection
    if projection is None:  # Any channels will do whose average reference gives these sensors.
        projection = helmert(len(problem.data) + 1)
    to_volts = _VOLTS * np.linalg.pinv(projection)
    evoked = _evoked(problem, to_volts @ problem.data)
    for number, pattern in enumerate(null_space(np.vstack([projection, np.ones(len(to_volts))])).T):
        removed = _named(pattern[None], None, evoked.ch_names)
        evoked.add_proj(mne.Projection(data=removed, desc=f"removed {number}"), verbose=False)
    noise = (problem.noise_variance or 1.0) * to_volts @ to_volts.T
    # The degrees of freedom say only that the covariance is known.
    covariance = mne.Covariance(noise, evoked.ch_names, [], evoked.info["projs"], nfree=10**6)
    return evoked, _forward(problem, to_volts @ problem.gain, evoked.info), covariance


def _evoked(problem: Problem, volts: Array) -> mne.Evoked:
    names = list(problem.channels) if problem.projection is not None else []
    names = names or [f"E{number}" for number in range(len(volts))]
    times = [0.0] if problem.times_s is None else problem.times_s
    info = mne.create_info(names, 1 / np.diff(times).mean() if len(times) > 1 else 1.0, "eeg")
    if problem.electrodes_mm is not None and problem.projection is not None:
        positions = dict(zip(names, _METRES * problem.electrodes_mm, strict=True))
        info.set_montage(mne.channels.make_dig_montage(positions, coord_frame="head"))
    evoked = mne.EvokedArray(volts, info, times[0], verbose=False)
    return evoked.set_eeg_reference(projection=True, verbose=False)


def _forward(problem: Problem, gain: Array, info: mne.Info) -> mne.Forward:
    points, fixed = _METRES * problem.positions_mm, problem.n_orient == 1
    upward = np.tile([0.0, 0.0, 1.0], (len(points), 1))
    space = mne.setup_volume_source_space(pos={"rr": points, "nn": upward}, verbose=False)
    space[0]["coord_frame"] = FIFF.FIFFV_COORD_HEAD
    orientation = FIFF.FIFFV_MNE_FIXED_ORI if fixed else FIFF.FIFFV_MNE_FREE_ORI
    same_frame = mne.Transform("mri", "head")
    return mne.Forward(
        info=info.copy(),
        nchan=len(gain),
        sol=_named(gain, info.ch_names, []),
        sol_grad=None,
        src=space,
        nsource=len(points),
        source_rr=points,
        source_nn=upward if fixed else np.tile(np.eye(3), (len(points), 1)),
        source_ori=orientation,
        surf_ori=fixed,
        coord_frame=FIFF.FIFFV_COORD_HEAD,
        mri_head_t=same_frame,
        # MNE has no public way to make a forward model from a matrix, and its solvers read these.
        _orig_sol=gain.copy(),
        _orig_sol_grad=None,
        _orig_source_ori=orientation,
    )


def _named(matrix: Array, rows: list[str] | None, columns: list[str]) -> dict[str, object]:
    """A matrix with the names of its rows and columns, as MNE keeps one."""
    n_rows, n_columns = matrix.shape
    names = {"row_names": rows, "col_names": columns}
    return {"data": matrix, "nrow": n_rows, "ncol": n_columns, **names}
