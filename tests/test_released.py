"""What released versions wrote, and what their manuals showed, still works.

`released/format-1/` holds single files of version 0.1.0, and `released/runs/` its output folders.
`released/0.2.0/` holds that version's, packed. The folders are of simulated data, and lack their
reports and exported maps.
"""

import shutil
import tarfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from click.testing import CliRunner

import eegbench
from eegbench.api.migration import migrated_config
from eegbench.api.planning import plan
from eegbench.cli.main import main
from eegbench.core.tables import read_csv

RELEASED = Path(__file__).with_name("released")
FILES = RELEASED / "format-1"
pytestmark = pytest.mark.usefixtures("lasting_workers")


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr("eegbench.api.reporting.write_report", lambda *_, **__: None)


@pytest.mark.usefixtures("undrawn")
def test_a_stored_simulation_gives_the_stored_scores(tmp_path):
    results = eegbench.invert(
        FILES / "simulation.h5",
        methods=["eloreta", "lasso"],
        rule="gcv",
        model_error=0,
        out=tmp_path,
        jobs=1,
    )
    before, now = read_csv(FILES / "scores-simulated.csv"), results.tables["scores"]
    assert set(before.columns) <= set(now.columns)
    # eLORETA's weights are iterated to 1e-4.
    tolerances = np.where(before["method"] == "eloreta", 1e-4, 1e-6)
    for column in ("error_mm", "blur", "visibility", "dispersion_mm", "lambda"):
        assert np.isclose(now[column], before[column], rtol=tolerances, atol=0).all(), column
    with (
        h5py.File(FILES / "estimates-simulated.h5") as old,
        h5py.File(tmp_path / "estimates.h5") as new,
    ):
        for method in old:
            stored = old[method]["sources"][()]
            tolerance = 1e-4 * np.abs(stored).max() if method == "eloreta" else 1e-7
            np.testing.assert_allclose(new[method]["sources"], stored, atol=tolerance)


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize(
    ("name", "command", "table", "methods"),
    [
        ("simulated", eegbench.invert, "leaderboard", {"eloreta", "lasso"}),
        ("evoked", eegbench.invert, "peaks", {"eloreta"}),
        ("ranking", eegbench.rank_ica, "leaderboard", {"sobi", "pca"}),
    ],
)
def test_a_stored_config_runs(name, command, table, methods, tmp_path, request):
    if name == "evoked":
        request.getfixturevalue("tutorial")
    results = command(FILES / f"config-{name}.yaml", out=tmp_path, jobs=1)
    assert not results.failures
    assert methods <= set(results.tables[table]["method"])


@pytest.mark.parametrize("command", ["invert", "simulate"])
def test_only_a_stored_config_keeps_the_first_versions_one_wrong_head(command, tmp_path):
    stored, typed = FILES / "config-simulated.yaml", tmp_path / "typed.yaml"
    typed.write_text(stored.read_text().partition("\n")[2])
    old, new = (plan(command, [path], {}).config.mismatch for path in (stored, typed))
    assert (old.gain_error, old.heads) == (0, 1)
    assert (new.gain_error, new.heads) == (0.05, 5)


def test_a_stored_config_of_the_last_release_takes_no_new_default(tmp_path):
    def stored(run):
        with tarfile.open(RELEASED / "0.2.0" / f"{run}.tar.xz") as packed:
            packed.extract("./config.yaml", tmp_path, filter="data")
        return tmp_path / "config.yaml"

    assert plan("invert", [stored("invert")], {}).resolved["methods"][1]["refit"] is False
    ranking = stored("rank-ica")
    assert plan("rank-ica", [ranking], {}).config.session is None
    ranking.write_text(ranking.read_text().replace("recordings: []", "recordings: [study]"))
    assert migrated_config(ranking)["session"] == "file"


@pytest.mark.parametrize(
    ("run", "mentions"),
    [("simulate", "3"), ("invert", "sloreta"), ("evoked", "eloreta"), ("rank-ica", "fastica")],
)
def test_a_stored_folder_is_drawn_again_and_left_as_it_was(run, mentions, tmp_path):
    check_redrawn(Path(shutil.copytree(RELEASED / "runs" / run, tmp_path / run)), mentions)


@pytest.mark.parametrize(
    ("run", "mentions"),
    [
        ("simulate", "3"),
        ("invert", "enet-auto"),
        ("evoked", "eloreta"),
        ("group", "6 people"),
        ("known", "dipole-scan"),
        ("rank-ica", "fastica"),
    ],
)
def test_a_folder_of_the_last_release_is_drawn_again(run, mentions, tmp_path):
    with tarfile.open(RELEASED / "0.2.0" / f"{run}.tar.xz") as packed:
        packed.extractall(tmp_path, filter="data")
    check_redrawn(tmp_path, mentions)


def check_redrawn(folder, mentions):
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    result = CliRunner().invoke(main, ["report", str(folder)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert mentions in result.output
    assert mentions in (folder / "report.html").read_text("utf-8")
    assert list(folder.glob("figures/*.png")) or list(folder.glob("tables/*.csv"))
    assert {path: path.read_bytes() for path in before} == before
