"""Read an unmixing matrix that was computed elsewhere: a table, MNE's ICA or EEGLAB's."""

from collections.abc import Sequence
from pathlib import Path

import mne
import numpy as np

from eegbench.core.errors import InputError
from eegbench.core.records import Array, Note
from eegbench.core.text_tables import Row, count_numbers, number, read_rows
from eegbench.electrodes.names import candidates, listed
from eegbench.ica.exchange.export import fif_name
from eegbench.recordings.formats.eeglab import channel_names, read_dataset
from eegbench.recordings.formats.files import suffix_of
from eegbench.recordings.formats.reading import parsing
from eegbench.recordings.records import Loaded, NoteLog, Prepared, about

_TABLES = (".csv", ".tsv", ".txt")


def read_unmixing(path: Path, prepared: Prepared) -> tuple[Array, list[Note]]:
    """A matrix (n_components, n_channels) that acts on µV over `prepared.channels`.

    Channels are matched by name. An eye channel that the matrix lacks gets zero weight.
    """
    log, suffix = NoteLog(prepared.name), suffix_of(path)
    rows = read_rows(path, opening_comments=True) if suffix in _TABLES else []
    with about(path):
        if suffix in _TABLES:
            matrix, names = _from_table(rows, prepared)
            if names is None:
                names = _unnamed_columns(matrix, prepared)
                log.changed(
                    f"{path.name} names no channels. Its columns were taken to be the recording's "
                    f"{len(names)} channels in order ({listed(names, 3)})."
                )
        elif suffix in (".set", ".fif", ".fif.gz"):
            with parsing(path):
                matrix, names = _from_eeglab(path) if suffix == ".set" else _from_mne(path)
        else:
            raise InputError("Give an unmixing matrix as a .csv, an -ica.fif or a .set file.")
        unmixing = _over_channels(matrix, names, prepared)
        if suffix.startswith(".fif"):
            unmixing *= prepared.mne_scale
        _check_components(unmixing, prepared)
    if len(unmixing) < prepared.rank:
        log.warning(
            f"{path.name} has {len(unmixing)} components, and the data have rank {prepared.rank}. "
            "Its counts do not compare with those of a full decomposition."
        )
    return unmixing, log.notes


def _from_eeglab(path: Path) -> tuple[Array, Sequence[str]]:
    dataset = read_dataset(path)
    if np.size(dataset.get("icaweights", [])) == 0:
        raise InputError("It holds no ICA. Run ICA in EEGLAB, and save the dataset.")
    names = channel_names(dataset)
    used = np.ravel(dataset.get("icachansind", [])).astype(int) - 1
    matrix = np.atleast_2d(dataset["icaweights"]).astype(float) @ np.atleast_2d(
        dataset["icasphere"]
    )
    return matrix, [names[index] for index in used] or names


def _from_mne(path: Path) -> tuple[Array, Sequence[str]]:
    """The response to a unit value in each channel: it takes in projectors and whitening."""
    ica = mne.preprocessing.read_ica(path)
    probe = np.column_stack([np.zeros(len(ica.ch_names)), np.eye(len(ica.ch_names))])
    sources = ica.get_sources(mne.io.RawArray(probe, ica.info)).get_data()
    return sources[:, 1:] - sources[:, :1], ica.ch_names


def _from_table(rows: list[Row], prepared: Prepared) -> tuple[Array, Sequence[str] | None]:
    """A row per component, under an optional header. Columns of labels are left out."""
    header, body = _header_and_body(rows, prepared)
    width = max(len(row.filled) for row in body)
    if short := [row for row in body if len(row.filled) < width]:
        raise InputError(
            f"Line {short[0].line} has {len(short[0].filled)} values, where others have {width}. "
            "Give every component a weight for every channel."
        )
    columns = list(zip(*(row.filled for row in body), strict=True))
    if count_numbers(columns[0]) == 0 and None not in match_channels(columns[0], prepared):
        raise InputError(
            "Its rows are channels, so it is a mixing matrix or a transposed one. Give the "
            "unmixing matrix, with a row per component and a column per channel."
        )
    is_label = [count_numbers(column) == 0 for column in columns]
    is_label[0] |= _counts_up(columns[0])
    if header:
        # The corner above the labels is often empty.
        header = [""] * (is_label[0] and len(header) == width - 1) + header
        if len(header) != width:
            raise InputError(
                f"Its header has {len(header)} names, and its rows {width} values. Name each "
                "channel once."
            )
        named = match_channels(header, prepared)
        is_label = [label and row is None for label, row in zip(is_label, named, strict=True)]
    weights = [index for index in range(width) if not is_label[index]]
    matrix = _numbers([Row(row.line, [row.filled[index] for index in weights]) for row in body])
    names = [header[index] for index in weights] if header else []
    unnamed = not names or (_counts_up(names) and None in match_channels(names, prepared))
    return matrix, None if unnamed else names


