"""Source maps on the template brain, drawn into given axes.

Positions are MNI millimetres, and the subject's left is on the left. The pictures come from files
that nilearn ships; its own plotting takes about a second a view, and a figure here has dozens.

Maps are interpolated between the points and keep their values at them, so no peak moves or fades.
No value is negative.
"""

import json
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from eegbench.core.folders import package_file
from eegbench.core.records import Array
from eegbench.heads.templates import mni_volume
from eegbench.heads.volumes import Lattice, lattice_of
from eegbench.report.style import BLUE, Axes

View = Literal["sagittal", "coronal", "axial"]
VIEWS: tuple[View, ...] = ("sagittal", "coronal", "axial")

_LIMITS_MM = np.array([(-80.0, 80.0), (-114.0, 82.0), (-76.0, 90.0)])
_PIXEL_MM = 1.0
# Each of nilearn's line drawings, with the scale and offset that take it to MNI millimetres.
_DRAWINGS = {
    "sagittal": ("side", (0.38, 0.38), (-108, -70)),
    "coronal": ("back", (0.39, 0.39), (-73, -73)),
    "axial": ("top", (0.36, 0.37), (-71, -107)),
}
# Without a threshold, values below this share of the maximum fade, so that the anatomy shows.
_FADING = 0.35


class Scale(NamedTuple):
    """Colours run from `threshold`, below which nothing shows, to `highest`."""

    threshold: float
    highest: float


def shown_axes(view: View) -> list[int]:
    """Which of x, y and z run across and up a view."""
    return [axis for axis in range(3) if axis != VIEWS.index(view)]


def aspect(view: View) -> float:
    """A view's width over its height, for laying out a figure."""
    width, height = np.ptp(_LIMITS_MM[shown_axes(view)], axis=1)
    return float(width / height)


def colours(values: Array, scale: Scale) -> Array:
    """RGBA for each value: light for weak and dark for strong, which survives printing in grey."""
    from matplotlib import colormaps

    threshold, highest = scale
    levels = ((values - threshold) / ((highest - threshold) or 1)).clip(0, 1)
    rgba = colormaps["inferno_r"]((0.08 if threshold else 0.03) + 0.8 * levels)
    rgba[..., 3] = values >= threshold if threshold else np.minimum(levels / _FADING, 1)
    return rgba


def colour_scale() -> Any:
    """The colours from 0 to 1 without a threshold, for `figure.colorbar`."""
    from matplotlib import cm, colors

    rgba = colours(np.linspace(0, 1, 256), Scale(0.0, 1.0))
    return cm.ScalarMappable(colors.Normalize(0, 1), colors.ListedColormap(rgba))


def overlay(grey: Array, rgba: Array) -> Array:
    """Colours laid over a grey picture, as RGB."""
    return grey[..., None] + rgba[..., 3:] * (rgba[..., :3] - grey[..., None])


def draw_slice(
    axes: Axes,
    points_mm: Array,
    values: Array,
    at_mm: float,
    view: View = "sagittal",
    scale: Scale | None = None,
) -> None:
    """Draw a slice of `values` (n_points,) on the template's MRI, `at_mm` along the view.

    scale: by default, from 0 to the maximum.
    """
    hidden = VIEWS.index(view)
    lattice = lattice_of(points_mm)
    layer = round((at_mm - lattice.origin_mm[hidden]) / lattice.voxel_mm)
    plane, filled = (
        volume.take(layer, hidden, mode="clip")
        for volume in (lattice.volume(values), lattice.point >= 0)
    )
    plane, filled = _grown(plane, filled)
    rgba = _painted(view, lattice, plane, filled, scale or Scale(0.0, values.max()))

    anatomy, origin = mni_volume("t1")
    layers = np.moveaxis(anatomy, hidden, 0)  # `take` would copy the whole volume into C order.
    section = layers[np.clip(round(at_mm - origin[hidden]), 0, len(layers) - 1)] / 255
    grey = np.where(section > 0, np.minimum(0.3 + 0.72 * section, 1), _backdrop(hidden))
    for index, axis in enumerate(shown_axes(view)):
        voxels = (_pixels_mm(axis) - origin[axis]).round().astype(int)
        grey, section = (plane.take(voxels, index, mode="clip") for plane in (grey, section))
    rgba[section == 0, 3] = 0
    _show(axes, view, overlay(grey, rgba))


def draw_projection(
    axes: Axes, points_mm: Array, values: Array, view: View, scale: Scale, *, glass: bool
) -> None:
    """Draw the strongest of `values` (n_points,) along the line of sight.

    glass: in the template's outlines, or else, for a person's own head, on the points' shadow.
    """
    from matplotlib.patches import PathPatch

    hidden, lattice = VIEWS.index(view), lattice_of(points_mm)
    plane, filled = lattice.volume(values).max(axis=hidden), lattice.point.max(axis=hidden) >= 0
    rgba = _painted(view, lattice, plane, filled, scale)
    across, up = (_cubic(lattice, axis) for axis in shown_axes(view))
    shadow = (across @ filled @ up.T > 0.5) & (not glass)
    _show(axes, view, overlay(np.where(shadow, 0.88, 1.0), rgba))
    for width, lines in _outlines(view).items() if glass else ():
        # add_patch would measure every curve, to widen limits that are already set.
        axes.add_artist(PathPatch(lines, fill=False, linewidth=width, edgecolor="0.2", alpha=0.7))


