"""Compiles, caches and runs one call of the calculator."""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tessar import _core
from tessar._inputs import find_names
from tessar._messages import UsageError
from tessar._options import OptionValues

Array = np.ndarray[Any, Any]

# How a result marks NoData, in the order of the library's enumeration: by a mask only if NaN cannot
# mark it, always by a mask, or always by NaN.
MASK_IF_NEEDED, MASK, NAN = range(3)

# The name, shape, geotransform and CRS of each array that is not on the grid of the others.
Grids = tuple[tuple[str, tuple[int, int], tuple[float, ...], str], ...]


class Request(NamedTuple):
    """All arguments of a call except its arrays. It is hashable, and Dask can pickle it."""

    expression: str
    options: OptionValues
    files: tuple[tuple[str, str], ...]  # Pairs of an input's name and a path.
    constants: str  # A script that defines the inputs that are numbers.
    transform: tuple[float, ...] | None
    crs: str
    nodata_mode: int
    reads_files: bool
    grids: Grids
    is_zonal: bool

    def has_option(self, *names: str) -> bool:
        return any(name in names for name, _ in self.options)

    def is_regridded(self) -> bool:
        """Returns whether an option or a function may move an input's cells onto another grid."""
        has_grid_option = self.has_option("extent", "like", "target-crs", "resolution", "bounds")
        return has_grid_option or not find_names(self.expression).isdisjoint(("warp", "mosaic"))

    def add_options(self, *options: tuple[str, str]) -> "Request":
        return self._replace(options=self.options + options)


# Each array's name, dtype, layer count and whether it has a mask; and the grid's rows and columns.
Layout = tuple[tuple[tuple[str, str, int, bool], ...], tuple[int, int]]
NO_ARRAYS: Layout = (), (1, 1)


@dataclass(slots=True)
class CompiledJob:
    """A compiled expression, and the description of its result."""

    job: _core.CalcJob
    dtype: str
    grid_shape: tuple[int, int]
    has_mask: bool
    is_stack: bool
    is_uniform: bool  # Each layer is a single number.
    is_layer_wise: bool  # Each layer depends only on the same layer of each stack.
    reads_kernel_file: bool
    halo: tuple[int, int] | None  # In rows and columns. None if a cell may depend on all cells.
    transform: list[float] | None
    crs: str
    dates: list[str | None]  # One for each layer.
    calendar: str  # The CF name of the calendar of `dates`.
    layer_numbers: list[int]  # Each layer's position in its input, from 1; 0 for a derived layer.
    is_resident: bool = False  # It is compiled for GPU arrays, on which it can run repeatedly.

    def get_result_shape(self) -> tuple[int, ...]:
        return (len(self.dates),) * self.is_stack + (() if self.is_uniform else self.grid_shape)


def create_job(request: Request, layout: Layout) -> _core.CalcJob:
    """Returns the native job for `request` on arrays of `layout`, without compiling it."""
    return _core.CalcJob(*request[:6], request.grids, request.is_zonal, *layout)


def compile_job(request: Request, layout: Layout) -> CompiledJob:
    job = create_job(request, layout)
    return CompiledJob(job, **job.compile_expression(request.nodata_mode))


_MAX_CACHED_JOBS = 64
_cached_jobs: dict[tuple[Request, Layout], CompiledJob] = {}
_cache_lock = threading.Lock()
os.register_at_fork(
    before=_cache_lock.acquire,
    after_in_parent=_cache_lock.release,
    after_in_child=_cache_lock.release,
)


def acquire_job(request: Request, layout: Layout) -> CompiledJob:
    """Returns a cached or new job, which no other thread uses until `release_job`."""
    with _cache_lock:
        cached = _cached_jobs.pop((request, layout), None)
    return cached or compile_job(request, layout)


def _has_times_file(options: OptionValues) -> bool:
    """Returns whether a `times` value, which may start with an input's name and "=", is a file."""
    values = [value for name, value in options if name == "times"]
    # Unlike Path.exists, os.path.exists accepts a list of dates that is too long for a file name.
    return any(map(os.path.exists, values + [value.partition("=")[2] for value in values]))


def release_job(request: Request, layout: Layout, compiled: CompiledJob) -> None:
    """Caches the job, unless it can run only once, or depends on a file or on warped cells."""
    if compiled.halo is None and not compiled.is_resident:
        return
    if request.reads_files or compiled.reads_kernel_file:
        return
    if request.options and (request.is_regridded() or _has_times_file(request.options)):
        return
    with _cache_lock:
        _cached_jobs[request, layout] = compiled
        if len(_cached_jobs) > _MAX_CACHED_JOBS:
            del _cached_jobs[next(iter(_cached_jobs))]


# The name of each supported dtype, cached because reading `dtype.name` takes a microsecond.
_DTYPE_NAMES = {np.dtype(code): np.dtype(code).name for code in "?bBhHiIlLqQfdFD"}


