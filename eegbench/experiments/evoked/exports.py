"""Maps for other programs: NIfTI volumes and MNE source estimates."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from eegbench.core.records import Array
from eegbench.experiments.evoked.results import EvokedResults
from eegbench.heads.grid import Grid
from eegbench.heads.head import Head
from eegbench.heads.stc import map_space
from eegbench.recordings.formats.reading import MNE_LOCK

_AM_PER_DENSITY_AND_MM3 = 1e-12

Export = tuple[str, Array, str, float]
"""A file's stem, its values (point,), their meaning, and the factor to MNE's unit."""


def export_maps(
    results: EvokedResults, head: Head, forward_file: Path | None, folder: Path, *, with_space: bool
) -> None:
    """Write each map as a volume and a source estimate, and `with_space` the source space too."""
    span_s, step_s = results.facts.span_s, 1 / results.facts.sfreq
    courses = {key: it.courses for key, it in results.maps.items() if it.courses is not None}
    with MNE_LOCK:
        space = map_space(head.grid, on_template=head.on_template, forward_file=forward_file)
        if with_space:
            space.write_source_space(folder)
        for stem, values, meaning, to_mne in _maps(results, head.grid):
            space.write_volume(folder / f"{stem}.nii.gz", values, meaning)
            time_s = span_s[0] if stem in courses else float(np.mean(span_s))
            space.write_stc(folder / stem, courses.get(stem, values) * to_mne, time_s, step_s)


def _maps(results: EvokedResults, grid: Grid) -> Iterator[Export]:
    to_moment = _AM_PER_DENSITY_AND_MM3 * grid.cell_mm3
    for label, maps in results.maps.items():
        if maps.standardised:
            yield label, maps.strength, "standardised strength", 1.0
        else:
            yield label, maps.strength, "current density, nA/mm2", to_moment
        if maps.t2 is not None:
            meaning = f"Hotelling T2, threshold {results.facts.t2_threshold:.2f}"
            yield f"{label}_t2", maps.t2, meaning, 1.0
    if results.clusters:
        yield "clusters", results.clusters.number, "the cluster's number in clusters.csv", 1.0
