"""Reads an echo's axes from a DataArray, and labels its image with coordinates."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tessar._messages import UsageError
from tessar._options import is_instance

_FREQUENCY_NAMES = ("frequency", "frequencies", "freq")
_ANGLE_NAMES = ("angle", "aspect", "azimuth", "theta")
_HERTZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9, "thz": 1e12}
_DEGREES = {
    **dict.fromkeys(("deg", "degree", "degrees", "°"), 1.0),
    **dict.fromkeys(("rad", "radian", "radians"), 180 / np.pi),
}
# The keywords that take precedence over the coordinate of each kind.
_FREQUENCY_KEYWORDS = (
    *("frequencies", "start_frequency", "frequency_step", "fmcw_slope", "frequency_index"),
    "range_matrix",
)
_ANGLE_KEYWORDS = (
    *("angle_step", "positions", "rail", "arc", "scanner", "burst_index", "azimuth_matrix"),
)


def is_data_array(value: object) -> bool:
    return is_instance(value, "xarray", "DataArray")


def _find_dimension(echo: Any, names: tuple[str, ...]) -> Any:
    """Returns the dimension of `echo` that has one of `names` in any letter case, or None."""
    return next((name for name in echo.dims if str(name).lower() in names), None)


def _convert_coordinate(coordinate: Any, factors: Mapping[str, float], keyword: str) -> Any:
    """Returns the values of `coordinate` times the factor of its attribute "units"."""
    unit = str(coordinate.attrs.get("units", ""))
    if unit.lower() not in factors:
        raise UsageError(
            f'the coordinate "{coordinate.name}" has the units "{unit}"; set its attribute "units" '
            f"to one of {', '.join(factors)}, or give {keyword}="
        )
    return coordinate.to_numpy().astype(float) * factors[unit.lower()]


def _read_frequencies(coordinate: Any) -> Any:
    """Returns the frequencies in Hz, or None if `coordinate` only counts the samples."""
    values = coordinate.to_numpy()
    if "units" not in coordinate.attrs:
        if values.dtype.kind not in "iuf" or np.array_equal(values, np.arange(len(values))):
            return None
        if values.min() >= _HERTZ["mhz"]:  # No other unit gives a radar such numbers.
            return values.astype(float)
    return _convert_coordinate(coordinate, _HERTZ, "frequencies")


def _read_angle_step(coordinate: Any) -> float | None:
    """Returns the step of even angles in degrees, or None if `coordinate` only counts bursts."""
    is_index = np.array_equal(coordinate, np.arange(coordinate.size))
    if coordinate.size < 2 or (is_index and "units" not in coordinate.attrs):
        return None
    degrees = np.unwrap(_convert_coordinate(coordinate, _DEGREES, "angle_step"), period=360)
    even, step = np.linspace(degrees[0], degrees[-1], len(degrees), retstep=True)
    if not abs(degrees - even).max() < abs(step) / 20:
        raise UsageError(
            f'the coordinate "{coordinate.name}" is not in even steps; give positions= for '
            "back-projection, or angle_step= to treat it as even"
        )
    return float(step)


def read_echo_axes(echo: Any, keywords: dict[str, Any]) -> Any:
    """Sets the `keywords` that the dimensions and coordinates of the DataArray `echo` imply.

    A keyword that the caller has given is kept. Returns `echo` with the dimension of any stack
    first.
    """
    frequency = _find_dimension(echo, _FREQUENCY_NAMES)
    angle = _find_dimension(echo, _ANGLE_NAMES)
    if echo.ndim == 3 and frequency is not None and angle is not None:
        echo = echo.transpose(..., *(name for name in echo.dims if name in (frequency, angle)))
    if frequency is not None and (keywords.get("scanner") or frequency in echo.dims[:-2]):
        echo = echo.transpose(..., frequency)
    if keywords["frequency_axis"] is None and echo.ndim > 1 and frequency == echo.dims[-2]:
        keywords["frequency_axis"] = "rows"

    def is_unset(names: tuple[str, ...]) -> bool:
        return all(keywords.get(name) is None for name in names)

    if frequency in echo.coords and is_unset(_FREQUENCY_KEYWORDS):
        keywords["frequencies"] = _read_frequencies(echo[frequency])
    if angle in echo.coords and is_unset(_ANGLE_KEYWORDS) and not is_unset(_FREQUENCY_KEYWORDS):
        keywords["angle_step"] = _read_angle_step(echo[angle])
    return echo


def label_image(pixels: Any, report: Any, echo: Any) -> Any:
    """Returns `pixels` as a DataArray with the axes in `report`, which is a list for a stack.

    A stack keeps the first dimension of `echo`, and every result keeps its scalar coordinates.
    """
    import xarray as xr

    reports = report if isinstance(report, list) else [report]
    axes = reports[0]["axes"]
    if any(other["axes"] != axes for other in reports):
        raise UsageError("the stack's images have different axes; image each echo separately")
    dimensions = list(echo.dims[:1]) if isinstance(report, list) else []
    coordinates = {
        name: coordinate.variable
        for name, coordinate in echo.coords.items()
        if set(coordinate.dims) <= set(dimensions)
    }
    if "frames" in reports[0]:
        dimensions.append("frame")
        first_bursts = [frame["bursts"][0] for frame in reports[0]["frames"]]
        coordinates["first_burst"] = xr.Variable("frame", first_bursts)
    scales = [axes[key] for key in ("slices", "rows", "columns") if key in axes]
    for scale, count in zip(scales, pixels.shape[len(dimensions) :], strict=True):
        name = scale["name"].lower().replace("-", "_").replace(" ", "_")
        values = scale["first"] + scale["step"] * np.arange(count)
        dimensions.append(name)
        if scale["unit"]:
            coordinates[name] = xr.Variable(name, values, {"units": scale["unit"]})
    return xr.DataArray(pixels, coordinates, dimensions, "image")