def _header_and_body(rows: list[Row], prepared: Prepared) -> tuple[list[str], list[Row]]:
    most = max((count_numbers(row.cells) for row in rows), default=0)
    first = next((i for i, row in enumerate(rows) if 2 * count_numbers(row.cells) > most), 0)
    if most > 1:
        # Numbers can be a header too: channels called 1, 2, ..., or pandas' default.
        cells = rows[first].filled[1:]
        first += _counts_up(cells) or {*cells} <= {*prepared.channels, *prepared.file_channels}
    body = [row for row in rows[first:] if len(row.filled) > 1 or count_numbers(row.cells)]
    if most < 2 or not body:
        raise InputError("It holds no matrix. Give a row per component and a column per channel.")
    # Titles and units may stand above or below the names.
    above = [row.filled for row in reversed(rows[:first]) if len(row.filled) > most / 2]
    header = max(above, key=lambda it: len({*match_channels(it, prepared)} - {None}), default=[])
    return header, body


def _numbers(rows: list[Row]) -> Array:
    pointed = any("." in cell for row in rows for cell in row.cells)
    for row in rows:
        for cell in row.cells:
            # Beside decimal points, 1,407 may be a thousand times what it seems.
            if number(cell) is None or (pointed and "," in cell):
                raise InputError(
                    f"Line {row.line}: {cell!r} is not a plain number. Write weights as -1407.5, "
                    "without units or thousands separators."
                )
    return np.array([[number(cell) for cell in row.cells] for row in rows], dtype=float)


def _counts_up(cells: Sequence[str]) -> bool:
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return False
    return bool((np.diff([int(cell) for cell in cells]) == 1).all())


def _unnamed_columns(matrix: Array, prepared: Prepared) -> Sequence[str]:
    if matrix.shape[1] != len(prepared.channels):
        raise InputError(
            f"It has {matrix.shape[1]} columns and no channel names, and {prepared.name} has "
            f"{len(prepared.channels)} usable channels. Put the channels' names in its first row."
        )
    return prepared.channels


def match_channels(names: Sequence[str], prepared: Prepared | Loaded) -> list[int | None]:
    """The recording's channel for each name, if there is exactly one."""
    in_fif = [*map(fif_name, prepared.file_channels)]
    found = [candidates(names, it) for it in (prepared.file_channels, in_fif, prepared.channels)]
    return [next((it[0] for it in own if len(it) == 1), None) for own in zip(*found, strict=True)]


def _over_channels(matrix: Array, names: Sequence[str], prepared: Prepared) -> Array:
    if not np.isfinite(matrix).all():
        raise InputError("It holds weights that are not finite. Compute it again.")
    rows = match_channels(names, prepared)
    if foreign := [names[i] for i, row in enumerate(rows) if row is None and matrix[:, i].any()]:
        raise InputError(
            f"It weighs channels that {prepared.name} lacks, or that were left out of it: "
            f"{listed(foreign)}. Give a matrix over that recording's usable channels."
        )
    used = {column: row for column, row in enumerate(rows) if row is not None}
    if twice := [names[column] for column, row in used.items() if rows.count(row) > 1]:
        raise InputError(f"It names a channel more than once: {listed(twice)}. Keep one column.")
    # Without weights, an electrode would read as zero in every scalp map.
    lacking = [
        name
        for row, name in enumerate(prepared.channels)
        if not (row in rows or prepared.is_eye[row])
    ]
    if lacking:
        raise InputError(
            f"It has no weights for {listed(lacking)} of {prepared.name}. List these under "
            "bad_channels, so that all methods use the same channels."
        )
    unmixing = np.zeros((len(matrix), len(prepared.channels)))
    unmixing[:, list(used.values())] = matrix[:, list(used)]
    return unmixing


def _check_components(unmixing: Array, prepared: Prepared) -> None:
    if len(unmixing) > prepared.rank:
        raise InputError(
            f"It has {len(unmixing)} components, but {prepared.name} has rank {prepared.rank}, so "
            f"they cannot all be real. Compute it with {prepared.rank} components, or set --rank."
        )
    within = unmixing @ prepared.basis.T
    lengths = np.linalg.norm(within, axis=1, keepdims=True)
    if not lengths.all() or np.linalg.matrix_rank(within / lengths, rtol=1e-9) < len(within):
        raise InputError("It is singular: some rows are zero or repeat others. Compute it again.")
