"""Units of voltage, and whether a recording's amplitude fits the unit that it claims."""

import re

import numpy as np

from eegbench.core.errors import InputError
from eegbench.core.records import Array

MICROVOLTS = {"V": 1e6, "mV": 1e3, "uV": 1.0, "nV": 1e-3}
_PREFIXES = {"": "V", "m": "mV", "milli": "mV", "n": "nV", "nano": "nV"} | dict.fromkeys(
    ["u", "µ".casefold(), "micro"], "uV"
)
# Root mean square of EEG in µV: what it can be, and the thousandfold range that a repair aims at.
_POSSIBLE = (0.1, 3000.0)
_USUAL = (0.3, 300.0)
_AVERAGE_SHRINKS_BY = 10.0
_TOO_MANY_TO_OVERRULE = 0.25


def unit_symbol(text: str) -> str | None:
    """`uV` for `µV`, `UV` or `microvolts`, and so on; None for anything but a voltage."""
    match = re.fullmatch(r"(.*?) ?v(?:olts?)?", text.strip().casefold())
    return _PREFIXES.get(match[1]) if match else None


def settle_unit(
    amplitudes: Array, stored_unit: Array, surely_eeg: Array, unit: str | None, averaged: bool
) -> tuple[Array, str]:
    """The factor that brings each channel to µV, and what to tell the user if it is not 1.

    amplitudes: each channel's root mean square as read, supposedly in µV.
    stored_unit: the µV per stored number that the reader assumed for each channel.
    surely_eeg: the channels to judge by.
    unit: the user's word on the stored numbers.
    """

    def typical(factors: Array) -> float:
        return float(np.quantile((amplitudes * factors)[surely_eeg], 0.5, method="higher"))

    shrink = _AVERAGE_SHRINKS_BY if averaged else 1.0

    def within(limits: tuple[float, float], factors: Array) -> bool:
        return limits[0] <= shrink * typical(factors) < limits[1]

    as_read = np.ones(len(amplitudes))
    if unit is not None:
        stated = MICROVOLTS[unit] / stored_unit
        if within(_POSSIBLE, stated):
            changed = not np.allclose(stated, 1)
            return stated, f"The samples were read in the unit that was set, {unit}." * changed
        impossible = f"In the unit that was set, {unit}, the EEG would be {typical(stated):.2g} µV"
        if within(_USUAL, as_read):  # One setting serves a folder of several formats.
            return as_read, f"{impossible}, so the file's own unit was kept."
        raise InputError(f"{impossible}, which cannot be. Correct --unit, or leave it out.")
    if within(_POSSIBLE, as_read):
        return as_read, ""
    impossible = f"In the file's unit the EEG would be {typical(as_read):.2g} µV"
    # Rescaling would keep a majority of dead or railed channels, and drop the good ones.
    usual = (_USUAL[0] <= shrink * amplitudes) & (shrink * amplitudes < _USUAL[1])
    if usual[surely_eeg].mean() >= _TOO_MANY_TO_OVERRULE:
        raise InputError(
            f"{impossible}, yet {usual.sum()} of {len(usual)} channels have a usual amplitude. "
            "List the broken channels under bad_channels, or give the stored unit with --unit."
        )
    for factor in (1e-6, 1e-3, 1e3, 1e6):
        if within(_USUAL, factor * as_read):
            return factor * as_read, (
                f"{impossible}, so the unit is wrong. The samples were rescaled by {factor:g}, to "
                f"{typical(factor * as_read):.2g} µV. Set the unit with --unit if you know it."
            )
    raise InputError(f"{impossible}, which cannot be. Give the stored unit, as in --unit uV.")
