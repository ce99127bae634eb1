"""Names, alignment, montages and electrode files."""

from pathlib import Path

import mne
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from eegbench.core.errors import InputError
from eegbench.electrodes.alignment import align
from eegbench.electrodes.caps import (
    Layout,
    builtin_layout,
    template_cap,
    template_positions,
    unit_vectors,
)
from eegbench.electrodes.files import read_layout
from eegbench.electrodes.montages import load_cap
from eegbench.electrodes.names import channel_role, parse_labels

IDEAL = builtin_layout("biosemi32")
NAMES, POSITIONS = IDEAL.names, IDEAL.positions
ANONYMOUS = tuple(f"K{number}" for number in range(32))
NUMBERED = Layout(builtin_layout("biosemi128").names, builtin_layout("biosemi128").positions)
MNE_MONTAGES = Path(mne.channels.__file__).parent / "data" / "montages"


def degrees(first, second):
    cosines = (unit_vectors(first) * unit_vectors(second)).sum(axis=1)
    return np.degrees(np.arccos(cosines.clip(-1, 1)))


def moved(layout, seed, mirror):
    turn = Rotation.random(rng=seed).as_matrix() * [-1 if mirror else 1, 1, 1]
    scale = 10.0 ** (seed % 4 - 3)
    marks = {key: scale * (xyz @ turn + 30) for key, xyz in layout.landmarks.items()}
    return Layout(layout.names, scale * (layout.positions @ turn + 30), marks)


def test_the_template_is_mnes_before_any_transform():
    given = mne.channels.make_standard_montage("colin27_1020").get_positions()["ch_pos"]
    cap = template_cap(["FPZ", "cz", "O9"])
    np.testing.assert_allclose(cap.positions_mm, [1e3 * given[n] for n in ("Fpz", "Cz", "O9")])
    assert degrees(template_cap(NAMES).directions, POSITIONS).mean() < 4
    with pytest.raises(InputError, match="Did you mean"):
        template_cap(["Czz"])


def test_roles_by_name():
    assert {channel_role(name) for name in [*template_positions(), "E12", "EEG 001"]} == {"eeg"}
    eyes = ["EOG1", "vEOG", "EEG ROC-REF", "LO1", "IO2", "LEYE", "Left eye", "HEO", "EOG E1-M2"]
    assert {channel_role(name) for name in eyes} == {"eye"}
    others = ["EEG EKG1-REF", "EMG chin", "STI 014", "EXG3", "GSR1", "Photic", "DC01", "x_dir"]
    assert {channel_role(name) for name in others} == {"other"}


def test_a_name_is_standard_only_among_its_like():
    assert [it.standard for it in parse_labels(["A1", "C3", "Cz"])] == [True] * 3
    assert not any(it.standard for it in parse_labels(builtin_layout("biosemi256").names))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("layout", "mirror"),
    [
        *((it, mirror) for it in (Layout(NAMES, POSITIONS), NUMBERED) for mirror in (False, True)),
        (Layout(ANONYMOUS, POSITIONS, IDEAL.landmarks), False),
    ],
)
def test_a_cap_does_not_depend_on_frame_or_unit(layout, seed, mirror):
    expected, none = align(layout, "")
    cap, (note,) = align(moved(layout, seed, mirror), "")
    assert not none
    assert ("mirrored" if mirror else "rotated") in note.text
    assert degrees(cap.directions, layout.positions).max() < 0.5
    np.testing.assert_allclose(cap.positions_mm, expected.positions_mm, atol=1e-6)


@pytest.mark.parametrize("montage", ["biosemi64", "easycap-M1", "spherical_1010", "fsaverage_1010"])
def test_named_electrodes_land_near_their_template_sites(montage):
    cap, notes = load_cap(montage)
    errors = np.linalg.norm(cap.positions_mm - template_cap(cap.names).positions_mm, axis=1)
    assert errors.mean() < 6
    assert not notes


def test_landmarks_alone_place_a_digitised_cap():
    """In MNE's head frame, whose origin lies 4 cm below the centre of the head."""
    info = mne.create_info(list(NAMES), 100, "eeg").set_montage("colin27_1020")
    given = info.get_montage().get_positions()
    marks = {key: given[key] for key in ("nasion", "lpa", "rpa")}
    cap, notes = align(Layout(ANONYMOUS, np.array(list(given["ch_pos"].values())), marks), "")
    assert not notes
    assert np.linalg.norm(cap.positions_mm - template_cap(NAMES).positions_mm, axis=1).max() < 5


