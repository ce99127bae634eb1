"""No file that a run writes holds a full path, but for `config.yaml`."""

import hashlib
import json
import re
import sys
import zlib
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest

import eegbench
from eegbench.core.privacy import without_folders
from tests.recordings.lab import NAMES, as_raw, eeg, save

TELLTALE = "Telltale"
PLUGIN = '''
from pathlib import Path
from eegbench import decomposition, inverse_method

def fail(weights):
    print("Reading", weights)
    weights.with_name("absent.npy").read_bytes()

@inverse_method("leaky")
def solver(problem, rng, *, weights: Path):
    """Fails."""
    fail(weights)

@decomposition("leaky")
def unmixer(recording, rng, *, weights: Path = Path(__file__)):
    """Fails."""
    raise ValueError(f"{weights} is not in {weights.parent}/models")
'''


def unpacked(content):
    """The bytes, and every zlib or gzip stream in them, as in PDF, MAT, HDF5 and NIfTI files."""
    yield content
    for start in re.finditer(rb"\x78[\x01\x5e\x9c\xda]|\x1f\x8b\x08", content):
        with suppress(zlib.error):
            yield zlib.decompressobj(47).decompress(memoryview(content)[start.start() :])


def leaks(folder):
    words = [TELLTALE, sys.prefix, str(Path(eegbench.__file__).parent), str(folder.parents[1])]
    codes = [word.encode(code) for word in words for code in ("utf-8", "utf-16-le", "utf-32-le")]
    return {
        str(file.relative_to(folder))
        for file in folder.rglob("*")
        if file.is_file()
        and any(code in part for part in unpacked(file.read_bytes()) for code in codes)
    }


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / f"Dr {TELLTALE} Doe"
    events = [(second, 0, "tone") for second in range(1, 29)]
    for seed, name in enumerate(["one", "two"]):
        save(home / name / "a_raw.fif", eeg(seed=seed), notes=events)
    (home / "leaky.py").write_text(PLUGIN)
    monkeypatch.chdir(home)
    return home


def inverse_settings(home):
    methods = ["sloreta", {"name": "leaky", "weights": home / "leaky.py"}]
    return {"methods": methods, "plugins": [home / "leaky.py"], "jobs": 1, "out": home / "out"}


def test_a_group(home):
    given = [home / "one", home / "two", home / "empty_raw.fif"]
    given[-1].touch()
    eegbench.invert(*given, latency=0.1, head={"spacing_mm": 20}, **inverse_settings(home))
    assert (home / "out" / "grid-src.fif").is_file()
    assert leaks(home / "out") <= {"config.yaml"}
    stored = json.loads((home / "out" / "provenance.json").read_text())
    first, second = (hashlib.sha256((it / "a_raw.fif").read_bytes()) for it in given[:2])
    assert stored["inputs"]["a_raw.fif"] == first.hexdigest()
    assert stored["inputs"]["a_raw.fif (2)"] == second.hexdigest()
    assert any('File "leaky.py", line 7' in it["log"] for it in stored["failures"])


def test_known_sources(home):
    (home / "known.csv").write_text(
        f"recording,time,x_mm,y_mm,z_mm\n{home}/one/a_raw.fif,0.1,40,0,40"
    )
    settings = inverse_settings(home) | {"head": {"spacing_mm": 20}}
    eegbench.invert(known_sources=home / "known.csv", **settings)
    assert leaks(home / "out") == {"config.yaml"}


def test_simulations(home):
    made = eegbench.simulate(head={"spacing_mm": 20}, out=home / "made", jobs=1).folder
    assert leaks(made) <= {"config.yaml"}
    with h5py.File(made / "simulation.h5") as file:
        np.save(home / "mine.npy", file["sources"][:])
    eegbench.invert(
        made / "simulation.h5", estimates={"mine": home / "mine.npy"}, **inverse_settings(home)
    )
    assert leaks(home / "out") == {"config.yaml"}


def test_a_cleaning(home):
    raw = as_raw(eeg()).set_montage("colin27_1020")
    raw.info["description"] = f"Converted from {home}/a.edf"
    raw.save(home / "b_raw.fif", verbose="error")
    places = raw.get_montage().get_positions()["ch_pos"]
    (home / "cap.sfp").write_text(
        "".join(f"{it} {x} {y} {z}\n" for it, (x, y, z) in places.items())
    )
    np.savetxt(home / "mine.csv", np.eye(len(NAMES)), delimiter=",")
    eegbench.rank_ica(
        home / "b_raw.fif",
        methods=["pca", "leaky"],
        plugins=[home / "leaky.py"],
        unmixing={"mine": home / "mine.csv"},
        montage=str(home / "cap.sfp"),
        remove=["eye"],
        rounds=0,
        jobs=1,
        out=home / "out",
    )
    assert list((home / "out" / "export").glob("*.set"))
    eegbench.redraw(home / "out")
    assert leaks(home / "out") == {"config.yaml"}


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ('File "/gone/jane/x.py", line 3, in /gone/y', 'File "x.py", line 3, in y'),
        (r"No 'C:\\Users\\jane\\a.set' or \\server\lab\b.set", "No 'a.set' or b.set"),
        *((it, it) for it in ("µV/mm / 2 and/or Stimulus/S  1", "https://doi.org/10.1/a", "1 /s")),
    ],
)
def test_only_folders_are_cut(text, left):
    assert without_folders(text) == left
