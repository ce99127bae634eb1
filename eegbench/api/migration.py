"""Configs and result folders that earlier versions stored, brought into today's form.

The stored files are never changed. A table that an earlier version did not compute stays absent.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from eegbench.api.config_file import is_stored, read_config
from eegbench.comparison.criteria import Criterion, criteria_of, write_criteria
from eegbench.core.records import MethodFacts
from eegbench.core.registry import decompositions, inverse_methods, localisation_measures
from eegbench.core.schema import canonical_key
from eegbench.core.tables import read_csv, write_csv
from eegbench.experiments.config import method_facts
from eegbench.experiments.localise.conclusions import counted_scores, read_table, verdict_of
from eegbench.experiments.rank_ica.stored import IcaVerdict, read_ranking
from eegbench.report.words import in_prose

_ICA_MEASURES_OF_0_1 = {
    "near_dipolar": "Dipolar in scalp",
    "near_dipolar_brain": "Dipolar in brain",
    "log_likelihood": "Log likelihood",
    "mir_bits_per_second": "MIR (bit/s)",
    "seconds": "Seconds",
    "held_out_mir_bits_per_second": "Held-out MIR (bit/s)",
    "pairwise_mi_percent": "Pairwise MI left (%)",
    "seed_agreement": "Seed agreement",
    "recovered": "True maps found",
}


def migrated_config(path: Path) -> dict[str, Any]:
    """Read a config. One that a run stored keeps the meaning that it had then."""
    settings = read_config(path)
    if not is_stored(path):
        return settings
    if isinstance(mismatch := settings.get("mismatch"), dict):
        # Version 0.1 simulated one wrong head, and no errors in the channels' gains.
        settings["mismatch"] = {"gain_error": 0, "heads": 1} | mismatch
    if "recording" in settings or "known_sources" in settings:
        # Up to version 0.2, `invert` stored this key and ignored it.
        settings.pop("remove_epoch_means", None)
    # Up to version 0.2, a ranking joined no runs, and `enet-auto` did not refit.
    if settings.get("recordings"):
        settings.setdefault("session", "file")
    for entry in settings.get("methods") or ():
        if isinstance(entry, dict) and entry.get("name") == "enet-auto":
            entry.setdefault("refit", False)
    return settings


@contextmanager
def migrated_folder(folder: Path) -> Iterator[Path]:
    """Yield a result folder itself if it is in today's form, and otherwise a migrated copy."""
    provenance = json.loads((folder / "provenance.json").read_bytes())
    if "methods" in provenance:
        yield folder
        return
    # Version 0.1 stored no verdict, and no facts about its methods and measures.
    settings = migrated_config(folder / "config.yaml")
    registry = decompositions if "recordings" in settings else inverse_methods
    entries, rule = settings.get("methods", []), settings.get("rule")
    methods = [method_facts(entry, registry, rule) for entry in entries]
    if settings.get("published"):  # The authors ran the original programs.
        methods = [replace(method, inferred="") for method in methods]
    with TemporaryDirectory(prefix="eegbench-") as name:
        copy = Path(name)
        for path in filter(Path.is_file, folder.iterdir()):
            shutil.copyfile(path, copy / path.name)
        provenance["methods"] = [vars(method) for method in methods]
        (copy / "provenance.json").write_text(json.dumps(provenance), "utf-8")
        if registry is decompositions:
            _complete_ranking(copy)
        elif "measure" in settings:
            _complete_inversion(copy, canonical_key(settings["measure"]), methods)
        yield copy


def _complete_ranking(folder: Path) -> None:
    write_criteria([Criterion(*it) for it in _ICA_MEASURES_OF_0_1.items()], folder)
    recordings = read_csv(folder / "recordings.csv")
    write_csv(recordings.assign(person=recordings["recording"]), folder / "recordings.csv")
    ranking = read_ranking(folder)
    standing = ranking.board["standing"]
    front = in_prose(standing.index[standing.isin(["best", "tied", "compromise"])], 6)
    IcaVerdict(
        f"On {ranking.subjects}, this run put {front or 'no method'} in front.",
        ["It was made by version 0.1, which did not test methods on planted sources."],
    ).write(folder)


def _complete_inversion(folder: Path, measure: str, methods: list[MethodFacts]) -> None:
    board = read_table(folder, "leaderboard")
    criteria = criteria_of(it for it in localisation_measures.values() if it.name in board)
    write_criteria(criteria.values(), folder)
    intervals = [f"{name}_{end}" for name in criteria for end in ("low", "high")]
    board = board.reindex(columns=[*dict.fromkeys([*board, *intervals])])
    write_csv(board, folder / "leaderboard.csv")
    counted = counted_scores(folder, "scores", criteria, methods)
    verdict_of(counted, criteria, measure, methods).write(folder)
