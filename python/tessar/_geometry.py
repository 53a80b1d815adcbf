"""Converts the radar functions' array arguments and grids to what the library reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tessar import _core, _gpu
from tessar._job import Array, align_array
from tessar._messages import UsageError
from tessar._options import get_option_name, is_path

ScanRange = tuple[float, float] | tuple[float, float, float] | str
"""The first and the last antenna coordinate, and optionally the step."""
Grid = Sequence[tuple[float, float, float] | Array | float] | str
"""For x, y and optionally z: (first, last, step), an array of even coordinates, or a number."""


def copy_to_numpy(name: str, value: Any) -> Array:
    """Returns `value` as a host array, which may be masked. Raises unless it contains numbers."""
    value = value.compute() if hasattr(value, "compute") else value
    array = np.asanyarray(_gpu.copy_to_host(value) if _gpu.is_torch_or_cupy(value) else value)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must contain numbers, but has the dtype {array.dtype}")
    return array


def convert_matrix(name: str, value: Any, fill_value: float, *, allows_cube: bool = False) -> Array:
    """Returns a float64 or complex array on the host, with `fill_value` in its masked cells.

    It has two axes, or three if `allows_cube` is set or the last holds real I and Q parts.
    """
    array = copy_to_numpy(name, value)
    has_parts = array.dtype.kind != "c" and array.shape[-1:] == (2,)
    if array.ndim > (3 if allows_cube or has_parts else 2):
        raise UsageError(f"{name} must be a matrix, but has {array.ndim} axes")
    if array.dtype not in (np.complex64, np.complex128):
        array = array.astype(complex if array.dtype.kind == "c" else float, copy=False)
    return align_array(np.atleast_2d(np.ma.filled(array, fill_value)))


def _convert_axis(axis: Any) -> Any:
    """Returns an array of coordinates as (first, last, step), and any other `axis` unchanged."""
    if not getattr(axis, "shape", ()):
        return axis
    values = copy_to_numpy("grid", axis)
    if values.ndim != 1 or len(values) == 0:
        raise UsageError(f"grid needs a vector for each axis, but one has the shape {values.shape}")
    first, last = float(values[0]), float(values[-1])
    step = (last - first) / (len(values) - 1) if len(values) > 1 else 1.0
    tolerance = 1e-6 * abs(step) + 4 * np.spacing(abs(values).max())
    if abs(values - np.linspace(first, last, len(values))).max() > tolerance:
        raise UsageError(f"grid needs evenly spaced axes, but that from {first} to {last} is not")
    return first, last, step


def convert_geometry(
    keywords: dict[str, Any], types: Mapping[str, str] = _core.image_options
) -> dict[str, Array]:
    """Replaces the arrays in `keywords` by paths such as "<mask>", and returns them by those paths.

    It also replaces the coordinate arrays of a grid by their ranges. `types` is an option table.
    """
    if isinstance(keywords.get("grid"), list | tuple):
        keywords["grid"] = [_convert_axis(axis) for axis in keywords["grid"]]
    arrays = {}
    for keyword, value in keywords.items():
        is_matrix = types.get(get_option_name(keyword)) == "matrix"
        if is_matrix and value is not None and not is_path(value):
            keywords[keyword] = f"<{keyword}>"
            is_weight = keyword in ("mask", "azimuth_matrix", "range_matrix")
            arrays[f"<{keyword}>"] = convert_matrix(
                keyword, value, 0 if is_weight else np.nan, allows_cube=keyword == "background"
            )
    return arrays
