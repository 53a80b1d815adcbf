"""Runs the calculator on Dask arrays, with one task for each chunk and its halo."""

import math
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.array.overlap import ensure_minimum_chunksize, overlap_internal
from dask.base import tokenize

from tessar import _job
from tessar._messages import UsageError

DaskArray = Any
_Chunks = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class _ChunkEvaluator:
    """Evaluates a chunk as a window of the full grid, so that coordinates and edges are correct."""

    request: _job.Request
    is_stack: tuple[tuple[str, bool], ...]  # Whether each input had an axis of layers.
    boundaries: list[list[int]] | None  # Of the chunks' rows and columns. None for a single task.
    halo: tuple[int, int]
    keeps_layer_axes: bool

    def __call__(self, *chunks: _job.Array, block_id: tuple[int, ...]) -> _job.Array:
        inputs = {
            name: chunk.reshape((-1,) * is_stack + chunk.shape[-2:])
            for (name, is_stack), chunk in zip(self.is_stack, chunks, strict=True)
        }
        layout, buffers = _job.describe_arrays(inputs, self.request.grids)
        request, origin = self.request, (0, 0)
        if self.boundaries is not None:
            (top, bottom), (left, right) = (
                axis[i : i + 2] for axis, i in zip(self.boundaries, block_id[-2:], strict=True)
            )
            request = request.add_options(("window", f"{left},{top},{right - left},{bottom - top}"))
            layout = layout[0], (self.boundaries[0][-1], self.boundaries[1][-1])
            origin = max(0, top - self.halo[0]), max(0, left - self.halo[1])
        compiled = _job.acquire_job(request, layout)
        cells = np.empty(compiled.get_result_shape(), compiled.dtype)
        result = _job.run_job(compiled, buffers, cells, origin)
        _job.release_job(request, layout, compiled)
        layer_shape = max(chunk.shape[:-2] for chunk in chunks) if self.keeps_layer_axes else (-1,)
        result = cells if request.nodata_mode == _job.NAN else result
        return result.reshape(*layer_shape, *compiled.grid_shape)


def _find_layer_chunks(
    request: _job.Request, arrays: dict[str, DaskArray], compiled: _job.CompiledJob
) -> _Chunks | None:
    """Returns the chunks of the layers' axes if each result layer needs only its own layer."""
    stacks = [array for array in arrays.values() if array.ndim > 2]
    if (
        not compiled.is_layer_wise
        or len({stack.shape[:-2] for stack in stacks}) != 1
        or compiled.layer_numbers != list(range(1, math.prod(stacks[0].shape[:-2]) + 1))
        or request.has_option("times")
    ):
        return None
    chunks: _Chunks = max(stacks, key=lambda stack: math.prod(stack.numblocks[:-2])).chunks[:-2]
    return chunks


def _is_masked(array: DaskArray) -> bool:
    return bool(np.ma.isMaskedArray(array._meta))


def _compile_for_shapes(request: _job.Request, arrays: dict[str, DaskArray]) -> _job.CompiledJob:
    """Compiles `request` for the types and the full shapes of `arrays`."""
    samples = {
        name: np.ma.array(
            np.empty((math.prod(array.shape[:-2]), 1, 1)[array.ndim < 3 :], array.dtype),
            mask=False if _is_masked(array) else np.ma.nomask,
        )
        for name, array in arrays.items()
    }
    (descriptions, _), _ = _job.describe_arrays(samples, ())
    rows, columns = _job.find_common_shape(arrays, request.grids)
    return _job.compile_job(request, (descriptions, (rows, columns)))


