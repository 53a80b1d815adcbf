"""Finds the dimensions and coordinates of a result, from its description and its inputs."""

import math
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from tessar import _cf, _job

# A dimension of the result: each layer's index along it, and its coordinates by name.
_LayerAxis = tuple[list[int], dict[Hashable, xr.Variable]]


class ResultLabels(NamedTuple):
    """The arguments of a result's DataArray, and the order of its layers in it."""

    dims: tuple[Hashable, ...]
    coords: dict[Hashable, Any]
    attrs: dict[str, str]
    layers: _job.Array  # The index of the layer at each position along the layers' dimensions.


def _index_values(values: Sequence[Any]) -> tuple[list[Any], list[int]]:
    """Returns the distinct `values` in order of occurrence, and each value's index among them."""
    indices: dict[Any, int] = {}
    positions = [indices.setdefault(value, len(indices)) for value in values]
    return list(indices), positions


def _parse_dates(dates: list[str], sample: Any) -> Any:
    """Converts ISO `dates` to the type of `sample` if that is a cftime date, else to NumPy's."""
    if not hasattr(sample, "calendar"):
        return np.array(dates, "M8[s]")
    names = ("year", "month", "day", "hour", "minute", "second")
    midnight = sample.replace(hour=0, minute=0, second=0, microsecond=0)
    fields = ([int(field) for field in re.split(r"(?<=\d)[-T:]", date)] for date in dates)
    return np.array([midnight.replace(**dict(zip(names, row, strict=False))) for row in fields])


def _make_date_sample(calendar: str) -> Any:
    """Returns a cftime date of `calendar`, or None if NumPy's dates can represent it."""
    if calendar in ("standard", "gregorian", "proleptic_gregorian"):
        return None
    return xr.date_range("2000", periods=1, calendar=calendar, use_cftime=True)[0]


def _snap_centres(centres: _job.Array, step: float, inputs: list[_job.Array]) -> _job.Array:
    """Replaces `centres` by equal coordinates of `inputs`, whose rounding xarray's joins need."""
    for values in reversed(inputs):
        if len(values) > 1 and abs(abs(values[1] - values[0]) / abs(step) - 1) > 1 / 50:
            continue
        positions = (values - centres[0]) / step
        indices = np.rint(positions).astype(int)
        is_near = (abs(positions - indices) < 1 / 50) & (indices >= 0) & (indices < len(centres))
        centres[indices[is_near]] = values[is_near]
    return centres


