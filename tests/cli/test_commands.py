import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from eegbench.cli.experiment import settings_from
from eegbench.cli.main import main
from eegbench.core.tables import read_csv


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def eegbench(line, **environment):
    return CliRunner().invoke(
        main, line.split(), env=environment, prog_name="eegbench", catch_exceptions=False
    )


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_help_loads_no_numerical_library():
    script = "import sys, eegbench.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "click" in loaded
    assert not {"numpy", "pydantic", "rich", "yaml"} & set(loaded)


def test_a_run_repeats_from_its_config_and_bad_input_leaves_it_untouched(tmp_path):
    first = eegbench("invert --method MN --set snr=20dB --seed 3 -j 1")
    assert first.exit_code == 0
    assert first.stdout.splitlines()[2].split()[0] == "mn"
    assert "simulated" in first.stderr
    folder = tmp_path / "results/invert"

    again = eegbench("invert results/invert/config.yaml -o again")
    assert again.stdout == first.stdout
    assert (tmp_path / "again/config.yaml").read_text() == (folder / "config.yaml").read_text()
    assert read_csv(tmp_path / "again/scores.csv").equals(read_csv(folder / "scores.csv"))
    provenance = json.loads((tmp_path / "again/provenance.json").read_text())
    assert (provenance["seed"], provenance["cells"]["computed"]) == (3, 0)

    before = files_in(folder)
    for line in ("invert gone.h5", "invert --method nm", "invert gone.set --latency 0.1"):
        assert eegbench(line).exit_code == 2
    assert files_in(folder) == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("invert gone.yaml", "gone.yaml cannot be read"),
        ("rank-ica gone.edf", "gone.edf"),
        ("invert --method ennet", "Did you mean 'enet'"),
        ("rank-ica --method infomx", "Did you mean 'infomax'"),
        ("methods jaed", "Did you mean 'jade'"),
        ("invert --set snrr=3", "Did you mean 'snr'"),
        ("invert --set snr", "--set needs KEY=VALUE"),
        ("invert --jobs 0", "jobs: Should be greater than or equal to 1"),
        ("invert --method enet --set methods.enet.share=2", "methods.enet.share"),
        ("invert --set methods.mn.lam=1 --method enet", "no entry 'mn'"),
        ("invert --event square", "a key of `eegbench invert` on a recording"),
        ("invert --set repeats=2", "a key of `eegbench rank-ica`"),
        ("invert --set paper=delorme2007", "not a study of `eegbench invert`"),
        ("invert --method mn --set methods.mn.rule=gcv --rule l-curve", "would change nothing"),
        ("invert --method mn enet", "Write --method enet"),
        ("rank-ica mine.py", "write --plugin mine.py"),
        ("invert --out=", "out: The path is empty"),
        ("invert a.h5 b.set", "a simulation alone"),
        ("invert --plugin gone.py", "gone.py does not exist"),
        ("rank-ica --unmixing W.csv", "LABEL=FILE"),
        ("reproduce", "in a clone of eegbench"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(line, message, tmp_path):
    result = eegbench(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_a_methods_parameters_are_read_from_its_signature():
    assert "[inferred]" in eegbench("methods").stdout
    shown = [" ".join(line.split()) for line in eegbench("methods ENET").stdout.splitlines()]
    assert "share 0.5 number > 0 and < 1" in shown
    assert any(line.startswith("Cite: Zou") for line in shown)
    assert any(line.startswith("Cite: Vega-Hernández") for line in shown)


def test_a_phrase_after_set_is_kept_whole():
    typed = ("title=run #2: a test", "snr=20 dB", "sweep.snr=[3, 10]")
    assert [*settings_from(typed).values()] == ["run #2: a test", "20 dB", [3, 10]]


def test_a_terminal_that_is_not_utf8_gets_what_it_can_show():
    shown = CliRunner(charset="cp1251").invoke(main, ["methods", "enet"], catch_exceptions=False)
    assert "Vega-Hern?ndez" in shown.stdout


def test_the_shell_completes_the_commands_own_methods():
    words = {"COMP_WORDS": "eegbench rank-ica --method s", "COMP_CWORD": "3"}
    offered = eegbench("", _EEGBENCH_COMPLETE="bash_complete", **words).stdout.split()
    assert "plain,sobi" in offered
    assert "plain,scad" not in offered


def test_cache_info_and_clear(tmp_path):
    own = {"EEGBENCH_CACHE": str(tmp_path / "cache")}
    assert eegbench("simulate", **own).exit_code == 0
    assert ": 0 results" not in eegbench("cache info", **own).stdout
    assert eegbench("cache clear", **own).exit_code == 0
    assert ": 0 results" in eegbench("cache info", **own).stdout
    assert (tmp_path / "results/simulate/simulation.h5").is_file()
