"""Runs the calculator on arrays that are resident on a GPU."""

import functools

import numpy as np

from tessar import _gpu, _job
from tessar._messages import UsageError


@functools.lru_cache
def _make_gpu_request(request: _job.Request, ordinal: int) -> _job.Request:
    """Returns `request` for GPU `ordinal`, with NaN for NoData since GPU arrays have no mask."""
    options = [option for option in request.options if option[0] != "device"]
    return request._replace(options=(*options, ("device", f"cuda:{ordinal}")), nodata_mode=_job.NAN)


def _locate_cells(array: _gpu.GpuArray, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Returns the address of `array` and the byte strides of its layers, rows and columns.

    An axis that `shape` lacks or that has one element gets the stride 0, which broadcasts it.
    """
    address, strides = _gpu.describe_memory(array)
    if 1 in shape:
        strides = tuple(0 if size == 1 else step for size, step in zip(shape, strides, strict=True))
    return (address, *(0, 0, 0, *strides)[-3:])


def evaluate_on_gpu(
    request: _job.Request, arrays: dict[str, _gpu.GpuArray]
) -> tuple[_gpu.GpuArray, _job.CompiledJob]:
    """Evaluates `request` on GPU `arrays`, and returns a GPU array and the compiled job.

    The work is queued on the current stream of the first array's library. A request that needs a
    file or a function that only the CPU has is evaluated on copies on the host.
    """
    inputs = list(arrays.values())
    ordinal = _gpu.get_device_ordinal(inputs)
    request = _make_gpu_request(request, ordinal)
    shapes = [tuple(array.shape) for array in inputs]
    descriptions = []
    for (name, array), shape in zip(arrays.items(), shapes, strict=True):
        if len(shape) > 3 or 0 in shape:
            raise UsageError("an array must have one to three axes and at least one cell")
        layer_count = shape[0] if len(shape) == 3 else 0
        descriptions.append((name, _gpu.get_dtype_name(array), layer_count, False))
    grid_shape = _job.broadcast_grid_shapes(shapes)
    layout = tuple(descriptions), (grid_shape[0] if len(grid_shape) > 1 else 1, grid_shape[-1])
    reference = inputs[0]
    compiled = _job.acquire_job(request, layout)
    if not compiled.is_resident and not compiled.job.compile_for_gpu_arrays():
        copies = {name: _gpu.copy_to_host(array) for name, array in arrays.items()}
        host_result, _ = _job.evaluate_on_host(request, copies)
        return _gpu.convert_like(reference, np.asarray(host_result)), compiled
    compiled.is_resident = True

    result_shape = compiled.get_result_shape()
    if len(grid_shape) == 1 and not compiled.is_stack:
        result_shape = result_shape[1:]
    result = _gpu.allocate_like(reference, result_shape, compiled.dtype)
    mask = _gpu.allocate_like(reference, result_shape, "uint8") if compiled.has_mask else result
    stream = _gpu.get_stream(reference)
    inputs = [_gpu.make_readable(array) for array in inputs]
    foreign_arrays = [
        array for array in inputs if _gpu.is_tensor(array) != _gpu.is_tensor(reference)
    ]
    for array in foreign_arrays:
        _gpu.order_before_stream(array, stream)
    compiled.job.evaluate_on_gpu(
        list(map(_locate_cells, inputs, shapes)),
        _gpu.describe_memory(result)[0],
        _gpu.describe_memory(mask)[0],
        ordinal,
        stream,
    )
    for array in foreign_arrays:  # Their library may reuse their memory as soon as they are freed.
        _gpu.order_before_stream(result, _gpu.get_stream(array))
    _job.release_job(request, layout, compiled)
    return result, compiled