def test_a_cap_with_nothing_to_go_by():
    _, (note,) = align(Layout(ANONYMOUS, POSITIONS), "")
    assert note.level == "warning"
    dense = builtin_layout("biosemi128")
    for axes in ([1, 0, 2], [0, 2, 1]):
        with pytest.raises(InputError, match="orientation"):
            align(Layout(tuple(f"K{name}" for name in dense.names), dense.positions[:, axes]), "")


REAL = builtin_layout("colin27_1020")
NASION, LPA, RPA = (REAL.landmarks[key] for key in ("nasion", "lpa", "rpa"))


def digitised(*marks):
    marks = dict(zip(("nasion", "lpa", "rpa"), marks, strict=True))
    return Layout(ANONYMOUS, template_cap(NAMES).positions_mm, marks)


def test_swapped_ears_do_not_mirror_a_cap():
    right, _ = align(digitised(NASION, LPA, RPA), "")
    for layout in (digitised(NASION, RPA, LPA), moved(digitised(NASION, RPA, LPA), 1, False)):
        cap, notes = align(layout, "")
        assert notes[0].level == "warning"
        assert "Left and right are in doubt: either LPA and RPA" in notes[0].text
        np.testing.assert_allclose(cap.positions_mm, right.positions_mm, atol=1e-6)


@pytest.mark.parametrize(
    "marks",
    [
        (LPA, NASION, RPA),
        (LPA, RPA, NASION),
        (0 * NASION, LPA, RPA),
        (NASION, LPA, LPA),
        (NASION, 0.1 * LPA, RPA),
        (template_positions()["Cz"], LPA, RPA),
    ],
)
def test_misplaced_landmarks_are_not_used(marks):
    cap, notes = align(digitised(*marks), "")
    assert "were not used" in notes[0].text
    assert degrees(cap.directions, POSITIONS).max() < 15


@pytest.mark.parametrize("rings", [{27: 4, 72: 6, 108: 8, 140: 12}, {30: 6, 80: 20, 125: 60}])
def test_a_cap_may_have_most_electrodes_below_the_ears(rings):
    down, around = np.radians(
        [(at, 360 * (i + 0.5) / n) for at, n in rings.items() for i in range(n)]
    ).T
    points = np.column_stack(
        [np.sin(down) * np.sin(around), np.sin(down) * np.cos(around), np.cos(down)]
    )
    names = tuple(f"K{number}" for number in range(len(points)))
    for marks, n_notes in (({}, 1), ({k: it / 95 for k, it in IDEAL.landmarks.items()}, 0)):
        cap, notes = align(Layout(names, points, marks), "")
        assert len(notes) == n_notes
        np.testing.assert_allclose(cap.directions, points, atol=1e-6)


@pytest.mark.parametrize("towards", [(0, -1, 0.3), (0, 1, 0.5), (1, 0, 0.5), (0, 0, 1)])
def test_landmarks_turn_a_part_of_a_cap(towards):
    part = NUMBERED.positions[degrees(NUMBERED.positions, np.array([towards])) < 60]
    names = tuple(f"K{number}" for number in range(len(part)))
    cap, (note,) = align(moved(Layout(names, part, IDEAL.landmarks), 2, False), "")
    assert "rotated" in note.text
    assert degrees(cap.directions, part).max() < 0.5


def test_real_digitisations(samples):
    low, _ = load_cap(samples / "formats" / "dipfit" / "TemplateRed254.loc")
    assert len(low.names) == 248
    cap, notes = load_cap(
        samples / "formats" / "mne-testing-data" / "captrak_coords.bvct", NAMES[:1]
    )
    assert not notes
    assert degrees(cap.directions, POSITIONS[:1]) < 10


