"""What was inverted. `docs/reference/files.md` explains it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Facts:
    """The content of response.json."""

    recording: str
    event: str
    n_trials: int
    n_averaged: int
    n_sensors: int
    sfreq: float
    span_s: list[float]
    baseline_s: list[float] | None
    channels: list[str]
    directions: list[list[float]]
    map_uv: list[float]
    shrinkage: float | None
    power_ratio: float | None
    p_value: float | None
    t2_threshold: float | None
    highpass: float
    on_template: bool
    groups: dict[str, int] | None = None
    band: tuple[float, float] | None = None

    @property
    def frame(self) -> str:
        return "MNI" if self.on_template else "the subject's MRI"
