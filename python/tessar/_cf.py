"""Describes a DataArray to the library, which interprets its CF metadata."""

import functools
import json
import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from tessar import _core

_MISSING_DATA_ATTRIBUTES = ("_FillValue", "missing_value", "nodata", "_Unsigned")
_PACKING_ATTRIBUTES = ("scale_factor", "add_offset")
_RANGE_ATTRIBUTES = ("valid_range", "valid_min", "valid_max")
_GRID_MAPPING_ATTRIBUTES = {"crs_wkt", "spatial_ref", "grid_mapping_name"}
_SECONDS = "seconds since 1970-01-01"


class Layout(NamedTuple):
    """The axes, grid and dates that the library finds in an array's coordinates."""

    grid_axes: tuple[int, int]  # The indices of the rows' and the columns' dimensions.
    unit_sizes: tuple[float, float]  # The units of their coordinates, in those of `transform`.
    transform: list[float] | None
    crs: str
    is_crs_implied: bool  # Only coordinates in degrees say that it is WGS 84.
    time_name: str  # The coordinate that dates the layers, or "".
    dates: list[str | None]  # One for each layer.


class Encoding(NamedTuple):
    """How stored cells map to physical values."""

    dtype: str
    missing_values: list[float]
    valid_range: tuple[float, float] | None  # In stored values.
    scale: float
    offset: float


def _get_type_name(dtype: np.dtype[Any]) -> str:
    return "float32" if dtype.name == "float16" else dtype.name


def _convert_numbers(numbers: np.ndarray[Any, Any]) -> tuple[str, list[object]]:
    """Returns the dtype and the values of `numbers`, with a text for each that JSON lacks."""
    values = numbers.ravel().tolist()
    if not np.isfinite(numbers).all():
        values = [value if math.isfinite(value) else str(value) for value in values]
    return _get_type_name(numbers.dtype), values


def _convert_attributes(attributes: Mapping[Any, Any]) -> dict[str, object]:
    converted: dict[str, object] = {}
    for name, value in attributes.items():
        try:
            numbers = np.asarray(value)
        except ValueError:  # A ragged list is not a CF attribute.
            continue
        is_numeric = numbers.dtype.kind in "iuf"
        converted[str(name)] = _convert_numbers(numbers) if is_numeric else str(value)
    return converted


def _convert_coordinate(name: Hashable, coordinate: xr.Variable, axis: int) -> dict[str, object]:
    """Describes a coordinate of dimension `axis`. Decoded times are encoded as seconds again."""
    values, attributes = coordinate.to_numpy(), dict(coordinate.attrs)
    if values.dtype.kind == "M":
        values = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        attributes |= {"units": _SECONDS, "calendar": "proleptic_gregorian"}
    elif values.dtype.kind == "m":
        values, attributes["units"] = values / np.timedelta64(1, "h"), "hours"
    elif calendar := getattr(values[0], "calendar", None):
        epoch = values[0].replace(year=1970, month=1, day=1, hour=0, minute=0, second=0)
        values = np.array(
            [(time - epoch.replace(microsecond=0)).total_seconds() for time in values]
        )
        attributes |= {"units": _SECONDS, "calendar": calendar}
    fields = {"name": str(name), "axis": axis, "attributes": _convert_attributes(attributes)}
    if values.dtype.kind in "iuf":
        return fields | {"values": _convert_numbers(values)}
    return fields | {"texts": [str(value) for value in values]}


def index_coordinates(coordinate: xr.Variable) -> dict[object, int]:
    """Returns the index of each value of `coordinate`, in the form that the library reports it."""
    values = coordinate.to_numpy()
    values = values / np.timedelta64(1, "h") if values.dtype.kind == "m" else values
    is_numeric = values.dtype.kind in "iuf"
    return {float(str(value)) if is_numeric else str(value): i for i, value in enumerate(values)}


def is_grid_mapping(coordinate: xr.DataArray | xr.Variable) -> bool:
    return not _GRID_MAPPING_ATTRIBUTES.isdisjoint(coordinate.attrs)