@pytest.mark.parametrize("suffix", [".bvct", ".xml"])
def test_digitisers_xml(tmp_path, suffix):
    ears = (
        ("LPA", "RPA")
        if suffix == ".bvct"
        else (f"{it} periauricular point" for it in ("Left", "Right"))
    )
    names = [*(f"EEG {number:03d}" for number in range(1, 33)), "Nasion", *ears]
    layout = moved(digitised(NASION, LPA, RPA), 3, False)
    tag = "CapTrakElectrode" if suffix == ".bvct" else "sensor"
    rows = "".join(
        f"<{tag}><Name>{name}</Name><number>{i + 1}</number><type>{2 * (i >= 32)}</type>"
        f"<X>{x}</X><Y>{y}</Y><Z>{z}</Z></{tag}>"
        for i, (name, (x, y, z)) in enumerate(
            zip(names, [*layout.positions, *layout.landmarks.values()], strict=True)
        )
    )
    (tmp_path / f"a{suffix}").write_text(f'<file xmlns="urn:cap"><list>{rows}</list></file>')
    cap, _ = load_cap(tmp_path / f"a{suffix}")
    assert cap.names == tuple(names[:32])
    np.testing.assert_allclose(cap.positions_mm, align(layout, "")[0].positions_mm, atol=1e-6)


def test_single_wrong_positions_are_dropped_and_many_refused():
    positions = POSITIONS.copy()
    left, right = NAMES.index("F3"), NAMES.index("F4")
    positions[[left, right]] = positions[[right, left]]
    positions[NAMES.index("Pz"), 1] *= 10
    cap, notes = align(Layout(NAMES, positions), "")
    assert set(NAMES) - set(cap.names) == {"F3", "F4", "Pz"}
    assert len(notes) == 2
    with pytest.raises(InputError, match="contradict"):
        align(Layout(NAMES, np.random.default_rng(0).permutation(POSITIONS)), "")


def test_montage_names_and_channels():
    cap, _ = load_cap("Standard 1020", ["t3", "CZ"])
    assert cap.names == ("t3", "CZ")
    np.testing.assert_allclose(cap.positions_mm, template_cap(["T7", "Cz"]).positions_mm)
    whole, _ = load_cap("10-20")
    assert len(np.unique(whole.positions_mm, axis=0)) == len(whole.names)
    for arguments, message in [
        (["biosemi46"], "Did you mean 'biosemi"),
        (["biosemi16", ["Cz", "Pz", "CP1"]], "'CP1'"),
        (["biosemi16", ["T7", "T3"]], "more than once"),
        (["absent.sfp"], "cannot be read"),
        (["cap.pdf"], "not an electrode file"),
    ]:
        with pytest.raises(InputError, match=message):
            load_cap(*arguments)


@pytest.mark.parametrize("name", ["GSN-HydroCel-129.sfp", "colin27_1020.elc", "easycap-M1.txt"])
def test_files_are_read_as_mne_reads_them(name):
    layout, expected = read_layout(MNE_MONTAGES / name), builtin_layout(name[:-4])
    assert layout.names == expected.names
    assert degrees(layout.positions, expected.positions).max() < 0.05


def test_the_tutorial_locs_are_read_as_mne_reads_them(real_data):
    path = real_data / "eeglab" / "eeglab_chan32.locs"
    expected = mne.channels.read_custom_montage(path).get_positions()["ch_pos"]
    layout = read_layout(path)
    assert layout.names == tuple(expected)
    assert degrees(layout.positions, np.array(list(expected.values()))).max() < 0.01


def lines(pattern, names=NAMES):
    x, y, z = POSITIONS.T
    down = np.degrees(np.arccos(z / 95))
    columns = {"name": names, "i": range(1, 33), "x": x, "y": y, "z": z, "left": -x, "down": down}
    columns |= {"arc": down / 180, "clock": np.degrees(np.arctan2(x, y))}
    columns["round"] = 90 - columns["clock"]
    columns |= {"anti": -columns["clock"], "up": 90 - down}
    rows = zip(*columns.values(), strict=True)
    return "".join(pattern.format(**dict(zip(columns, row, strict=True))) + "\n" for row in rows)


