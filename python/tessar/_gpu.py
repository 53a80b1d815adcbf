"""Helpers for CuPy and PyTorch arrays, whose memory the library uses in place."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tessar._messages import UsageError
from tessar._options import is_instance

GpuArray = Any

_LEGACY_DEFAULT_STREAM = 1


def is_tensor(array: object) -> bool:
    return is_instance(array, "torch", "Tensor")


def is_torch_or_cupy(array: object) -> bool:
    return is_tensor(array) or is_instance(array, "cupy", "ndarray")


def is_on_gpu(array: Any) -> bool:
    return bool(array.is_cuda) if is_tensor(array) else is_instance(array, "cupy", "ndarray")


def get_device_ordinal(arrays: Sequence[GpuArray]) -> int:
    """Returns the index of the GPU of `arrays`. Raises unless all are on the same GPU."""
    if not all(map(is_on_gpu, arrays)):
        raise UsageError("GPU arrays and host arrays cannot be combined in one call")
    ordinals = {array.get_device() if is_tensor(array) else array.device.id for array in arrays}
    if len(ordinals) > 1:
        raise UsageError("the arrays are on different GPUs")
    return int(ordinals.pop())


def get_device_name(arrays: Sequence[GpuArray]) -> str:
    """Returns "cuda:N" for the GPU of `arrays`. Raises unless all are on the same GPU."""
    return f"cuda:{get_device_ordinal(arrays)}"


def select_device(array: GpuArray) -> Any:
    """Returns a context manager that makes the device of `array` current in its library."""
    return sys.modules["torch"].cuda.device(array.device) if is_tensor(array) else array.device


def get_stream(array: GpuArray) -> int:
    """Returns the `cudaStream_t` on which the library of `array` now queues work for its device.

    0 is the legacy default stream.
    """
    if is_tensor(array):
        return int(sys.modules["torch"].cuda.current_stream(array.get_device()).cuda_stream)
    return int(sys.modules["cupy"].cuda.get_current_stream(array.device.id).ptr)


def describe_memory(array: GpuArray) -> tuple[int, tuple[int, ...]]:
    """Returns the address of the first element of `array`, and the strides of its axes in bytes."""
    if is_tensor(array):
        size = array.element_size()
        return array.data_ptr(), tuple(step * size for step in array.stride())
    return array.data.ptr, array.strides


def order_before_stream(array: GpuArray, stream: int) -> None:
    """Makes `stream` wait for the work that the library of `array` has queued on its own stream."""
    with select_device(array):
        array.__dlpack__(stream=stream or _LEGACY_DEFAULT_STREAM)


@functools.cache
def _format_dtype(dtype: object) -> str:
    """Implements `get_dtype_name`. It is cached because NumPy formats a dtype slowly."""
    name = str(dtype).removeprefix("torch.")
    return "float32" if name.endswith("float16") else name


def get_dtype_name(array: GpuArray) -> str:
    """Returns NumPy's name for the dtype, but "float32" for the 16-bit floating-point types."""
    return _format_dtype(array.dtype)


def make_readable(array: GpuArray) -> GpuArray:
    """Returns `array`, or a copy if it has 16-bit floats or a pending conjugation or negation.

    Raises for a tensor that requires a gradient, since the result would silently have none.
    """
    dtype = get_dtype_name(array)
    is_half = dtype == "float32" and array.dtype.itemsize == 2
    if not is_tensor(array):
        return array.astype(dtype) if is_half else array
    if array.requires_grad:
        raise UsageError("a tensor requires a gradient, which Tessar does not compute; detach() it")
    return convert_dtype(array, dtype) if is_half or array.is_conj() or array.is_neg() else array


def convert_dtype(array: GpuArray, dtype: str) -> GpuArray:
    """Returns `array` as `dtype`, with no copy if its memory already holds those values."""
    if is_tensor(array):
        return array.resolve_conj().resolve_neg().to(getattr(sys.modules["torch"], dtype))
    return array.astype(dtype, copy=False)


def allocate_like(reference: GpuArray, shape: tuple[int, ...], dtype: str) -> GpuArray:
    """Returns an uninitialized array in the library and on the device of `reference`."""
    if is_tensor(reference):
        return reference.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype))
    with reference.device:
        return sys.modules["cupy"].empty(shape, dtype)


def copy_to_host(array: GpuArray) -> np.ndarray[Any, Any]:
    """Converts to a NumPy array. Raises for a tensor that requires a gradient."""
    return np.asarray(
        convert_dtype(array, get_dtype_name(array)).cpu() if is_tensor(array) else array.get()
    )


def convert_like(reference: GpuArray, cells: np.ndarray[Any, Any]) -> GpuArray:
    """Returns `cells` as an array of the library of `reference`, on the same device."""
    if is_tensor(reference):
        return sys.modules["torch"].from_numpy(cells).to(reference.device)
    with reference.device:
        return sys.modules["cupy"].asarray(cells)


def export_capsules(arrays: Sequence[GpuArray]) -> list[Any]:
    """Returns a DLPack capsule for each of `arrays`.

    Exporting makes the legacy default stream, which a job waits for, wait for each array's stream.
    """
    return [array.__dlpack__(stream=_LEGACY_DEFAULT_STREAM) for array in arrays]
