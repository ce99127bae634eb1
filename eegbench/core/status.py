"""How a fit, or any other call in a worker, can end."""

from typing import Literal

Status = Literal["ok", "not-converged", "skipped", "error", "crashed", "timeout"]

SCORED: tuple[Status, ...] = ("ok", "not-converged")
FAILED: tuple[Status, ...] = ("error", "crashed", "timeout")
BEST_FIRST: tuple[Status, ...] = (*SCORED, "skipped", "error", "timeout", "crashed")