def centring(points_mm: Array) -> Array:
    """The shift that brings points in any frame to the middle of the views."""
    return _LIMITS_MM.mean(axis=1) - (points_mm.min(axis=0) + points_mm.max(axis=0)) / 2


def mark_ball(axes: Axes, view: View, centre_mm: Array, radius_mm: float) -> None:
    from matplotlib.patches import Circle

    centre = tuple(centre_mm[shown_axes(view)])
    axes.add_artist(Circle(centre, radius_mm, ec=BLUE, fc=(BLUE, 0.12), lw=0.8, ls="--"))


def mark_point(axes: Axes, view: View, point_mm: Array, size: float = 6) -> None:
    """Mark a position or (n, 3) of them, such as a peak or the true sources."""
    ring(axes, np.reshape(point_mm, (-1, 3))[:, shown_axes(view)], size)


def ring(axes: Axes, places: Array, size: float = 6, alpha: float = 1) -> None:
    """Mark (n, 2) places so that they show on any colour."""
    stroke = min(size / 6, 1.0)
    for colour, width in (("white", 2 * stroke), (BLUE, stroke)):
        lines = axes.plot(*places.T, "o", ms=size, mfc="none", color=colour, mew=width, alpha=alpha)
        lines[0].set_clip_on(False)


def mark_sides(axes: Axes, letters: str = "LR") -> None:
    """Letter left and right, in a coronal or axial view."""
    for letter, x, side in zip(letters, (0.0, 1.0), ("left", "right"), strict=True):
        axes.text(x, 1, letter, transform=axes.transAxes, ha=side, va="top", size=7, color="0.3")


def _painted(view: View, lattice: Lattice, plane: Array, filled: Array, scale: Scale) -> Array:
    """A plane of voxels as (across, up, RGBA) pixels. `filled` marks those that hold a point."""
    across, up = (_cubic(lattice, axis) for axis in shown_axes(view))
    cover = across @ filled @ up.T
    inside = cover > 0.5
    # Dividing by the cover keeps the empty voxels beyond from dimming the map.
    smooth = across @ plane @ up.T / np.where(inside, cover, np.inf)
    smooth = smooth.clip(min(plane.min(), 0), max(plane.max(), 0))
    if threshold := scale.threshold:
        # A point that barely passes, among zeros, would otherwise shrink to nothing.
        passing = across @ (np.abs(plane) >= threshold) @ up.T > 0.6
        smooth = np.where(passing, np.sign(smooth) * np.maximum(np.abs(smooth), threshold), smooth)
    return colours(smooth, scale)


def _grown(plane: Array, filled: Array) -> tuple[Array, Array]:
    """Give empty voxels their neighbours' mean: a grid in the grey matter is full of holes."""
    across, up = (np.eye(n) + (np.eye(n, k=1) + np.eye(n, k=-1)) / 2 for n in plane.shape)
    weight = across @ filled @ up
    grown = filled | (weight >= 1)
    return np.where(filled, plane, across @ plane @ up / np.where(grown, weight, np.inf)), grown


def _cubic(lattice: Lattice, axis: int) -> Array:
    """(pixel, voxel) weights of Keys's cubic convolution, which passes through the values."""
    voxels = (_pixels_mm(axis) - lattice.origin_mm[axis]) / lattice.voxel_mm
    x = np.abs(voxels[:, None] - np.arange(lattice.point.shape[axis]))
    return np.select([x < 1, x < 2], [(1.5 * x - 2.5) * x**2 + 1, (1 - x) * (x - 2) ** 2 / 2])


def _pixels_mm(axis: int) -> Array:
    return np.arange(_LIMITS_MM[axis, 0], _LIMITS_MM[axis, 1] + _PIXEL_MM / 2, _PIXEL_MM)


def _show(axes: Axes, view: View, rgb: Array) -> None:
    (left, right), (bottom, top) = _LIMITS_MM[shown_axes(view)] + np.array([-0.5, 0.5]) * _PIXEL_MM
    image = (255 * rgb.swapaxes(0, 1)).round().astype(np.uint8)
    axes.imshow(image, extent=(left, right, bottom, top), origin="lower", interpolation="bilinear")
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()


@cache
def _backdrop(hidden: int) -> Array:
    """The whole brain's shadow, which shows where a slice near its edge lies."""
    return np.where(mni_volume("t1")[0].any(axis=hidden), 0.94, 1.0)


@cache
def _outlines(view: View) -> dict[float, Any]:
    """A view's line drawing as one path per line width: the contours, and the sulci."""
    from matplotlib.path import Path

    kinds = {2: Path.LINETO, 3: Path.CURVE3, 4: Path.CURVE4}
    name, scale, offset = _DRAWINGS[view]
    file = package_file("nilearn", f"plotting/glass_brain_files/brain_schematics_{name}.json")
    curves: dict[float, list[list[list[float]]]] = {}
    for line in json.loads(file.read_bytes())["paths"]:
        width = 0.55 if line["edgecolor"] == "#000000" and line["linewidth"] > 1 else 0.2
        curves.setdefault(width, []).extend(item["pts"] for item in line["items"])
    return {
        width: Path(
            np.concatenate(pieces) * scale + offset,
            [code for p in pieces for code in [Path.MOVETO] + [kinds[len(p)]] * (len(p) - 1)],
        )
        for width, pieces in curves.items()
    }
