"""Classifies the inputs of tessar.calc as arrays, files and constants."""

import functools
import math
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tessar._messages import UsageError
from tessar._options import get_paths, is_instance

_LAYER_REDUCTION = re.compile(r"\b(sum|mean|min|max|median|std|variance|count)\(\s*(\w+)\s*\)")


@functools.lru_cache
def find_names(expression: str) -> frozenset[str]:
    """Returns all identifiers and numbers in `expression`."""
    return frozenset(re.findall(r"\w+", expression))


@functools.lru_cache
def _find_layer_reductions(expression: str) -> list[tuple[str, str]]:
    """Returns the function and the variable of each call such as `mean(a)`."""
    return _LAYER_REDUCTION.findall(expression)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | complex) or getattr(value, "ndim", None) == 0


def _format_literal(value: Any) -> str:
    """Formats a scalar as a literal of the expression language, with NaN as `nodata`."""
    value = value.compute() if hasattr(value, "compute") else value
    number = (
        math.nan if np.ma.is_masked(value) else value.item() if hasattr(value, "item") else value
    )
    if isinstance(number, complex):
        return f"complex({_format_literal(number.real)}, {_format_literal(number.imag)})"
    return "nodata" if isinstance(number, float) and math.isnan(number) else repr(number)


def _concatenate_layers(name: str, layers: Sequence[Any]) -> Any:
    """Stacks the `layers` of the input `name` along a new first axis, in their array library."""
    if any(is_instance(layer, "xarray", "DataArray") for layer in layers):
        from tessar import _xarray

        return _xarray.concatenate_layers(name, layers)
    types = {"dask.array": "Array", "torch": "Tensor", "cupy": "ndarray", "numpy.ma": "MaskedArray"}
    for module_name, class_name in types.items():
        if any(is_instance(layer, module_name, class_name) for layer in layers):
            return sys.modules[module_name].stack(layers)
    return np.asarray(layers)


def classify_inputs(
    expression: str, inputs: Mapping[str, Any]
) -> tuple[dict[str, Any], tuple[tuple[str, str], ...], str, bool]:
    """Returns the arrays, the (name, path) pairs of the files, a script that defines the constants,
    and True if all arrays are known to be plain, unmasked NumPy arrays."""
    arrays, constants, number_lists, is_plain = {}, [], {}, True
    files: list[tuple[str, str]] = []
    for name, value in inputs.items():
        if not name.isidentifier():
            raise UsageError(f"{name!r} is not a valid input name")
        if isinstance(value, np.ndarray) and value.ndim > 0:
            arrays[name], is_plain = value, is_plain and type(value) is np.ndarray
        elif paths := get_paths(value):
            files += [(name, path) for path in paths]
        elif _is_number(value):
            constants.append(f"{name} = {_format_literal(value)}")
        elif not isinstance(value, list | tuple):
            arrays[name], is_plain = value, False
        elif all(map(_is_number, value)):
            number_lists[name] = value
        else:
            arrays[name], is_plain = _concatenate_layers(name, value), False
    for name, value in number_lists.items():
        if files or any(np.ndim(array) > 1 for array in arrays.values()):
            constants.append(f"{name} = [{', '.join(map(_format_literal, value))}]")
        else:
            arrays[name] = np.asarray(value)
    for function, name in _find_layer_reductions(expression):
        if name in arrays and np.ndim(arrays[name]) < 3:
            raise UsageError(
                f"{function}({name}) reduces across layers, but {name} has only one; "
                f"see global_{function.replace('median', 'percentile')}"
            )
    return arrays, tuple(files), "\n".join(constants), is_plain


def convert_transform(transform: Any) -> tuple[float, ...]:
    """Returns the six coefficients in GDAL's order. Rejects six numbers in rasterio's order."""
    terms = tuple(transform.to_gdal() if hasattr(transform, "to_gdal") else transform)
    if len(terms) != 6 or (terms[1] == terms[3] == 0 and terms[0] and terms[4]):
        raise UsageError(
            "transform must be an Affine or six numbers in GDAL's order; "
            "for numbers in rasterio's order, pass Affine(*numbers[:6])"
        )
    return terms
