import mne
import numpy as np
import pytest

from eegbench.electrodes.caps import template_cap
from eegbench.experiments.heads import HeadSettings, load_head
from eegbench.heads.grid import subgrid
from eegbench.heads.stc import map_space
from eegbench.heads.templates import template_cortex

CAP = template_cap(["Fz", "Cz", "Pz", "T7", "T8", "O1"])


@pytest.fixture(scope="module")
def cortex():
    return template_cortex()


def test_each_hemisphere_is_a_closed_mesh_with_outward_normals(cortex):
    grid, normals = cortex
    assert len(grid.points_mm) - len(grid.neighbours) + len(grid.triangles) == 2 * 2
    assert grid.points_mm[grid.vertices[:, 0] == 0, 0].mean() < -20
    # By the divergence theorem this is the enclosed volume, which the triangles give too.
    volume = grid.spacing_mm**2 * (grid.points_mm * normals).sum() / 3
    assert volume == pytest.approx(np.linalg.det(grid.points_mm[grid.triangles]).sum() / 6, rel=0.2)


def test_a_surface_estimate_opens_in_mne_at_its_vertices(cortex, tmp_path):
    grid = subgrid(cortex[0], cortex[0].points_mm[:, 1] > 0)
    values = np.outer(grid.vertices @ [10_000, 1], [1, 2])
    map_space(grid, on_template=True).write_stc(tmp_path / "enet-0.5", values, 0.1, 0.004)
    estimate = mne.read_source_estimate(tmp_path / "enet-0.5-rh.stc")
    assert estimate.times == pytest.approx([0.1, 0.104])
    assert estimate.lh_data[:, 0].tolist() == estimate.lh_vertno.tolist()
    assert (estimate.rh_data[:, 0] - 10_000).tolist() == estimate.rh_vertno.tolist()


@pytest.mark.parametrize(
    ("given", "across"), [({}, 0), ({"loose": 0.25}, 0.5), ({"fixed": False}, 1)]
)
def test_orientations_are_fixed_loose_or_free(given, across):
    head = load_head(HeadSettings(model="cortex", bem_vertices=400, **given), CAP)
    sources = np.random.default_rng(0).standard_normal(head.gain.shape[1])
    currents = head.vectors(sources)
    assert np.tensordot(head.lead_field, currents) == pytest.approx(head.gain @ sources)
    sideways = np.linalg.norm(np.cross(currents, head.normals)) / np.sqrt(2 * len(currents))
    assert sideways == pytest.approx(across, abs=0.02)
