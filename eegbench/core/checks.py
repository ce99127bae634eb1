"""What every method's result must satisfy before it is stored or scored."""

from dataclasses import replace
from typing import Any

import numpy as np

from eegbench.core.records import Array, Estimate, Place, Problem, Recording, Unmixing


class BrokenContract(Exception):
    """A method returned something that cannot be scored."""


def checked_estimate(result: Any, problem: Problem) -> Estimate:
    """The result with float64 sources, if they have the right shape and are finite."""
    if not isinstance(result, Estimate):
        raise BrokenContract(f"Return Estimate(sources), not {type(result).__name__}.")
    shape = (problem.gain.shape[1], problem.data.shape[1])
    if result.edge not in ("", "lowest", "highest"):
        raise BrokenContract(f"`edge` must be '', 'lowest' or 'highest', not {result.edge!r}.")
    numbers: dict[str, Any] = {
        name: _number(getattr(result, name), name) for name in ("lam", "gcv", "df", "gap")
    }
    return replace(
        result,
        sources=_checked_array(result.sources, shape, "sources"),
        weights=tuple(_number(weight, "weights") for weight in np.ravel(result.weights)),
        converged=bool(_number(result.converged, "converged")),
        places=_checked_places(result.places),
        **numbers,
    )


def checked_unmixing(result: Any, recording: Recording) -> Unmixing:
    """The result with a float64 matrix, if it is square, finite and invertible."""
    if not isinstance(result, Unmixing):
        raise BrokenContract(f"Return Unmixing(matrix), not {type(result).__name__}.")
    n_channels = len(recording.data)
    matrix = _checked_array(result.matrix, (n_channels, n_channels), "unmixing matrix")
    # Rows are at the method's own scale, which must not count against their independence.
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    if not lengths.all() or np.linalg.matrix_rank(matrix / lengths) < n_channels:
        raise BrokenContract("The unmixing matrix is singular: its rows must be independent.")
    _number(result.iterations, "iterations")
    return replace(result, matrix=matrix, converged=bool(_number(result.converged, "converged")))


def _checked_places(given: Any) -> tuple[Place, ...]:
    try:
        places = [Place(*entry) for entry in given]
    except TypeError:
        raise BrokenContract("`places` must list a `(position_mm, radius_mm)` a source.") from None
    for place in places:
        if _checked_array(place.radius_mm, (), "place's radius") < 0:
            raise BrokenContract(f"A place's radius cannot be negative, as {place.radius_mm} is.")
        if not 0 <= (_number(place.stability, "stability") or 0) <= 1:
            raise BrokenContract(f"`stability` must be a probability, not {place.stability}.")
    return tuple(
        Place(
            _checked_array(place.position_mm, (3,), "place's position"),
            float(place.radius_mm),
            _number(place.stability, "stability"),
            _number(place.pair, "pair"),
        )
        for place in places
    )


def _number(value: Any, name: str) -> Any:
    """A Python number or None, since anything else would break the tables of every method."""
    if value is None:
        return None
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "bfiu":
        raise BrokenContract(f"`{name}` must be one real number, not {value!r:.60}.")
    return array.item()


def _checked_array(values: Any, shape: tuple[int, ...], name: str) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "fiu":
        raise BrokenContract(f"The {name} must hold real numbers, not {array.dtype}.")
    if array.shape != shape:
        raise BrokenContract(f"The {name} must have shape {shape}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise BrokenContract(f"The method returned NaN or infinity in its {name}.")
    return array.astype(float, copy=False)
