"""The xarray back end of tessar.open, which reads windows and layers through the calculator."""

from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from tessar import _job
from tessar._messages import UsageError
from tessar._result_labels import label_file_result

INPUT_NAME = "raster"

# A read with a step between rows or columns is split into windows of at most so many cells.
_MAX_STRIDED_CELLS = 1 << 24


class _LazyCells(BackendArray):  # type: ignore[misc]
    """The cells of a request. `layers` has the layer's index at each position of the first axes."""

    def __init__(
        self, request: _job.Request, layers: _job.Array, grid_shape: tuple[int, int], dtype: str
    ) -> None:
        self.request = request
        self.layers = layers
        self.shape = (*layers.shape, *grid_shape)
        self.dtype = np.dtype(dtype)

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read_cells)

    def _read_window(self, layers: _job.Array, rows: _job.Array, columns: _job.Array) -> _job.Array:
        """Returns the cells at the ascending `rows` and `columns` of each of `layers`."""
        height, width = rows[-1] - rows[0] + 1, columns[-1] - columns[0] + 1
        request = self.request.add_options(("window", f"{columns[0]},{rows[0]},{width},{height}"))
        if self.layers.size > 1:
            operands = ",".join(f"{INPUT_NAME}[{layer}]" for layer in layers)
            request = request._replace(expression=f"stack({operands})")
        cells = np.asarray(_job.evaluate_on_host(request, {})[0]).reshape(-1, height, width)
        for axis, indices in ((1, rows), (2, columns)):
            if (np.diff(indices) != 1).any():
                cells = cells.take(indices - indices[0], axis)
        return cells.astype(self.dtype, copy=False)

    def _read_cells(self, key: tuple[Any, ...]) -> _job.Array:
        """Returns the cells at `key`, which has an index, a slice or an array for each axis."""
        indices = [np.arange(length)[item] for length, item in zip(self.shape, key, strict=True)]
        shape = [len(axis) for axis in indices if axis.ndim]
        if 0 in shape:
            return np.empty(shape, self.dtype)
        *leading, rows, columns = map(np.atleast_1d, indices)
        layers = np.ravel(self.layers[np.ix_(*leading)])
        row_cells = len(layers) * (columns[-1] - columns[0] + 1)
        if row_cells * (rows[-1] - rows[0] + 1) <= np.prod(shape):
            return self._read_window(layers, rows, columns).reshape(shape)
        windows = (rows - rows[0]) // max(1, _MAX_STRIDED_CELLS // row_cells)
        groups = np.split(rows, np.flatnonzero(np.diff(windows)) + 1)
        parts = [self._read_window(layers, group, columns) for group in groups]
        return np.concatenate(parts, axis=1).reshape(shape)


class _Backend(BackendEntrypoint):  # type: ignore[misc]
    """Opens the request that `open_lazily` passes as a keyword."""

    def open_dataset(
        self, filename_or_obj: str, *, drop_variables: object = None, request: _job.Request
    ) -> xr.Dataset:
        del drop_variables
        compiled = _job.compile_job(request, _job.NO_ARRAYS)
        terms = compiled.transform
        if any(terms[2::2]) if terms else compiled.crs:
            raise UsageError(
                f"{filename_or_obj} has no evenly spaced x and y; "
                "give target_crs= or resolution= to warp it"
            )
        labels = label_file_result(compiled)
        _, units, variables = map(set, zip(*compiled.job.describe_bands(), strict=True))
        attributes = labels.attrs | ({"units": units.pop()} if len(units) == 1 else {})
        cells = _LazyCells(request, labels.layers, compiled.grid_shape, compiled.dtype)
        variable = xr.Variable(
            labels.dims,
            indexing.LazilyIndexedArray(cells),
            {key: value for key, value in attributes.items() if value},
            {"grid_mapping": "spatial_ref"} if compiled.crs else {},
        )
        name = variables.pop() if len(variables) == 1 else ""
        return xr.Dataset({name or INPUT_NAME: variable}, labels.coords)


def open_lazily(request: _job.Request, chunks: Any) -> xr.DataArray:
    """Returns the result of `request`, whose inputs are files, without reading its cells."""
    request = request._replace(nodata_mode=_job.NAN)
    return xr.open_dataarray(request.files[0][1], engine=_Backend, chunks=chunks, request=request)
