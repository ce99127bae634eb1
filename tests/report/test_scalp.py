import numpy as np
import pytest

from eegbench.heads.dipoles import SCALP_MM, spiral
from eegbench.report import scalp
from eegbench.report.components import Sheet, sheet_pictures
from eegbench.report.scalp import draw_dipoles, draw_maps
from eegbench.report.style import new_figure


@pytest.mark.parametrize(("towards", "on_screen"), [([1, 0, 1], [1, 0]), ([0, 1, 1], [0, 1])])
def test_right_is_right_and_the_nose_is_up_for_map_and_dipole(towards, on_screen):
    cap, towards = spiral(64, -0.2), np.array(towards) / np.sqrt(2)
    ax, cell = new_figure().subplots(), np.array([[0, 0]])
    draw_maps(ax, np.exp(5 * cap @ towards)[None], cap, cell)
    draw_dipoles(ax, 60 * towards[None], towards[None], cap, cell)

    pixels = ax.images[0].get_array().astype(int)
    rows, columns = np.nonzero((pixels[..., 0] > pixels[..., 2]) & (pixels[..., 1] < 80))
    reddest = (np.array([columns.mean(), rows.mean()]) + 0.5) / len(pixels) - 0.5
    place, tip = ax.collections[1].get_segments()[0]
    for point in (reddest, place, tip - place):
        shift = np.diff(ax.transData.transform([[0, 0], point]), axis=0)[0]
        assert shift / np.linalg.norm(shift) == pytest.approx(on_screen, abs=0.1)
    assert np.linalg.norm(reddest - place) < 0.05


def test_dipoles_are_drawn_in_the_head_in_which_they_are_fitted():
    assert scalp.SCALP_MM == SCALP_MM


def test_a_sheet_names_every_component_once_over_its_pages():
    rng, labels = np.random.default_rng(0), np.array(["brain", "eye"] * 20)
    sheet = Sheet(
        np.arange(1.0, 50),
        rng.normal(size=(40, 49)),
        rng.normal(size=(40, 19)),
        spiral(19, 0),
        np.zeros((40, 100)),
        label=labels,
        label_probability=np.full(40, 0.5),
    )
    texts = [
        text.get_text()
        for picture in sheet_pictures("sheet", "Title", sheet)
        for text in picture.draw().axes[0].texts
    ]
    assert [it for it in texts if "%" in it] == [f"{n}  {it} 50%" for n, it in enumerate(labels)]
    unplaced = Sheet(sheet.hertz, sheet.spectra_db[:2], np.empty((2, 0)), np.empty((0, 3)))
    (bare,) = sheet_pictures("sheet", "Title", unplaced)
    assert not bare.draw().axes[0].images
