"""tessar.calc: checks the arguments, and dispatches on the array library."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from tessar import _core, _gpu, _job, _resident, _vectors
from tessar._inputs import find_names
from tessar._messages import UsageError
from tessar._options import OptionValues, Path, convert_options, is_instance
from tessar._request import build_request, convert_to_numpy, format_crs, reject_unused_inputs

if TYPE_CHECKING:
    from tessar._xarray import LabelledInputs

# fmt: off
_GENERAL_KEYWORDS = ("precision", "input", "times", "extent", "like", "target_crs", "resolution",
                     "bounds", "resample", "window", "projwin", "clip", "from_", "to", "type",
                     "device", "threads", "memory")
_FILE_KEYWORDS = ("format", "co", "nodata", "scale", "offset", "unit", "color_table", "stats",
                  "explain", "preview", "range", "report", "overwrite")
# fmt: on


def _convert_keywords(keywords: dict[str, Any], has_output: bool) -> OptionValues:
    """Converts the options, and rejects one that was probably meant as an input."""
    for keyword, value in keywords.items():
        needs_output = keyword in _FILE_KEYWORDS
        if (needs_output and not has_output) or getattr(value, "ndim", 0) in (2, 3):
            advice = "an input of that name goes in a dict after the expression"
            if keyword in ("nodata", "scale", "offset"):
                advice += f", and an input's {keyword} in input={{NAME: {{'{keyword}': ...}}}}"
            raise UsageError(f"{keyword} is an option{' for output=' * needs_output}; {advice}")
    keywords["target_crs"] = format_crs(keywords.get("target_crs")) or None
    return convert_options(keywords, _core.calc_options)


def _evaluate_other_arrays(
    request: _job.Request,
    arrays: dict[str, Any],
    labelled: "LabelledInputs | None",
    out: _job.Array | None,
) -> tuple[Any, _job.CompiledJob]:
    """Evaluates `request` on Dask, PyTorch, CuPy or other non-NumPy `arrays`."""
    if out is not None:
        raise UsageError("out= works only with NumPy arrays as inputs")
    if any(is_instance(array, "dask.array", "Array") for array in arrays.values()):
        from tessar import _dask

        chunk_request = labelled.make_chunk_request() if labelled else request
        return _dask.evaluate_lazily(request, chunk_request, arrays)
    if any(map(_gpu.is_on_gpu, arrays.values())) and not request.is_regridded():
        return _resident.evaluate_on_gpu(request, arrays)
    tensor = next(filter(_gpu.is_torch_or_cupy, arrays.values()), None)
    if tensor is None:
        return _job.evaluate_on_host(request, convert_to_numpy(arrays))
    request = request._replace(nodata_mode=_job.NAN)
    result, compiled = _job.evaluate_on_host(request, convert_to_numpy(arrays))
    return _gpu.convert_like(tensor, np.asarray(result)), compiled


def calc(
    expression: str,
    inputs: Mapping[str, Any] | None = None,
    /,
    *,
    output: Path | Mapping[str, Path] | None = None,
    out: _job.Array | None = None,
    transform: Any = None,
    crs: object = None,
    precision: str | None = None,
    input: Mapping[str, Mapping[str, object]] | str | None = None,
    times: Path | Sequence[object] | Mapping[str, object] | None = None,
    extent: str | None = None,
    like: Path | None = None,
    target_crs: object = None,
    resolution: float | Sequence[float] | str | None = None,
    bounds: Sequence[float] | str | None = None,
    resample: str | None = None,
    window: Sequence[int] | str | None = None,
    projwin: Sequence[float] | str | None = None,
    clip: Path | Any = None,
    from_: object = None,
    to: object = None,
    type: DTypeLike | None = None,
    device: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    format: str | None = None,
    co: Mapping[str, object] | str | None = None,
    nodata: float | str | None = None,
    scale: float | None = None,
    offset: float | None = None,
    unit: str | Mapping[str, str] | None = None,
    color_table: Path | None = None,
    stats: bool | None = None,
    explain: bool | None = None,
    preview: Path | None = None,
    range: tuple[float, float] | str | None = None,
    report: Path | None = None,
    overwrite: bool | None = None,
    **named_inputs: Any,
) -> Any:
    """Evaluates an expression in raster-calc's language.

    Args:
        expression: The expression, or a script whose last line is the result.
        inputs: Inputs by name, for names that are also keywords of this function.
        **named_inputs: Each is an array, a number, a path, a glob pattern, or a list of those. An
            array has rows and columns, and a stack has a leading axis of layers.
        output: The file to write instead of returning the cells, or a dict of variables and files.
        out: A contiguous NumPy array of the result's shape and type, which receives the cells.
        transform: The arrays' geotransform, as an `Affine` or as GDAL's six numbers.
        crs: The arrays' coordinate reference system: an EPSG code, or any definition GDAL reads.
            It must not contradict an input's own.
        precision: "double" computes all floating-point operations in float64.
        input: For each input, overrides of "nodata", "scale", "offset", "unit", "crs", "resample".
        times: Layer dates: a file, a list, "2024-01-01/1day" or "none", or a dict of them by input.
        extent: "intersect" or "union" aligns grids that are offset by an integer number of cells.
        like: The input's name or the raster file whose grid the inputs are warped onto.
        target_crs: The result's CRS, in the same forms as `crs`.
        resolution: The result's cell size, or its width and height, in the units of its CRS.
        bounds: The result's extent (west, south, east, north), in the units of its CRS.
        resample: The method of a warp, such as "bilinear". The default is "nearest".
        window: Computes only the cells (column, row, width, height), counted from 0.
        projwin: Computes only the box (left, top, right, bottom), in the units of the grid's CRS.
        clip: Computes only the cells whose centres are inside a polygon file, a GeoDataFrame, or
            shapely or GeoJSON geometries, which are in the grid's CRS.
        from_: The first date of the scenes to select from catalogues, such as "2024-06".
        to: The last such date, inclusive.
        type: The result's cell type. The default is the narrowest that fits.
        device: "auto" (the default), "cpu", "cuda" or "cuda:N". GPU arrays select their own GPU.
        threads: The number of CPU threads. The default is all cores.
        memory: The host memory limit, in bytes or such as "4G". The default is 80% of the total.
        format: The GDAL driver. This and the following keywords require `output`.
        co: GDAL creation options, such as `{"COMPRESS": "DEFLATE"}`.
        nodata: The NoData value to store, or "none".
        scale: Stores `(value - offset) / scale`.
        offset: See `scale`.
        unit: The result's unit, or a dict of units by the name of a band or an output.
        color_table: A file with lines of value, red, green and blue.
        stats: Adds each band's count, minimum, maximum, mean and deviation to the returned text.
        explain: Returns a description of the plan instead of running it.
        preview: A PNG file to plot the result in.
        range: The plot's colour range (low, high), in cell values.
        report: A JSON file for timings and automatic choices.
        overwrite: Replaces existing files.

    Returns:
        An array of the inputs' library. A NumPy result is masked if an input is masked or a file,
        or if it is of integers or booleans and can contain NoData; otherwise NaN marks NoData.
        With `output`, the text that raster-calc would print.

    Raises:
        UsageError: The expression or an option is invalid, or does not fit the inputs.
        IoError: A file cannot be read or written.
        OutOfMemoryError: The job does not fit in `memory`.
        DeviceError: The requested GPU is unavailable or has failed.
        Error: The result cannot be computed, as after an overflow of 64-bit integers.
        TypeError: An array does not contain numbers.
    """
    if clip is not None and _vectors.is_geometry(clip):
        clip = _vectors.VectorFile(clip)
    # The options, ordered as _GENERAL_KEYWORDS + _FILE_KEYWORDS. locals() would add 2 microseconds.
    # fmt: off
    values = (precision, input, times, extent, like, target_crs, resolution, bounds, resample,
              window, projwin, clip, from_, to, type, device, threads, memory, format, co, nodata,
              scale, offset, unit, color_table, stats, explain, preview, range, report, overwrite)
    # fmt: on
    options: OptionValues = ()
    for value in values:
        if value is not None:
            pairs = zip(_GENERAL_KEYWORDS + _FILE_KEYWORDS, values, strict=True)
            keywords = {keyword: item for keyword, item in pairs if item is not None}
            options = _convert_keywords(keywords, output is not None)
            break
    if not find_names(expression).issuperset(named_inputs):
        reject_unused_inputs(expression, named_inputs, like)
    if out is not None and output is not None:
        raise UsageError("out= excludes output=")
    request, arrays, labelled = build_request(
        expression, {**inputs, **named_inputs} if inputs else named_inputs, options, transform, crs
    )
    if output is not None:
        layout, buffers = _job.describe_arrays(convert_to_numpy(arrays), request.grids)
        outputs = convert_options({"output": output}, _core.calc_options)
        return _job.create_job(request.add_options(*outputs), layout).write_outputs(buffers)
    for array in arrays.values():
        if not isinstance(array, np.ndarray):
            result, compiled = _evaluate_other_arrays(request, arrays, labelled, out)
            break
    else:
        result, compiled = _job.evaluate_on_host(request, arrays, out)
    if labelled is not None:
        return labelled.label_result(result, compiled)
    return result[()] if isinstance(result, np.ndarray) and result.ndim == 0 else result