def align_array(array: Array) -> Array:
    """Copies `array` unless it is aligned with strides of complete elements, as DLPack requires."""
    flags = array.flags
    is_packed = not flags.c_contiguous and any(step % array.itemsize for step in array.strides)
    return array.copy() if is_packed or not flags.aligned else array


def _convert_dtype(array: Array) -> Array:
    """Converts float16 to float32, and other types to the native byte order."""
    if array.dtype.kind not in "iufc" or array.dtype.newbyteorder("=") not in (*_DTYPE_NAMES, "f2"):
        raise TypeError(f"an array of {array.dtype} is not a raster")
    return array.astype("f4" if array.dtype.char == "e" else array.dtype.newbyteorder("="))


def broadcast_grid_shapes(shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
    """Returns the broadcast shape of the last two axes, or of the only axis."""
    first = shapes[0][-2:]
    for shape in shapes:
        if shape[-2:] != first:
            try:
                return np.broadcast_shapes(*(other[-2:] for other in shapes))
            except ValueError:
                raise UsageError(f"arrays of the shapes {shapes} are not on one grid") from None
    return first


def find_common_shape(arrays: Mapping[str, Any], grids: Grids) -> tuple[int, ...]:
    """Returns the broadcast grid shape of those `arrays` that have none of `grids`."""
    if grids:
        arrays = {name: arrays[name] for name in arrays.keys() - {grid[0] for grid in grids}}
    return broadcast_grid_shapes([array.shape for array in arrays.values()])


def describe_arrays(arrays: Mapping[str, Array], grids: Grids) -> tuple[Layout, list[Array]]:
    """Returns the layout, and the buffers: each array's cells, then its mask if it has one."""
    if not arrays:
        return NO_ARRAYS, []
    shape = find_common_shape(arrays, grids)
    descriptions = []
    buffers: list[Array] = []
    for name, array in arrays.items():
        if array.size == 0:
            raise UsageError(f"{name} has no cells")
        if array.ndim > 3:
            raise UsageError(f"{name} has {array.ndim} axes; a stack has layers, rows and columns")
        cells = np.asarray(array)
        parts = [align_array(cells) if cells.dtype in _DTYPE_NAMES else _convert_dtype(cells)]
        if cells is not array and (mask := getattr(array, "mask", np.False_)).ndim:
            parts.append(np.asarray(mask))
        if array.shape[-2:] != shape and all(grid[0] != name for grid in grids):
            parts = [np.broadcast_to(part, array.shape[:-2] + shape) for part in parts]
        layer_count = len(array) if array.ndim == 3 else 0
        descriptions.append((name, _DTYPE_NAMES[parts[0].dtype], layer_count, len(parts) > 1))
        buffers += parts
    return (tuple(descriptions), (shape[0] if len(shape) > 1 else 1, shape[-1])), buffers


def run_job(
    compiled: CompiledJob, buffers: list[Array], out: Array, origin: tuple[int, int] = (0, 0)
) -> Array:
    """Evaluates the job on the input `buffers` into `out`, and returns it with any mask.

    `origin` is the row and column, in the full grid, of the first cell of `buffers`.
    """
    mask = np.empty(out.shape, bool) if compiled.has_mask else None
    compiled.job.evaluate_into(buffers, origin, out, mask)
    return out if mask is None else np.ma.MaskedArray(out, mask)


def _check_out(out: Array, dtype: str, shape: tuple[int, ...], buffers: list[Array]) -> None:
    """Raises unless the `out` argument can receive the result without overwriting an input."""
    is_plain = type(out) is np.ndarray
    if not is_plain or (out.shape, out.dtype) != (shape, dtype) or not out.flags.carray:
        raise UsageError(
            f"out must be a plain, writable, contiguous {dtype} array of the shape {shape}"
        )
    if any(np.may_share_memory(out, buffer) for buffer in buffers):
        raise UsageError("out shares its memory with an input")


def evaluate_on_host(
    request: Request, arrays: dict[str, Array], out: Array | None = None
) -> tuple[Array, CompiledJob]:
    """Evaluates `request` on NumPy `arrays`, and returns the result and the compiled job."""
    layout, buffers = describe_arrays(arrays, request.grids)
    compiled = acquire_job(request, layout)
    shape = compiled.get_result_shape()
    is_vector = (
        shape[:1] == (1,)
        and not compiled.is_stack
        and all(buffer.ndim == 1 for buffer in buffers)
        and not request.reads_files
    )
    if out is not None:
        _check_out(out, compiled.dtype, shape[1:] if is_vector else shape, buffers)
    cells = np.empty(shape, compiled.dtype) if out is None else out.reshape(shape)
    compiled.is_resident = False
    result = run_job(compiled, buffers, cells)
    release_job(request, layout, compiled)
    return result[0] if is_vector else result, compiled
