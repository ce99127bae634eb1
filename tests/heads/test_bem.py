import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from eegbench.heads.bem import bem_lead_field, sphere_mesh, template_layers, within_skull
from eegbench.heads.grid import CENTRE_MM
from eegbench.heads.sphere import Spheres, sphere_lead_field

SPHERES = Spheres((85.0, 92.0, 100.0), (0.33, 0.0165, 0.33))


def test_bem_of_spheres_matches_the_exact_series():
    vertices, triangles = sphere_mesh(320)
    layers = [(radius * vertices, triangles) for radius in SPHERES.radii_mm]
    electrodes = sphere_mesh(40)[0][:24]
    points = np.random.default_rng(0).uniform(-35, 35, (12, 3))

    found = bem_lead_field(layers, SPHERES.conductivities, 100 * electrodes, points)
    exact = sphere_lead_field(SPHERES, electrodes, points)

    found, exact = found - found.mean(axis=0), exact - exact.mean(axis=0)
    assert np.linalg.norm(found - exact) < 0.1 * np.linalg.norm(exact)


def test_the_field_of_a_misshapen_head_is_mnes(tmp_path):
    vertices, triangles = sphere_mesh(150)
    vertices = vertices * (0.8, 1.0, 0.9) * (1 + 0.1 * vertices[:, :1] * vertices[:, 2:])
    layers = np.multiply.outer(SPHERES.radii_mm, vertices)
    # Within triangles, where the two ways to project an electrode agree.
    electrodes = np.einsum("k,ekd->ed", [0.2, 0.3, 0.5], layers[-1][triangles[::20]])
    points, sigmas = np.random.default_rng(0).uniform(-30, 30, (12, 3)), (0.33, 0.01, 0.4)
    arrays = {"layers": layers, "triangles": triangles, "electrodes": electrodes, "points": points}
    np.savez(path := tmp_path / "head.npz", sigmas=sigmas, **arrays)
    subprocess.run([sys.executable, Path(__file__).with_name("mne_bem.py"), path], check=True)

    found = bem_lead_field([(layer, triangles) for layer in layers], sigmas, electrodes, points)
    with np.load(path) as theirs:
        assert np.linalg.norm(found - theirs["field"]) < 1e-4 * np.linalg.norm(found)


def test_template_layers_are_nested_with_a_skull_of_at_most_6_mm():
    brain = np.linalg.norm(template_layers(300)[0][0] - CENTRE_MM, axis=1)
    skull, scalp = (np.linalg.norm(v - CENTRE_MM, axis=1) for v, _ in template_layers(600)[1:])
    assert (skull - brain).min() > 2
    assert (skull - brain).max() == pytest.approx(6)
    assert (scalp - skull).min() > 2


def test_sources_keep_clear_of_the_skull():
    surface = template_layers(300)[0][0] - CENTRE_MM
    assert not within_skull(CENTRE_MM + 0.99 * surface).any()
    assert within_skull(CENTRE_MM + 0.8 * surface).all()
