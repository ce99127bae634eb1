import numpy as np
import pytest

from eegbench.heads.atlas import distance_to_region_mm, in_words, region_names, supported_name
from eegbench.heads.templates import grey_matter_grid, template_cortex

# Textbook MNI coordinates: the hand's motor area, V1, the fusiform face area, Heschl's gyrus.
LANDMARKS = {
    "precentral-lh": (-38, -18, 62),
    "pericalcarine-rh": (12, -82, 6),
    "fusiform-rh": (40, -52, -19),
    "transversetemporal-lh": (-44, -22, 9),
    "thalamusproper-rh": (12, -18, 8),
    "brainstem": (0, -28, -32),
    "cerebellum": (28, -65, -38),
}


def test_landmarks_get_their_names():
    assert region_names(np.array([*LANDMARKS.values()], float)).tolist() == [*LANDMARKS]


def test_a_point_of_the_cortex_gets_a_cortical_name():
    assert region_names(np.array([[36.0, -55, -28]]), cortex=True) == ["fusiform-rh"]


def test_no_point_gets_a_name_of_the_other_side():
    grid = template_cortex()[0]
    on_the_right = np.char.endswith(region_names(grid.points_mm, cortex=True), "-rh")
    assert (on_the_right == grid.vertices[:, 0]).all()
    points = np.random.default_rng(0).uniform([-4, -90, -20], [4, 60, 70], (500, 3))
    names = region_names(points)
    assert not np.char.endswith(names[points[:, 0] < 0], "-rh").any()
    assert not np.char.endswith(names[points[:, 0] > 0], "-lh").any()


@pytest.mark.parametrize(
    ("radius", "words"),
    [(8, "right fusiform"), (30, "right temporal lobe"), (60, "right hemisphere"), (150, "")],
)
def test_a_wider_radius_supports_a_broader_name(radius, words):
    points = grey_matter_grid().points_mm
    position = np.array([38.0, -35, -20])
    assert in_words(supported_name(points, region_names(points), position, radius)) == words


def test_the_distance_to_a_region_is_to_its_nearer_side():
    near, mirrored, far = distance_to_region_mm(
        np.array([[40.0, -52, -19], [-40, -52, -19], [0, 0, 60]]), "fusiform"
    )
    assert max(near, mirrored) < 2
    assert far == pytest.approx(85, abs=10)


def test_names_in_words():
    assert in_words("rostralmiddlefrontal-lh") == "left rostral middle frontal"
    assert in_words("lateralorbitofrontal-rh") == "right lateral orbitofrontal"
    assert in_words("cerebellum") == "cerebellum"
