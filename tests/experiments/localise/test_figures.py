import pandas as pd

from eegbench.comparison.criteria import Criterion
from eegbench.experiments.localise.figures import ranking_figure


def test_means_that_are_nearly_equal_lie_clear_of_the_axis_end():
    means = {"distance": [1.415, 1.416], "distance_low": 1.41, "distance_high": 1.42}
    board = pd.DataFrame({"method": ["a", "b"], **means})
    (axes,) = ranking_figure(board, [Criterion("distance", "Distance", "low")], 80).axes
    low, high = axes.get_xlim()
    assert low == 0
    assert high > 1.03 * 1.42
