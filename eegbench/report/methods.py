"""The last sections of any report: what was done, and what the user must know of the inputs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath
from typing import Any

import pandas as pd

from eegbench.core.records import MethodFacts, Note
from eegbench.report.page import Block, Bullets, Section, Table, Text
from eegbench.report.words import in_prose

_GRAVEST_FIRST = ("warning", "changed", "info")


def methods_section(
    done: Iterable[str],
    methods: Sequence[MethodFacts],
    version: str,
    references: Iterable[str] = (),
    more: Sequence[Block] = (),
) -> Section:
    """One paragraph to start a paper's from, a line for each method, and the references.

    done: the experiment's own sentences; empty ones are left out.
    version: that of the eegbench which computed the results.
    references: those that the sentences cite.
    more: blocks that follow the paragraph, such as a warning or a table.
    """
    program = f"The analysis was run with eegbench {version}".strip()
    defaults = ", and parameters are its defaults unless given below" if methods else ""
    blocks: list[Block] = [Text(" ".join(filter(None, [*done, f"{program}{defaults}."]))), *more]
    if methods:
        blocks.append(Bullets([method_line(method) for method in methods]))
    cited = {*references, *(line for it in methods for line in it.citation.splitlines())} - {""}
    if cited:
        blocks += [Text("References:"), Bullets(sorted(cited))]
    return Section("Methods", blocks)


def method_line(method: MethodFacts) -> str:
    """Its label and changed parameters, what it is and whose, and its marks."""
    settings = [method.name] if method.name and not method.label.startswith(method.name) else []
    settings += [f"{k} {_value(v)}" for k, v in method.changed.items() if k not in method.oracle]
    label = f"{method.label} ({', '.join(settings)})" if settings else method.label
    summary = method.summary.replace("`", "").removesuffix(".")
    if (source := short_citation(method.citation)) and source[-4:] not in summary:
        summary = f"{summary} ({source})".strip()
    tuned = in_prose(f"{key} among {_value(values)}" for key, values in method.oracle.items())
    sentences = [
        label,
        summary,
        "A control, which is never recommended" if method.control else "",
        "Its map is a statistic, not a current" if method.standardised else "",
        f"An oracle: the truth chose {tuned}" if tuned else "",
        f"Our own definition: {method.inferred}" if method.inferred else "",
    ]
    return " ".join(f"{sentence.removesuffix('.')}." for sentence in sentences if sentence)


def short_citation(citation: str) -> str:
    """The authors and year of "Bell AJ, Sejnowski TJ (1995). ..." or "Wipf, D. and ... (2009)".

    It is empty for a citation in any other form.
    """
    if not (found := re.match(r"(.*\bafter )?(.+?) \((\d{4})[a-z]?\)", citation)):
        return ""
    words = [part.split() for part in re.split(r", | and | & ", found[2])]
    surnames = [" ".join(word for word in part if not word.isupper()) for part in words]
    surnames = [name for name in surnames if name]
    authors = f"{surnames[0]} et al." if len(surnames) > 2 else in_prose(surnames)
    return f"{(found[1] or '').lower()}{authors or found[2]}, {found[3]}"


def _value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key} {_value(it)}' for key, it in value.items())}}}"
    # A report is passed on, and must not say where its author keeps files, on any system.
    if (path := PureWindowsPath(str(value))).root:
        return path.name
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def grouped(notes: Iterable[Note], most: int | None = None) -> list[Note]:
    """Warnings first, and one note for a text that several subjects share.

    Its subject lists theirs, or at `most` so many.
    """
    subjects: dict[tuple[Any, str], list[str]] = defaultdict(list)
    for note in sorted(dict.fromkeys(notes), key=lambda note: _GRAVEST_FIRST.index(note.level)):
        subjects[note.level, note.text] += filter(None, [note.subject])
    return [
        Note(in_prose(names, most) if most else ", ".join(names), text, level)
        for (level, text), names in subjects.items()
    ]


def note_section(notes: Iterable[Note]) -> Section:
    title = "Notes and changes to the input"
    if not (rows := [(note.subject, note.level, note.text) for note in grouped(notes)]):
        return Section(title, [Text("Nothing was dropped or changed.")])
    frame = pd.DataFrame(rows, columns=["subject", "level", "message"])
    headers = {"subject": "Input", "level": "Kind", "message": "Note"}
    return Section(title, [Table("notes", frame, headers=headers)])
