"""Builds the request of tessar.calc or tessar.zonal from its inputs and options."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tessar import _core, _gpu, _job
from tessar._inputs import classify_inputs, convert_transform, find_names
from tessar._messages import UsageError
from tessar._options import OptionValues, is_instance

if TYPE_CHECKING:
    from tessar._xarray import LabelledInputs


def reject_unused_inputs(expression: str, inputs: Mapping[str, Any], like: object) -> None:
    """Raises for an input that `expression` does not use, which is probably a misspelt option.

    Exempt are those that may define the grid: arrays, `like`, and all inputs if none is used.
    """
    unused = inputs.keys() - find_names(expression)
    for name in unused if len(unused) < len(inputs) else ():
        if name != like and not getattr(inputs[name], "ndim", 0):
            raise UsageError(f"{name} is not an option, and the expression does not use it")


def format_crs(crs: object) -> str:
    """Returns `crs` as text that GDAL reads, with an integer as an EPSG code."""
    return f"EPSG:{crs}" if isinstance(crs, int | np.integer) else str(crs or "")


def _check_crs_of_files(request: _job.Request) -> None:
    """Raises if the request's CRS contradicts that of its first file, as it has no arrays."""
    name = request.files[0][0]
    options = [
        (key, text)
        for key, text in request.options
        if key in ("from", "to") or (key == "input" and text.startswith(f"{name}:"))
    ]
    plain = request._replace(
        expression=name,
        options=(*options, ("extent", "union"), ("like", name)),
        files=request.files[:1],
        is_zonal=False,
    )
    try:
        own_crs = _job.compile_job(plain, _job.NO_ARRAYS).crs
    except UsageError:  # A vector file has no grid. The job itself reports other errors.
        return
    if own_crs and not _core.is_crs_compatible(request.crs, own_crs, False):
        raise UsageError(
            "crs= contradicts the CRS of the input files; target_crs= warps them, "
            "and input={NAME: {'crs': ...}} corrects a file's CRS"
        )


def build_request(
    expression: str,
    inputs: Mapping[str, Any],
    options: OptionValues,
    transform: Any,
    crs: object,
    *,
    is_zonal: bool = False,
) -> "tuple[_job.Request, dict[str, Any], LabelledInputs | None]":
    """Returns the request, the plain arrays of `inputs`, and the labels of any DataArrays."""
    arrays, files, constants, is_plain = classify_inputs(expression, inputs)
    is_masked = files or (not is_plain and any(map(np.ma.isMaskedArray, arrays.values())))
    request = _job.Request(
        expression,
        options,
        files,
        constants,
        None if transform is None else convert_transform(transform),
        "" if crs is None else format_crs(crs),
        _job.MASK if is_masked else _job.MASK_IF_NEEDED,
        bool(files) or (bool(options) and _names_file(options, inputs)),
        (),
        is_zonal,
    )
    if files and request.crs and not arrays:
        _check_crs_of_files(request)
    if is_plain or not any(is_instance(item, "xarray", "DataArray") for item in arrays.values()):
        return request, arrays, None
    from tessar._xarray import LabelledInputs

    labelled = LabelledInputs(arrays, request)
    cells = {name: labelled.get_cells(name, array) for name, array in arrays.items()}
    return labelled.request, cells, labelled


def _names_file(options: OptionValues, inputs: Mapping[str, Any]) -> bool:
    """Returns whether `options` name a file that defines the result's grid or area."""
    return any(name == "clip" or (name == "like" and text not in inputs) for name, text in options)


def convert_to_numpy(arrays: Mapping[str, Any]) -> dict[str, _job.Array]:
    return {
        name: _gpu.copy_to_host(array) if _gpu.is_torch_or_cupy(array) else np.asanyarray(array)
        for name, array in arrays.items()
    }
