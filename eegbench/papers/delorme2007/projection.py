"""Figure 2: the methods as points, placed by their Amari distances."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from eegbench.core.records import Recording
from eegbench.experiments.rank_ica.figures import labelled_points
from eegbench.experiments.rank_ica.stored import Ranking
from eegbench.ica.methods.infomax import infomax
from eegbench.papers.delorme2007.families import CONTROLS, INSTANTANEOUS, TIME_DELAY
from eegbench.report import style
from eegbench.report.page import Picture

COLOUR_KEY = " Blue: instantaneous ICA. Red: time-delay methods. Grey: controls. Black: any other."
_FAMILY_COLOURS = {
    **dict.fromkeys(INSTANTANEOUS, style.BLUE),
    **dict.fromkeys(TIME_DELAY, style.RED),
    **dict.fromkeys(CONTROLS, style.GREY),
}
_FEWEST_METHODS = 6


def family_colours(ranking: Ranking) -> dict[str, str]:
    return ranking.board["algorithm"].map(_FAMILY_COLOURS).fillna(style.BLACK).to_dict()


def projected(distances: pd.DataFrame) -> pd.DataFrame:
    """Each method's row of distances on three principal axes, rotated by Infomax.

    The rotated axes have unit variance, and are in order of the variance that they explain.
    """
    centred = (distances - distances.mean()).to_numpy()
    left, singular, _ = np.linalg.svd(centred)
    principal = (left[:, :3] * singular[:3]).T
    unmixing = infomax(Recording(principal), np.random.default_rng(0)).matrix
    axes = unmixing @ principal
    explained = axes.var(axis=1) * (np.linalg.inv(unmixing) ** 2).sum(axis=0)
    axes = (axes * np.sign((axes**3).sum(axis=1, keepdims=True)))[np.argsort(-explained)]
    return pd.DataFrame(axes.T / axes.std(axis=1), index=distances.index)


def projection(ranking: Ranking, distances: pd.DataFrame, name: str, caption: str) -> list[Picture]:
    if len(distances) < _FEWEST_METHODS or np.linalg.matrix_rank(distances, rtol=1e-6) < 4:
        return []

    colours = [family_colours(ranking)[label] for label in distances.index]
    draw = partial(_planes, distances.rename(index=ranking.shown), colours, ranking.title)
    return [Picture(name, draw, ranking.caption(caption + COLOUR_KEY))]


def _planes(distances: pd.DataFrame, colours: list[str], title: str) -> Figure:
    points = projected(distances)
    figure = style.new_figure(height=3.9, layout=False)
    for left, other in ((0.08, 1), (0.58, 2)):
        ax = figure.add_axes((left, 0.11, 0.41, 0.83))
        labelled_points(ax, points[[0, other]], colours)
        ax.set(xlabel="Axis 1", ylabel=f"Axis {other + 1}")
    figure.suptitle(title, fontsize=9)
    return figure