def _split_grid(
    arrays: list[DaskArray], reference: DaskArray, shape: tuple[int, ...], halo: tuple[int, int]
) -> tuple[list[DaskArray], _Chunks]:
    """Returns `arrays` in the grid chunks of `reference` with `halo`, and those chunks."""
    sizes = tuple(
        ensure_minimum_chunksize(depth, tuple(filter(None, input_sizes)))
        if sum(input_sizes) == length
        else (length,)
        for length, depth, input_sizes in zip(shape, halo, reference.chunks[-2:], strict=True)
    )
    parts = []
    for array in arrays:
        full = da.broadcast_to(array, (*array.shape[:-2], *shape))
        part = full.rechunk((*array.chunks[:-2], *sizes))
        depths = {array.ndim - 2: halo[0], array.ndim - 1: halo[1]}
        parts.append(overlap_internal(part, depths) if any(halo) else part)
    return parts, sizes


def _arrange_layers(array: DaskArray, layer_chunks: _Chunks | None) -> DaskArray:
    """Returns `array` with `layer_chunks`, or else with all layers along one axis in one chunk."""
    if array.ndim == 2:
        return array[(None,) * len(layer_chunks or [()])]
    if layer_chunks is not None:
        return array.rechunk((*layer_chunks, *array.chunks[-2:]))
    return array.rechunk(dict.fromkeys(range(array.ndim - 2), -1)).reshape(-1, *array.shape[-2:])


def evaluate_lazily(
    request: _job.Request, chunk_request: _job.Request | None, inputs: dict[str, Any]
) -> tuple[DaskArray, _job.CompiledJob]:
    """Returns a Dask array that evaluates `request` chunk by chunk, and the compiled job.

    `chunk_request` is the equivalent for any subset of the layers, or None if there is none.
    """
    if request.reads_files or request.has_option("window", "projwin"):
        raise UsageError(
            "Dask arrays exclude file inputs, window=, projwin= and clip=; "
            "open the files with tessar.open, and slice the arrays"
        )
    if any(np.ndim(array) < 2 for array in inputs.values()):
        raise UsageError("with Dask, each array must have rows and columns, and may have layers")
    reference = next(array for array in inputs.values() if isinstance(array, da.Array))
    arrays = {name: da.asanyarray(array) for name, array in inputs.items()}
    # The result's type must not depend on whether a particular chunk has masked cells.
    if any(map(_is_masked, arrays.values())) and request.nodata_mode == _job.MASK_IF_NEEDED:
        request = request._replace(nodata_mode=_job.MASK)
    compiled = _compile_for_shapes(request, arrays)
    layer_chunks = _find_layer_chunks(request, arrays, compiled) if chunk_request else None
    if chunk_request and layer_chunks:
        request = chunk_request._replace(nodata_mode=request.nodata_mode)
    stacks = [_arrange_layers(array, layer_chunks) for array in arrays.values()]

    # If a cell may depend on all other cells, the full grid is one task.
    boundaries, halo = None, (0, 0)
    sizes: _Chunks = tuple((length,) for length in compiled.grid_shape)
    if compiled.halo is None or request.is_regridded():
        stacks = [stack.rechunk({-2: -1, -1: -1}) for stack in stacks]
    else:
        shape = _job.find_common_shape(arrays, ())
        halo = (min(compiled.halo[0], shape[0]), min(compiled.halo[1], shape[1]))
        stacks, sizes = _split_grid(stacks, reference, shape, halo)
        boundaries = [np.cumsum((0, *axis)).tolist() for axis in sizes]
    chunks = (*(layer_chunks or [(len(compiled.dates),)]), *sizes)
    if max(map(len, chunks)) > 1 and not request.has_option("threads"):
        request = request.add_options(("threads", "1"))
    is_stack = tuple((name, array.ndim > 2) for name, array in arrays.items())
    evaluator = _ChunkEvaluator(request, is_stack, boundaries, halo, layer_chunks is not None)
    meta = np.empty((0,) * len(chunks), compiled.dtype)
    result = da.map_blocks(
        evaluator,
        *stacks,
        chunks=chunks,
        meta=np.ma.array(meta) if compiled.has_mask and request.nodata_mode != _job.NAN else meta,
        name=f"tessar-{tokenize(request, is_stack, stacks)}",
    )
    result = result[..., 0, 0] if compiled.is_uniform else result
    return result if compiled.is_stack else result[0], compiled
