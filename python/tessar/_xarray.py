"""Arranges DataArrays as stacks of layers, and wraps the result as a DataArray."""

import math
import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from tessar import _cf, _job
from tessar._messages import UsageError
from tessar._options import is_instance
from tessar._result_labels import ResultLabeller


def concatenate_layers(name: str, layers: Sequence[xr.DataArray]) -> xr.DataArray:
    """Concatenates along "time" if each layer has that coordinate, and otherwise along "layer"."""
    decoded = [_cf.decode_cells(layer, completely=True) for layer in layers]
    axis = "time" if all("time" in layer.coords for layer in layers) else "layer"
    try:
        return xr.concat(decoded, axis, join="exact", coords="different", compat="equals")
    except ValueError as error:
        raise UsageError(f"the layers of {name} are not on one grid: {error}") from None


class LabelledInputs:
    """The DataArrays among `inputs`. `reference` is the one with most axes, and `request` is the
    given one with the arrays' metadata and grids."""

    def __init__(self, inputs: dict[str, Any], request: _job.Request) -> None:
        labelled = {name: item for name, item in inputs.items() if isinstance(item, xr.DataArray)}
        for name, array in labelled.items():
            if array.size == 0:
                raise UsageError(f"{name} has no cells")
        largest = max(labelled.values(), key=lambda array: array.ndim)
        if largest.ndim == 1:
            largest = xr.broadcast(*labelled.values())[0]
        self.input_dims = largest.dims
        self.layout = _cf.read_layout(largest)
        self.grid_dims = largest.dims
        if largest.ndim > 1:
            self.grid_dims = tuple(largest.dims[axis] for axis in self.layout.grid_axes)
        self.reference = largest.transpose(..., *self.grid_dims)
        self.layer_dims = self.reference.dims[: -len(self.grid_dims)]
        self.request = request._replace(crs=request.crs or self.layout.crs, nodata_mode=_job.NAN)
        self.arrays = {}
        for name, array in labelled.items():
            layout = self.layout if array is largest else _cf.read_layout(array)
            if array.ndim > 1 and not _cf.is_crs_compatible(request.crs, layout):
                raise UsageError(
                    f"crs= contradicts the CRS of {name}; target_crs= warps the inputs"
                )
            self.arrays[name] = self._arrange_array(name, array, layout)
        self._add_metadata(request)

    def _arrange_array(self, name: str, array: xr.DataArray, layout: _cf.Layout) -> xr.DataArray:
        """Orders the axes of `array`, and adds its grid to the request if that is another one."""
        if array.ndim < 2:
            return self._align_array(name, array, self.grid_dims)
        dims = tuple(array.dims[axis] for axis in layout.grid_axes)
        may_regrid = self.request.is_regridded() or (self.request.is_zonal and name == "zones")
        is_raster = layout.transform and self.layout.transform and not {*dims} & {*self.layer_dims}
        if not (may_regrid and is_raster and layout.transform):
            if not _cf.is_crs_compatible(self.request.crs, layout):
                raise UsageError(f"{name} has another CRS than the other inputs; like= warps it")
            self.request = self.request._replace(crs=self.request.crs or layout.crs)
            return self._align_array(name, array, self.grid_dims)
        shape = (array.sizes[dims[0]], array.sizes[dims[1]])
        crs = (
            layout.crs if not _cf.is_crs_compatible(self.request.crs, layout) else self.request.crs
        )
        if array.shape != self.reference.shape or layout != self.layout:
            grid = (name, shape, tuple(layout.transform), crs or layout.crs)
            self.request = self.request._replace(grids=(*self.request.grids, grid))
        return self._align_array(name, array, dims, is_own_grid=True)

    def _find_time_dims(self, array: xr.DataArray) -> tuple[Hashable, ...]:
        """Returns the time dimension of `array`, if both it and `reference` have dates."""
        if not self.layout.time_name or array.ndim < 3:
            return ()
        name = _cf.read_layout(array).time_name
        return array[name].dims if name else ()

    def _align_array(
        self,
        name: str,
        array: xr.DataArray,
        grid_dims: tuple[Hashable, ...],
        *,
        is_own_grid: bool = False,
    ) -> xr.DataArray:
        """Checks `array` against the reference, and orders its axes as layers and `grid_dims`."""
        missing = [axis for axis in grid_dims if axis not in array.dims]
        ordered = _cf.decode_cells(array).expand_dims(missing).transpose(..., *grid_dims)
        # The library pairs dated layers and aligns grids, and reports where it cannot.
        unchecked = {*self._find_time_dims(ordered), *(grid_dims if is_own_grid else ())}
        if not set(array.dims) <= {*self.reference.dims, *unchecked}:
            raise UsageError(
                f"{name} has the axes {array.dims}, but another input {self.input_dims}"
            )
        try:
            xr.align(self.reference, array, join="exact", exclude=unchecked, copy=False)
        except ValueError as error:
            raise UsageError(
                f"{name} is not on the grid of the other inputs, which extent= or like= "
                f"would align: {error}"
            ) from None
        return ordered

    def _add_metadata(self, given: _job.Request) -> None:
        """Adds the arrays' CF metadata to the request, and the geotransform of the reference."""
        transform = given.transform or (tuple(self.layout.transform or ()) or None)
        if transform is None and re.search(r"\b[xy]\(", given.expression):
            raise UsageError(
                "x() and y() need evenly spaced coordinates; pass the coordinates as inputs instead"
            )
        is_placed = given.transform is None and transform is not None
        self.request = self.request._replace(
            options=(*self._format_variables(self.arrays), *given.options),
            transform=transform,
            crs=self.request.crs if is_placed else given.crs,
        )

    @staticmethod
    def _format_variables(arrays: dict[str, xr.DataArray]) -> list[tuple[str, str]]:
        return [("variable", _cf.format_variable(array, name)) for name, array in arrays.items()]

    def make_chunk_request(self) -> _job.Request | None:
        """Returns the request for any subset of the layers, which has no dates or coordinates.

        Returns None unless all stacks have the same layers, so that their positions pair them.
        """
        layers = {name: self.reference[name].variable for name in self.layer_dims}
        for array in self.arrays.values():
            if array.ndim > 2 and (
                array.dims[:-2] != self.layer_dims
                or not all(array[name].variable.equals(layers[name]) for name in layers)
            ):
                return None
        first_layers = {
            name: array.isel(dict.fromkeys(array.dims[:-2], 0), drop=True)
            for name, array in self.arrays.items()
        }
        options = [option for option in self.request.options if option[0] != "variable"]
        return self.request._replace(options=(*self._format_variables(first_layers), *options))

    def get_cells(self, name: str, array: Any) -> Any:
        """Returns the input's plain array, with its axes ordered as layers, rows and columns.

        An `array` that is not a DataArray is assumed to have the axis order `input_dims`. Only a
        Dask array keeps several axes of layers.
        """
        if name in self.arrays:
            cells = self.arrays[name].data
        elif self.reference.dims == self.input_dims:
            cells = array
        else:
            unlabelled = xr.DataArray(
                np.ma.filled(array.astype(float), np.nan) if np.ma.is_masked(array) else array,
                dims=self.input_dims[-np.ndim(array) :],
            )
            cells = self._align_array(name, unlabelled, self.grid_dims).data
        if np.ndim(cells) <= 3 or is_instance(cells, "dask.array", "Array"):
            return cells
        return cells.reshape(math.prod(cells.shape[:-2]), *cells.shape[-2:])

    def label_result(self, cells: Any, compiled: _job.CompiledJob) -> xr.DataArray:
        """Wraps the computed `cells` in a DataArray with the coordinates that still apply."""
        # The coordinates of the input that `like` names take precedence.
        names = sorted(self.arrays, key=lambda name: ("like", name) not in self.request.options)
        rasters = [self.arrays[name] for name in names if self.arrays[name].ndim > 1]
        labeller = ResultLabeller(self.reference, self.grid_dims, self.layout, rasters)
        dims, coords, attrs, layers = labeller.label_result(compiled)
        cells = cells.data if np.ma.isMaskedArray(cells) else cells
        if compiled.is_stack:
            grid_shape = cells.shape[cells.ndim - len(dims) + layers.ndim :]
            if not np.array_equal(layers.ravel(), np.arange(layers.size)):
                cells = cells.reshape(layers.size, *grid_shape)[layers.ravel()]
            cells = cells.reshape(*layers.shape, *grid_shape)
        result = xr.DataArray(cells, coords, dims, attrs=attrs)
        if set(dims) <= set(self.input_dims):
            return result.transpose(*(axis for axis in self.input_dims if axis in dims))
        return result
