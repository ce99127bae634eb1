"""The manual's examples and the shipped configs work as they are printed."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from eegbench.api.planning import plan
from eegbench.cli.experiment import settings_from
from eegbench.cli.main import main
from eegbench.core.tables import read_csv
from tests import settings_page

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Loading a plug-in changes the registries, so this page's examples run in processes of their own.
EXTENDING = ROOT / "docs/extending.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def command_lines(text):
    lines = text.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("eegbench ")]


def validate(arguments):
    name, *rest = arguments
    flags = main.commands[name].make_context(name, rest).params
    if name not in ("simulate", "invert", "rank-ica"):
        return None
    inputs = [path for path in flags.pop("inputs") if path.suffix != ".yaml" or path.exists()]
    return plan(name, inputs, settings_from(**flags))


@pytest.fixture(autouse=True)
def beside_the_configs(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [p for p in PAGES if p != EXTENDING], ids=lambda page: page.name)
def test_examples_are_valid(page):
    for block in blocks(page, "sh"):
        for arguments in command_lines(block):
            validate(arguments)
    for block in blocks(page, "yaml"):
        Path("example.yaml").write_text(block, "utf-8")
        command = re.match(r"# eegbench ([\w-]+)", block)[1]
        assert validate([command, "example.yaml"]).experiment.command == command
    if code := "\n".join(blocks(page, "python")):
        subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("config", sorted((ROOT / "configs").iterdir()), ids=lambda path: path.name)
def test_a_shipped_config_resolves_to_one_that_means_the_same(config):
    command = "rank-ica" if config.name.startswith("ica") else "invert"
    resolved = plan(command, [config], {}).resolved
    assert plan(command, [], resolved).resolved == resolved


def follow(page):
    """Save the page's files and run its commands and scripts, as a reader would."""
    scripts = []
    for block in blocks(page, "python"):
        if file := re.match(r"# (\w+\.py)", block):
            Path(file[1]).write_text(block, "utf-8")
        else:
            scripts.append(block)
    Path("study.yaml").write_text(*blocks(page, "yaml"))
    for arguments in [*command_lines("".join(blocks(page, "sh"))), ["rank-ica", "study.yaml"]]:
        subprocess.run([sys.executable, "-m", "eegbench", *arguments], check=True)
    subprocess.run([sys.executable, "-c", "\n".join(scripts)], check=True)

    for table, method in [
        ("invert/scores", "my-ridge"),
        ("ridge/scores", "my-ridge"),
        ("study/leaderboard", "slow-4"),
    ]:
        assert set(rows_of(table, method)["status"]) == {"ok"}


def rows_of(table, method):
    return read_csv(Path(f"results/{table}.csv")).set_index("method").loc[[method]]


@pytest.mark.parametrize("language", ["python", "sh", "yaml"])
def test_the_released_examples_of_extending_are_among_those_that_run(language):
    released = blocks(ROOT / "tests/released/0.2.0/extending.md", language)
    assert released
    assert set(released) <= set(blocks(EXTENDING, language))


def test_a_researcher_can_follow_the_page_on_extending():
    follow(EXTENDING)

    # A point at random errs by about 80 mm.
    dipole = rows_of("time/scores", "main-dipole")
    assert dipole["error_mm"].mean() < 20
    assert dipole["course_correlation"].min() > 0.9
    assert rows_of("mne/scores", "mne-python")["error_mm"].mean() < 60
    learned = rows_of("rings/scores", "regression")
    assert set(learned["status"]) == {"ok"}
    assert learned["centre_gap_mm"].between(0, 80).all()
    assert rows_of("study/leaderboard", "slow-4")["kurtosis"].notna().all()


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted(ROOT.glob("results/README.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(`+).*?\1", "", page.read_text("utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            text = target.read_text("utf-8")
            headings = re.findall(r"^#+ (.*)", text.lower(), re.M)
            anchors = {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}
            assert anchor in anchors or f'id="{anchor}"' in text, anchor


def test_the_pages_that_the_code_names_exist():
    sources = [*ROOT.glob("eegbench/**/*.py"), *ROOT.glob("configs/*")]
    text = "".join(source.read_text("utf-8") for source in sources)
    named = set(re.findall(r"docs/[\w/-]+\.md", text))
    assert named
    assert not [page for page in named if not (ROOT / page).is_file()]


def test_the_page_of_settings_is_what_the_code_gives():
    assert settings_page.PAGE.read_text("utf-8") == settings_page.page(), "Run `make docs`."
