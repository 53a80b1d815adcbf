"""tessar.open: any input of the calculator as a lazy DataArray."""

import glob
from collections.abc import Mapping, Sequence
from pathlib import Path as LocalPath
from typing import Any

from tessar import _core
from tessar._messages import UsageError
from tessar._options import Path, convert_options, get_paths
from tessar._request import build_request, format_crs


def _make_absolute(path: str) -> str:
    """Makes a local `path` independent of the working directory at the time of reading."""
    is_local = glob.glob(path.partition(":")[0])  # noqa: PTH207, as the pattern may be absolute
    return str(LocalPath(path).absolute()) if is_local else path


def open(
    path: Path | Sequence[Path],
    *,
    chunks: Any = None,
    input: Mapping[str, object] | None = None,
    times: Path | Sequence[object] | None = None,
    extent: str | None = None,
    like: Path | None = None,
    target_crs: object = None,
    resolution: float | Sequence[float] | str | None = None,
    bounds: Sequence[float] | str | None = None,
    resample: str | None = None,
    from_: object = None,
    to: object = None,
) -> Any:
    """Opens a raster as an xarray DataArray that reads only the cells that are used.

    Args:
        path: Any raster input of `calc`: a file, FILE:VARIABLE, a pattern, a list, a catalogue or
            a STAC asset.
        chunks: Dask's chunk sizes, as for `xarray.open_dataarray`. By default Dask is not used.
        input: Overrides of "nodata", "scale", "offset", "unit" and "crs".
        times, extent, like, target_crs, resolution, bounds, resample, from_, to: As for `calc`.

    Returns:
        A DataArray of physical values, with NaN for NoData. Its last dimensions are y and x, after
        any time, other coordinates or band. The coordinate `spatial_ref` holds the CRS.

    Raises:
        UsageError: An option is invalid, or the raster is rotated or has only control points or
            two-dimensional coordinates, and no target grid is given.
        IoError: A file cannot be read.
    """
    keywords = locals().copy()
    from tessar import _backend

    del keywords["path"], keywords["chunks"]
    paths = [_make_absolute(item) for item in get_paths(path)]
    if not paths:
        raise UsageError(f"expected a path or a list of paths, but got {path!r}")
    keywords |= {
        "input": input and {_backend.INPUT_NAME: input},
        "like": like and _make_absolute(get_paths(like)[0]),
        "target_crs": format_crs(target_crs) or None,
    }
    options = convert_options(keywords, _core.calc_options)
    name = _backend.INPUT_NAME
    request, _, _ = build_request(name, {name: paths}, options, None, None)
    return _backend.open_lazily(request, chunks)
