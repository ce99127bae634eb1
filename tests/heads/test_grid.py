import numpy as np
import pytest
from scipy.sparse import coo_array, csgraph

from eegbench.core.errors import InputError
from eegbench.heads.grid import CENTRE_MM, depth_gauge, displaced, subgrid
from eegbench.heads.templates import grey_matter_grid


@pytest.fixture(scope="module")
def grid():
    return grey_matter_grid()


def test_default_grid_is_one_connected_lattice_inside_the_brain(grid):
    assert (len(grid.points_mm), len(grid.neighbours)) == (3862, 8799)
    assert not (grid.points_mm % 7).any()
    assert np.linalg.norm(grid.points_mm - CENTRE_MM, axis=1).max() < 93
    links = coo_array((np.ones(8799), grid.neighbours.T), shape=(3862, 3862))
    assert csgraph.connected_components(links, directed=False)[0] == 1


def test_another_spacing_fills_the_same_volume(grid):
    finer = grey_matter_grid(5.0)
    volumes = [len(each.points_mm) * each.cell_mm3 for each in (grid, finer)]
    assert volumes[1] == pytest.approx(volumes[0], rel=1e-3)


def test_more_points_than_the_grey_matter_holds_are_refused():
    with pytest.raises(InputError, match="fewer points"):
        grey_matter_grid(7.0, 20_000)


def test_subgrid_keeps_exactly_the_pairs_among_its_points(grid):
    left = subgrid(grid, grid.points_mm[:, 0] < -30)
    apart = np.linalg.norm(left.points_mm[:, None] - left.points_mm, axis=2)
    assert np.array_equal(left.neighbours, np.argwhere(np.triu(apart == 7)))


def test_displaced_points_stay_in_their_cells_and_within_bounds(grid):
    moved = displaced(grid, lambda points: points[:, 0] < 71, np.random.default_rng(0))
    steps = np.abs(moved.points_mm - grid.points_mm)
    assert 0 < steps.min() <= steps.max() <= 3.5
    assert moved.points_mm[:, 0].max() < 71


def test_depth_is_measured_from_the_top_and_sides_but_not_from_below():
    cube = 100.0 * np.indices((2, 2, 2)).reshape(3, -1).T
    inside = np.array([[50, 50, 90], [5, 50, 50], [50, 50, 1], [50, 50, 120]])
    assert depth_gauge(cube)(inside) == pytest.approx([10, 5, 50, 0], abs=0.02)
