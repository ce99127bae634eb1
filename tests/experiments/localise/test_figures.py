import numpy as np
import pandas as pd
import pytest

from eegbench.comparison.criteria import Criterion
from eegbench.experiments.localise.figures import ranking_figure
from eegbench.experiments.localise.simulation import Simulation
from eegbench.experiments.localise.simulation_page import maps_drawing
from eegbench.heads.grid import grid_of


def test_means_that_are_nearly_equal_lie_clear_of_the_axis_end():
    means = {"distance": [1.415, 1.416], "distance_low": 1.41, "distance_high": 1.42}
    board = pd.DataFrame({"method": ["a", "b"], **means})
    (axes,) = ranking_figure(board, [Criterion("distance", "Distance", "low")], 80).axes
    low, high = axes.get_xlim()
    assert low == 0
    assert high > 1.03 * 1.42


@pytest.mark.parametrize("extent_mm", [(900, 900, 900), (2, 2, 2), (100, 100, 0), (100, 0, 0)])
def test_maps_are_drawn_on_any_grid_that_a_file_may_have(extent_mm):
    rng = np.random.default_rng(0)
    points, currents = extent_mm * rng.uniform(size=(30, 3)), rng.normal(size=(30, 3))
    simulation = Simulation(grid_of(points), *[None] * 6, on_template=False)
    figure = maps_drawing(simulation, {"some": currents, "none": 0 * currents}, points[:1])()
    assert [text.get_text() for text in figure.texts if text.get_text()] == ["some", "none"]
    figure.draw_without_rendering()
