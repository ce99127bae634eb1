"""What the paper leaves open, and whether each verdict depends on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from eegbench.report.page import Block, Table, Text

OURS = "Our choices"
_FWHM_IN_SIGMAS = 2.3548


@dataclass(frozen=True)
class Choice:
    """Another reading of the paper. Each is tried with all the others at our own.

    settings: config keys. parameters: of each method that has them.
    on_recordings: it applies to the N1 too, and not only to the simulations.
    """

    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    parameters: Mapping[str, Any] = field(default_factory=dict)
    on_recordings: bool = True

    def overrides(self, methods: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """For a config with these `methods`, whose parameters are all filled in."""
        changed = [
            {key: self.parameters.get(key, value) for key, value in it.items()} for it in methods
        ]
        return {**self.settings, "methods": changed}


CHOICES = (
    Choice(OURS),
    Choice("Laplacian: zero outside the grid", parameters={"laplacian": "zero"}),
    Choice("Laplacian: zero outside, depth-weighted", parameters={"laplacian": "zero-depth"}),
    Choice("No cerebellum", {"head.cerebellum": False}),
    Choice(
        "Skull at 1/25 of the brain's conductivity", {"head.conductivities": [0.33, 0.0132, 0.33]}
    ),
    Choice(
        "Width as FWHM", {"paper_extent_mm": round(10 / _FWHM_IN_SIGMAS, 3)}, on_recordings=False
    ),
    Choice("SNR as a ratio of powers", {"snr": 30**0.5}, on_recordings=False),
    Choice("Shares scaled by the silencing weight", parameters={"scale": "silencing"}),
    Choice("Shares without a scale", parameters={"scale": "none"}),
)


def summary(verdicts: pd.DataFrame) -> list[Block]:
    """verdicts: `choice number claim verdict evidence`, a row for each choice and claim."""
    rows = []
    for (number, claim), found in verdicts.groupby(["number", "claim"]):
        ours = found.loc[found["choice"] == OURS, "verdict"].iat[0]
        others = found[found["verdict"] != ours]
        deciding = [f"{it.choice} ({it.verdict})" for it in others.itertuples()]
        counts = found["verdict"].value_counts()
        rows.append(
            {
                "No.": number,
                "Claim": claim,
                "Under our choices": ours,
                "Holds in": f"{counts.get('holds', 0)} of {len(found)}",
                "Partly in": f"{counts.get('partly', 0)} of {len(found)}",
                "Choices that change it": "; ".join(deciding) or "None",
            }
        )
    text = (
        "The paper leaves several things open. Both studies were run again with one changed "
        "at a time, so joint effects are not covered. Claims 1 to 6 are on simulated data. The "
        "sources' width and the SNR do not apply to the N1."
    )
    return [Text(text), Table("choices", pd.DataFrame(rows))]
