"""Export each decomposition, clean the recordings by it, and record what that did."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mne
import numpy as np
import pandas as pd

from eegbench.core.errors import InputError
from eegbench.core.tables import write_csv
from eegbench.experiments.provenance import Failure
from eegbench.experiments.rank_ica.judging import IcaContext
from eegbench.ica.artefacts import choose
from eegbench.ica.cleaning import clean
from eegbench.ica.exchange.cleaned import write_cleaned
from eegbench.ica.exchange.eeglab import read_urevents
from eegbench.ica.exchange.export import export_ica
from eegbench.recordings.original import as_it_came
from eegbench.recordings.records import NoteLog, Prepared, RecordingFile
from eegbench.report.words import in_prose

Row = dict[str, Any]

# An export reads the whole file again, and changes MNE's log level for the whole process.
_EXPORTING = threading.Lock()
# Percentages of the EEG's power: a loss that needs a greater gain, and one that nothing justifies.
_NOTABLE_LOSS, _MOST_LOSS = 10, 50
_BLINK_MICROVOLTS = 100


def export(context: IcaContext, label: str, values: Mapping[str, Any], folder: Path) -> list[Row]:
    """Write one method's files for each run. Returns a row for each cleaning."""
    rows, provenance = [], context.provenance
    for file, prepared in context.dataset.runs if "unmixing" in values else ():
        stem, log, removed = f"{file.name}_{label}", NoteLog(file.name), []
        try:
            with _EXPORTING, mne.use_log_level("error"):
                urevents = read_urevents(file.path, log)
                row = {"recording": file.name, "method": label}
                try:
                    if context.config.remove:
                        rows.append(row)
                        arguments = (values, row, log, folder, urevents)
                        removed = _clean(context, file, prepared, *arguments)
                finally:  # If the cleaning is refused, these mark nothing for removal.
                    unmixing = values["unmixing"]
                    log.notes += export_ica(prepared, unmixing, folder, stem, removed, urevents)
        except InputError as error:
            provenance.failures.append(Failure(f"{stem}: export", "error", str(error)))
        provenance.notes += [note for note in log.notes if note not in provenance.notes]
    return [row for row in rows if "written" in row]


def write_cleanings(rows: Sequence[Row], folder: Path) -> None:
    spectra = pd.concat([pd.DataFrame(row.pop("spectra")) for row in rows])
    write_csv(spectra.round(2), folder / "cleaning_spectra.csv")
    write_csv(pd.DataFrame(rows), folder / "cleaning.csv")


def _clean(
    context: IcaContext,
    file: RecordingFile,
    prepared: Prepared,
    values: Mapping[str, Any],
    row: Row,
    log: NoteLog,
    folder: Path,
    urevents: Sequence[Row],
) -> list[int]:
    """Fill `row`, write the cleaned files unless they are worse, and return what was removed."""
    kinds, method = context.config.remove, row["method"]
    labels = values.get("label", np.array([""]))
    removed, doubtful = choose(values, kinds) if any(labels) else ([], [])
    original = as_it_came(file, context.config, context.dataset.loaded[file])
    heart = next((number for number, it in enumerate(labels) if it == "heart"), None)
    by_number = {number: labels[number] for number in removed}
    done = clean(original, prepared, values["unmixing"], by_number, "line" in kinds, heart)
    lost, gain = done.measured["eeg_lost_percent"], done.measured["artefact_percent"]
    harmful = lost > _MOST_LOSS or (lost > _NOTABLE_LOSS and gain < 50)
    mains = [f"line {in_prose(f'{it:.0f}' for it in done.lines)} Hz"] * bool(done.lines)
    spectra = row | done.spectra
    row |= {"written": not harmful, "removed": "; ".join(_by_kind(labels, removed) + mains)}
    row |= {"doubtful": "; ".join(_by_kind(labels, doubtful)), **done.measured, "spectra": spectra}
    if harmful:
        raise InputError(
            f"No cleaned file was written: removing {row['removed']} would change {lost:.0f}% of "
            "the EEG's power where there is no artefact. Remove fewer kinds, or try another "
            "--method or a lower --rank."
        )
    comments = f"Cleaned by eegbench with {method}. Removed: {row['removed'] or 'nothing'}."
    log.notes += write_cleaned(
        original, prepared, folder, f"{file.name}_{method}", comments, urevents
    )
    log.info(f"{comments} Doubtful, and kept: {row['doubtful'] or 'none'}. Numbers count from 0.")
    if not any(labels) and set(kinds) != {"line"}:
        log.warning("No component was removed: labels need electrode positions. Give --montage.")
    elif not row["removed"]:
        log.warning(
            f"{method} found no {' or '.join(kinds)} on good evidence: nothing was removed."
        )
    if done.gaps:
        log.info(f"{done.gaps:,} samples at which a channel is flat or empty were not cleaned.")
    if lost > _NOTABLE_LOSS:
        log.warning(f"{method} changed {lost:.0f}% of the EEG's power where there is no artefact.")
    if "eye" in kinds and row["eye_after_uv"] > _BLINK_MICROVOLTS:
        log.warning(
            f"{method} left slow waves of {row['eye_after_uv']:.0f} µV at the forehead. Reject "
            "those spans, or try another --method."
        )
    if mains and row["line_left_percent"] > 10 and row["line_after_uv"] > 0.1:
        log.warning(f"{row['line_left_percent']:.0f}% of the mains is left. Filter it out later.")
    return removed


def _by_kind(labels: Sequence[str], numbers: Sequence[int]) -> list[str]:
    """As in `eye 0, 3`."""
    kinds = dict.fromkeys(labels[number] for number in numbers)
    return [f"{it} {', '.join(str(n) for n in numbers if labels[n] == it)}" for it in kinds]