ELECTRODE = "<Electrode><Name>{name}</Name><Theta>{down}</Theta><Phi>{round}</Phi>"
FILES = {
    "a.csv": "name,x,y,z\n" + lines("{name},{x},{y},{z}"),
    "bare.csv": lines('"{name}", {x}, {y}, {z}') + "Total,1,2,3",
    "excel.CSV": "\ufeffCap 2 of 2024;;;\r\n;;;\r\nZ (mm);Label;X (mm);Y (mm);\r\n"
    + lines("{z};{name};{x};{y};").replace(".", ",").replace("\n", "\r\n;;;\r\n"),
    "a.tsv": "name\tx\ty\tz\ttype\nEOG\tn/a\tn/a\tn/a\tcup\n" + lines("{name}\t{x}\t{y}\t{z}\t"),
    "a.sfp": "# digitised\n" + lines("{name}   {x}\t{y} {z}") + "headshape 1 2 3\nheadshape 3 2 1",
    "a.locs": lines("{i}\t {clock}\t{arc}\t  \t{name}.."),
    "a.xyz": lines("{i} {x} {y} {z} {name}"),
    "a.sph": lines("{i} {anti} {up} {name}"),
    "bare.ced": lines("{i}\t{name}\t{clock}\t{arc}\t{y}\t{left}\t{z}\t{anti}\t{up}\t95\t\t{i}"),
    "a.elp": "32\n" + lines("  EEG\t {name}\t{down}  {round}\t85"),
    "bare.elp": lines("{name} {down} {round}"),
    "a.dat": lines("{name} 69 {x} {y} {z}"),
    "a.ced": "Number\tlabels\ttheta\tradius\tX\tY\tZ\ttype\n0\tEOG\t\t\t\t\t\tEOG\n"
    + lines("{i}\t{name}\t{clock}\t{arc}\t{y}\t{left}\t{z}\tEEG"),
    "polar.ced": "Number\tlabels\ttheta\tradius\tX\tY\tZ\n" + lines("{i}\t{name}\t{clock}\t{arc}"),
    "a.elc": "UnitPosition cm\nNumberPositions= 32\nPositions\n"
    + lines("{x} {y} {z}")
    + "\nLABELS\n"
    + "\t".join(NAMES),
    "named.elc": "Positions\n" + lines("{name} : {x} {y} {z}") + "NumberHeadShapePoints 1\n1 2 3",
    "a.bvef": f"<Electrodes>{lines(ELECTRODE + '<Radius>1</Radius></Electrode>')}</Electrodes>",
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_layout(tmp_path, name):
    (tmp_path / name).write_text(FILES[name], encoding="utf-8")
    layout = read_layout(tmp_path / name)
    assert layout.names == NAMES
    assert degrees(layout.positions, POSITIONS).max() < 0.001


def test_electrodes_whose_names_are_numbers(tmp_path):
    for name, pattern in (("a.sfp", "{i} {x} {y} {z}"), ("a.locs", "{i} {clock} {arc} {i}")):
        (tmp_path / name).write_text(lines(pattern))
        layout = read_layout(tmp_path / name)
        assert layout.names == tuple(map(str, range(1, 33)))
        assert degrees(layout.positions, POSITIONS).max() < 0.001


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", FILES["a.csv"] + "Iz,1,2,3o", "line 34: '3o' is not a number"),
        ("a.csv", FILES["a.csv"] + "Iz,1,,3", "line 34: expected"),
        ("a.csv", FILES["a.csv"] + "Iz,1,5,2,5,3,5", "line 34: expected"),
        ("a.csv", FILES["a.csv"] + "cz,1,2,3", "two positions for cz"),
        ("a.csv", "name,x,y\nCz,0,0", "header needs"),
        ("a.ced", FILES["a.ced"] + '33\t"I\nz"\t1\t2\t3\t4\t5', "quoted cell"),
        ("a.locs", lines("{i} {clock} {arc}"), "in place of a name"),
        ("a.csv", "", "no electrodes"),
        ("a.sfp", FILES["a.sfp"] + "\nIz 1 2", "line 36: expected"),
        ("a.sfp", FILES["a.sfp"] + "\nIz 1 2 3 4", "line 36: expected"),
        ("a.elc", FILES["a.elc"] + " Iz", "32 positions and"),
        ("a.bvef", FILES["a.bvef"][:-5], "not valid XML"),
        ("a.tsv", FILES["a.tsv"].encode("utf-16").decode("latin-1"), "not UTF-8"),
    ],
    ids=lambda value: value[:20],
)
def test_faulty_files_name_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_bytes(text.encode("latin-1"))
    with pytest.raises(InputError, match=message):
        read_layout(tmp_path / name)