def format_variable(array: xr.DataArray, input_name: str = "") -> str:
    """Returns the metadata of `array` as JSON. A vector is described as one row."""
    dimensions = ["row"] * (array.ndim == 1) + [str(name) for name in array.dims]
    variables = {name: coordinate.variable for name, coordinate in array.coords.items()}
    mapping = dict(next((item.attrs for item in variables.values() if is_grid_mapping(item)), {}))
    mapping.pop("GeoTransform", None)  # Slicing the array does not update it.
    return json.dumps(
        {
            "input": input_name,
            "name": str(array.name or ""),
            "attributes": _convert_attributes(array.attrs),
            "dimensions": dimensions,
            "shape": (1,) * (array.ndim == 1) + array.shape,
            "coordinates": [
                _convert_coordinate(name, item, dimensions.index(str(item.dims[0])))
                for name, item in variables.items()
                if item.ndim == 1 and item.size > 0
            ],
            "grid_mapping": _convert_attributes(mapping),
        }
    )


@functools.lru_cache(maxsize=16)
def _describe_layout(description: str) -> Layout:
    return Layout(**_core.describe_layout(description))


def read_layout(array: xr.DataArray) -> Layout:
    return _describe_layout(format_variable(array))


def is_crs_compatible(crs: str, layout: Layout) -> bool:
    """Returns whether an array with `layout` can be in `crs`. Either CRS may be unknown."""
    if not crs or not layout.crs or crs == layout.crs:
        return True
    return _core.is_crs_compatible(crs, layout.crs, layout.is_crs_implied)


def _read_encoding(attributes: Mapping[Any, Any], dtype: np.dtype[Any]) -> Encoding:
    names = (*_MISSING_DATA_ATTRIBUTES, *_PACKING_ATTRIBUTES, *_RANGE_ATTRIBUTES)
    relevant = {name: attributes[name] for name in names if attributes.get(name) is not None}
    text = json.dumps(_convert_attributes(relevant))
    return Encoding(**_core.describe_encoding(text, _get_type_name(dtype)))


def _remove_attributes(array: xr.DataArray, names: tuple[str, ...]) -> xr.DataArray:
    result = array.copy(deep=False)
    result.attrs = {name: value for name, value in array.attrs.items() if name not in names}
    return result


def _apply_decoded_range(array: xr.DataArray) -> xr.DataArray:
    """Applies the valid range of an array that xarray has decoded, but not otherwise changed.

    Arithmetic keeps the attributes and drops the encoding, so without one the range may be stale.
    """
    unlimited = _remove_attributes(array, _RANGE_ATTRIBUTES)
    if "dtype" not in array.encoding:
        return unlimited
    stored_type = np.dtype(array.encoding["dtype"])
    encoding = _read_encoding(array.encoding | array.attrs, stored_type)
    if encoding.valid_range is None:
        return unlimited
    low, high = sorted(limit * encoding.scale + encoding.offset for limit in encoding.valid_range)
    margin = abs(encoding.scale) / 2 * (stored_type.kind != "f")
    is_valid = (array >= low - margin) & (array <= high + margin)
    return unlimited.where(is_valid).assign_attrs(unlimited.attrs)


def decode_cells(array: xr.DataArray, *, completely: bool = False) -> xr.DataArray:
    """Applies the attributes that an input's single NoData value, scale and offset cannot express.

    With `completely`, it also applies those three, so that the cells are physical values.
    """
    if array.dtype.kind not in "iuf":
        return array
    if array.attrs.keys().isdisjoint((*_MISSING_DATA_ATTRIBUTES, *_PACKING_ATTRIBUTES)):
        has_range = not array.attrs.keys().isdisjoint(_RANGE_ATTRIBUTES)
        return _apply_decoded_range(array) if has_range else array
    encoding = _read_encoding(array.attrs, array.dtype)
    if not completely and len(encoding.missing_values) < 2 and encoding.valid_range is None:
        return array
    cells = array.astype(encoding.dtype)
    is_valid = ~cells.isin(np.array(encoding.missing_values, encoding.dtype))
    if encoding.valid_range is not None:
        is_valid &= (cells >= encoding.valid_range[0]) & (cells <= encoding.valid_range[1])
    cells = cells.where(is_valid)
    applied: tuple[str, ...] = (*_MISSING_DATA_ATTRIBUTES, *_RANGE_ATTRIBUTES)
    if completely:
        cells, applied = cells * encoding.scale + encoding.offset, applied + _PACKING_ATTRIBUTES
    return _remove_attributes(cells.assign_attrs(array.attrs), applied)