class ResultLabeller:
    """Labels results with the coordinates of `reference`, whose last axes are `grid_dims`.

    `layout` describes `reference`, and `inputs` are all arrays whose coordinates may apply.
    """

    def __init__(
        self,
        reference: xr.DataArray,
        grid_dims: tuple[Hashable, ...],
        layout: _cf.Layout,
        inputs: Sequence[xr.DataArray] = (),
    ) -> None:
        self.reference = reference
        self.grid_dims = grid_dims
        self.layer_dims = reference.dims[: -len(grid_dims)]
        self.layout = layout
        self.inputs = inputs

    def _compute_centres(self, compiled: _job.CompiledJob, axis: int, unit_size: float) -> Any:
        """Returns the cell centres along `axis`, which is 0 for rows, in units of `unit_size`."""
        terms = compiled.transform or (0, 1, 0, 0, 0, 1)
        edge, step = terms[3 - 3 * axis] / unit_size, terms[5 - 4 * axis] / unit_size
        centres = edge + step * (np.arange(compiled.grid_shape[axis]) + 0.5)
        inputs = [
            array[name].to_numpy()
            for array in self.inputs
            if array[name := array.dims[axis - 2]].dtype.kind in "iuf"
            and name in array.coords
            and _cf.is_crs_compatible(compiled.crs, _cf.read_layout(array))
        ]
        return _snap_centres(centres, step, inputs)

    def _is_axis_changed(self, compiled: _job.CompiledJob, axis: int) -> bool:
        """Returns whether the result's rows (`axis` 0) or columns differ from the reference's."""
        length = compiled.grid_shape[axis]
        if length != self.reference.shape[axis - 2]:
            return True
        if not (compiled.transform and self.layout.transform):
            return False
        (edge, step), (input_edge, input_step) = (
            (terms[3 - 3 * axis], terms[5 - 4 * axis])
            for terms in (compiled.transform, self.layout.transform)
        )
        errors = edge - input_edge, length * (step - input_step)
        return max(map(abs, errors)) > abs(step) / 50

    def _label_grid(
        self, compiled: _job.CompiledJob
    ) -> tuple[tuple[Hashable, ...], dict[Hashable, Any]]:
        """Returns the dimensions of the result's grid, and the coordinates that have no others."""
        dims = () if compiled.is_uniform else self.grid_dims
        changed: dict[Hashable, Any] = {}
        if len(dims) == 2 and not _cf.is_crs_compatible(compiled.crs, self.layout):
            dims = ("y", "x")
            changed = {name: self._compute_centres(compiled, i, 1) for i, name in enumerate(dims)}
        elif len(dims) == 2:
            changed = {
                name: self._compute_centres(compiled, i, self.layout.unit_sizes[i])
                for i, name in enumerate(dims)
                if self._is_axis_changed(compiled, i)
            }
        coords = {
            name: coordinate.variable
            for name, coordinate in self.reference.coords.items()
            if set(coordinate.dims) <= set(dims) - changed.keys()
            and not (changed and _cf.is_grid_mapping(coordinate))
        }
        if compiled.transform:
            coords |= {name: xr.Variable(name, centres) for name, centres in changed.items()}
        return dims, coords

    def _select_coordinates(self, axis: Hashable, indices: list[int]) -> dict[Hashable, Any]:
        """Returns the reference's coordinates along `axis` at `indices`."""
        return {
            name: coordinate.variable[indices]
            for name, coordinate in self.reference.coords.items()
            if coordinate.dims == (axis,)
        }

    def _label_dates(self, dates: list[Any], calendar: str) -> tuple[Hashable, _LayerAxis]:
        """Returns the name and the labels of the time dimension whose layers have `dates`."""
        distinct, indices = _index_values(dates)
        if not self.layout.time_name:
            axis = self.layer_dims[0] if len(self.layer_dims) == 1 else "time"
            sample = _make_date_sample(calendar)
            return axis, (indices, {axis: xr.Variable(axis, _parse_dates(distinct, sample))})
        time = self.reference[self.layout.time_name]
        axis = time.dims[0]
        layers = np.arange(len(self.layout.dates)).reshape(self.reference.shape[:-2])
        steps = np.moveaxis(layers, self.layer_dims.index(axis), 0).reshape(len(time), -1)[:, 0]
        known = {self.layout.dates[layer]: step for step, layer in enumerate(steps)}
        if known.keys() >= set(distinct):
            return axis, (indices, self._select_coordinates(axis, [known[d] for d in distinct]))
        return axis, (indices, {axis: xr.Variable(axis, _parse_dates(distinct, time.data[0]))})

    def _label_dimension(self, axis: str, values: list[Any]) -> _LayerAxis:
        """Returns the labels of the dimension `axis`, along which the layers have `values`."""
        distinct, indices = _index_values(values)
        if axis not in self.layer_dims:
            return indices, {axis: xr.Variable(axis, distinct)}
        known = _cf.index_coordinates(self.reference[axis].variable)
        if not known.keys() >= set(distinct):
            return indices, {axis: xr.Variable(axis, distinct)}
        return indices, self._select_coordinates(axis, [known[value] for value in distinct])

    def _label_layers(self, compiled: _job.CompiledJob) -> dict[Hashable, _LayerAxis]:
        """Returns the dimensions that the layers of the result fill."""
        count, coordinates = len(compiled.dates), compiled.job.get_layer_coordinates()
        is_dated = all(compiled.dates)
        axes = dict([self._label_dates(compiled.dates, compiled.calendar)] if is_dated else [])
        for axis in coordinates[0]:
            if all(axis in layer for layer in coordinates):
                axes[axis] = self._label_dimension(axis, [row[axis] for row in coordinates])
        positions = set(zip(*(indices for indices, _ in axes.values()), strict=True))
        if len(positions) == count == math.prod(max(indices) + 1 for indices, _ in axes.values()):
            return axes
        numbers = [number - 1 for number in compiled.layer_numbers]
        is_input_layer = [0 <= number < len(self.reference) for number in numbers]
        if len(self.layer_dims) == 1 and all(is_input_layer):
            axis = str(self.layer_dims[0])
            return {axis: (list(range(count)), self._select_coordinates(axis, numbers))}
        return {"layer": (list(range(count)), {})}

    def label_result(self, compiled: _job.CompiledJob) -> ResultLabels:
        """Returns the dimensions of the result, and the coordinates that still apply."""
        dims, coords = self._label_grid(compiled)
        has_crs_coordinate = any(map(_cf.is_grid_mapping, coords.values()))
        attrs = {"crs": compiled.crs} if compiled.crs and not has_crs_coordinate else {}
        if not compiled.is_stack:
            return ResultLabels(dims, coords, attrs, np.array(0))
        axes = self._label_layers(compiled)
        for _, labels in axes.values():
            coords |= labels
        order = np.lexsort([indices for indices, _ in reversed(axes.values())])
        shape = [max(indices) + 1 for indices, _ in axes.values()]
        return ResultLabels((*axes, *dims), coords, attrs, order.reshape(shape))


def label_file_result(compiled: _job.CompiledJob) -> ResultLabels:
    """Returns the labels of a result whose inputs are files, with rioxarray's names."""
    dims = ("y", "x")
    layout = _cf.Layout((0, 1), (1, 1), None, "", False, "", [])
    labels = ResultLabeller(xr.DataArray(np.empty((0, 0)), dims=dims), dims, layout).label_result(
        compiled
    )
    if compiled.crs:
        labels.coords["spatial_ref"] = xr.Variable((), 0, {"crs_wkt": compiled.crs})
    if labels.dims[0] != "layer" or "layer" in labels.coords:
        return labels
    names = [name for name, _, _ in compiled.job.describe_bands()]
    is_named = all(names) and len(set(names)) == len(names)
    labels.coords["band"] = names if is_named else np.arange(1, len(names) + 1)
    return labels._replace(dims=("band", *dims))
