"""Open a recording in any format, and name the true cause of every way of failing."""

import errno
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mne

from eegbench.core.errors import InputError
from eegbench.recordings.formats.bids import apply_sidecars
from eegbench.recordings.formats.brainvision import read_brainvision
from eegbench.recordings.formats.common import require
from eegbench.recordings.formats.edf import read_edf
from eegbench.recordings.formats.eeglab import read_eeglab
from eegbench.recordings.formats.fieldtrip import read_fieldtrip
from eegbench.recordings.formats.fif import read_fif
from eegbench.recordings.formats.files import FOLDERS, UNREAD, suffix_of
from eegbench.recordings.formats.others import read_other
from eegbench.recordings.formats.triggers import trigger_markers
from eegbench.recordings.records import Contents, NoteLog
from eegbench.recordings.repairs.spans import is_boundary, settle_bad_spans
from eegbench.recordings.settings import Loading

_OUTSIDE = (
    "Some events lie outside the samples, and were ignored. The file may have been cut short."
)
# The warnings of MNE that bear on the result, and what they mean.
_MEANINGS = {
    "Invalid tag": (
        "The file is truncated, or was not closed properly. The samples that it holds were used."
    ),
    "Omitted .* outside data range": _OUTSIDE,
    "Scaling factor will not|Physical range is not": (
        "The header leaves the scale of some channels undefined, so their amplitude may be wrong."
    ),
}
_ENDS_EARLY = re.compile(
    "could not read bytes|truncated|end-of-stream|incorrect number of samples", re.I
)
MNE_LOCK = threading.RLock()  # Warning filters and MNE's log level belong to the whole process.


def read_contents(path: Path, settings: Loading, log: NoteLog) -> Contents:
    with parsing(path) as caught:
        contents = _read(path, settings, log)
        apply_sidecars(contents, path, log)
    if not 0 < contents.sfreq < float("inf") or contents.data.size == 0:
        raise InputError("It holds no samples, or no sampling rate. Check the file.")
    said = " ".join(str(warning.message) for warning in caught)
    problems = [meaning for pattern, meaning in _MEANINGS.items() if re.search(pattern, said)]
    if any(it.start > contents.data.shape[1] and not is_boundary(it) for it in contents.markers):
        problems.append(_OUTSIDE)
    for problem in dict.fromkeys(problems):
        log.warning(problem)
    if contents.form == "continuous":
        contents.markers += trigger_markers(contents, settings.trigger_mask)
    settle_bad_spans(contents, settings.bad_spans, log)
    return contents


def _read(path: Path, settings: Loading, log: NoteLog) -> Contents:
    match suffix := suffix_of(path):
        case ".set":
            return read_eeglab(path, log)
        case ".edf" | ".bdf":
            return read_edf(path, settings.trigger_mask, log)
        case ".vhdr" | ".ahdr":
            return read_brainvision(path, log)
        case ".fif" | ".fif.gz":
            return read_fif(path, log)
        case ".mat":
            return read_fieldtrip(path)
    if suffix in UNREAD:
        raise InputError(f"The format {suffix} is not read. Convert it to EDF, FIF or EEGLAB's.")
    return read_other(path, settings)


@contextmanager
def parsing(path: Path) -> Iterator[list[warnings.WarningMessage]]:
    """Run a parser quietly. Parsers raise errors of every type, on sound files too."""
    if not (suffix_of(path) in FOLDERS and path.is_dir()):
        require(path)
    with MNE_LOCK, warnings.catch_warnings(record=True) as caught, mne.use_log_level("warning"):
        warnings.simplefilter("always")
        try:
            yield caught
        except (InputError, MemoryError, ImportError):  # The last two are no fault of the file.
            raise
        except Exception as error:
            if getattr(error, "errno", None) == errno.ENOMEM:
                raise MemoryError from error
            said = " ".join(str(warning.message) for warning in caught)
            raise InputError(_explained(error, "Invalid tag" in said)) from error


def _explained(error: Exception, ends_early: bool) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "A disk is full, probably that of the temporary folder. Make room, or set TMPDIR."
    if isinstance(error, OSError) and error.strerror:
        name = Path(str(error.filename)).name if error.filename else "It"
        return f"{name} cannot be read ({error.strerror}). Check that file and its drive."
    cause = " ".join(str(error).split())[:400] or type(error).__name__
    if ends_early or _ENDS_EARLY.search(cause):
        return f"It is truncated ({cause}). Copy it again."
    return (
        f"It cannot be read ({cause}). If the program that wrote it still opens it, export it "
        "from there as EDF or BrainVision."
    )
