"""tessar.zonal: zonal statistics as a DataFrame."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from tessar import _core, _job, _vectors
from tessar._messages import UsageError
from tessar._options import Path, convert_options, is_instance, is_path
from tessar._request import build_request, convert_to_numpy, format_crs, reject_unused_inputs


def _add_array_input(inputs: dict[str, Any], name: str, array: Any) -> None:
    if inputs.setdefault(name, array) is not array:
        raise UsageError(f"{name}= is an array, so no input may have that name")


def _list_zone_ids(zones: Any, id_column: str | None) -> tuple[str, list[Any] | None]:
    """Returns the name and the values that identify geometries. None means their positions."""
    is_frame = is_instance(zones, "pandas", "DataFrame")
    if is_frame and id_column is not None:
        if id_column not in zones.columns:
            raise UsageError(f"zones has no column {id_column!r}; it has {list(zones.columns)}")
        return id_column, list(zones[id_column])
    if is_frame or is_instance(zones, "pandas", "Series"):
        return id_column or zones.index.name or "zone", list(zones.index)
    return id_column or "zone", None


def zonal(
    expression: str,
    inputs: Mapping[str, Any] | None = None,
    /,
    *,
    zones: Any,
    id: str | None = None,
    stats: Sequence[str] | str | None = None,
    coverage: str | None = None,
    weights: Any = None,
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
    device: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    **named_inputs: Any,
) -> Any:
    """Computes the statistics of an expression in each zone, as `raster-calc zonal` does.

    Args:
        expression, inputs, named_inputs: As for `calc`. Dask and GPU arrays are loaded whole.
        zones: A vector or raster file, an array of zone numbers, a GeoDataFrame or GeoSeries, or
            shapely or GeoJSON geometries, which are in the grid's CRS.
        id: The field or column that identifies each zone. The default is the feature ID, the cell
            value, the pandas index, or a geometry's position from 0.
        stats: Any of count, sum, product, min, max, mean, variance, std, median, p0 to p100,
            variety, majority, minority, area, valid_fraction and histogram. The default is count,
            mean, min and max.
        coverage: "exact" weights each cell by its covered fraction. The default is "centre".
        weights: Each cell's weight: an array, a raster file or an expression.
        transform, crs, precision, input, times: As for `calc`.
        extent, like, target_crs, resolution, bounds, resample: As for `calc`.
        window, projwin, clip, from_, to, device, threads, memory: As for `calc`.

    Returns:
        A pandas DataFrame with a row for each zone and layer. Its columns are the zone's ID, a
        stack's layer, time and other dimensions, and the statistics, which are NaN if undefined.

    Raises:
        UsageError, IoError, OutOfMemoryError, DeviceError, Error, TypeError: As for `calc`.
    """
    keywords = locals().copy()
    import pandas as pd

    for name in ("expression", "inputs", "named_inputs", "transform", "crs"):
        del keywords[name]
    weights_expression = weights if isinstance(weights, str) else ""
    reject_unused_inputs(f"{expression} {weights_expression}", named_inputs, like)
    all_inputs = {**(inputs or {}), **named_inputs}
    if _vectors.is_geometry(zones):
        keywords |= {"zones": _vectors.VectorFile(zones), "id": _vectors.INDEX_FIELD}
    elif not is_path(zones):
        _add_array_input(all_inputs, "zones", keywords.pop("zones"))
    if getattr(weights, "ndim", 0):
        _add_array_input(all_inputs, "weights", weights)
        keywords["weights"] = "weights"
    if _vectors.is_geometry(clip):
        keywords["clip"] = _vectors.VectorFile(clip)
    keywords["target_crs"] = format_crs(target_crs) or None
    options = convert_options(keywords, _core.zonal_options)
    request, arrays, _ = build_request(
        expression, all_inputs, options, transform, crs, is_zonal=True
    )
    layout, buffers = _job.describe_arrays(convert_to_numpy(arrays), request.grids)
    columns = _job.create_job(request, layout).compute_table(buffers)
    if _vectors.INDEX_FIELD in columns:
        name, ids = _list_zone_ids(zones, id)
        indices = columns.pop(_vectors.INDEX_FIELD)
        if name in columns:
            raise UsageError(f"the table would have two columns named {name}")
        columns = {name: indices if ids is None else [ids[i] for i in indices], **columns}
    table = pd.DataFrame(columns)
    if "time" in table.columns[1:]:
        with contextlib.suppress(ValueError):  # A 360-day calendar's dates stay text.
            table["time"] = pd.to_datetime(table["time"], format="ISO8601")
    return table
