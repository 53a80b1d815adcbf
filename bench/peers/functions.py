"""The inputs and helpers that functions.txt names."""

import importlib
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
SIDE = 2048
GEOREFERENCING = {"transform": (5e5, 10, 0, 5e6, 0, -10), "crs": "EPSG:32633"}
LIBRARIES = {
    "cv2": "OpenCV",
    "ndimage": "SciPy",
    "bottleneck": "Bottleneck",
    "xrspatial": "xarray-spatial",
}
_rng = np.random.default_rng(1)


def _make_floats(*layers: int) -> Array:
    """Returns random float32 cells from 0.05 to 0.95, with `layers` as the leading dimensions."""
    return 0.05 + 0.9 * _rng.random((*layers, SIDE, SIDE), np.float32)


def _make_classes(*layers: int) -> Array:
    """Returns random class codes from 0 to 7, with `layers` as the leading dimensions."""
    return _rng.integers(0, 8, (*layers, SIDE, SIDE), np.uint8)


def _make_heights() -> Array:
    axis = np.arange(SIDE, dtype=np.float32)
    return np.asarray(400 + 300 * np.sin(axis / 90)[:, None] * np.cos(axis / 70) + _make_floats())


def _make_zones() -> Array:
    """Returns a raster of zone IDs, with one zone per block of 128 x 128 cells."""
    block = np.arange(SIDE, dtype=np.uint16) // 128
    return np.asarray(16 * block[:, None] + block)


def _make_sea_levels() -> Array:
    """Returns 240 hourly layers of a semidiurnal tide on 128 x 128 cells."""
    tide = np.cos(np.arange(240, dtype=np.float32) * 0.506)
    return np.asarray(tide[:, None, None] * _make_floats()[:128, :128])


INPUTS: dict[str, Callable[[], Array]] = {
    "a": _make_floats,
    "b": _make_floats,
    "k": _make_classes,
    "m": _make_classes,
    "z": lambda: _make_floats() + 1j * _make_floats(),
    "s": lambda: _make_floats(12),
    "t": lambda: _make_classes(12),
    "dem": _make_heights,
    "zones": _make_zones,
    "sea": _make_sea_levels,
}


def make_times(arrays: dict[str, Array]) -> dict[str, str]:
    """Returns the `times=` argument that dates the stacks among `arrays`."""
    hours = {"s": 24, "sea": 1}
    return {
        name: ",".join(
            (datetime(2024, 1, 1) + timedelta(hours=hours[name] * layer)).isoformat()
            for layer in range(len(array))
        )
        for name, array in arrays.items()
        if name in hours
    }


def make_disc(radius: int) -> Array:
    """Returns a circular convolution kernel: 1 within `radius` cells of its centre, else 0."""
    axis = np.arange(-radius, radius + 1)
    return np.asarray(np.hypot(axis, axis[:, None]) <= radius, np.float32)


def to_data_array(cells: Array) -> object:
    """Wraps `cells` in an xarray DataArray with coordinates 10 m apart."""
    axis = 10.0 * np.arange(SIDE)
    return importlib.import_module("xarray").DataArray(cells, {"y": -axis, "x": axis}, ("y", "x"))
