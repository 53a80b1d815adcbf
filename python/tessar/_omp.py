"""tessar.omp."""

import threading
from typing import Any

import numpy as np

from tessar import _core, _gpu
from tessar._job import align_array
from tessar._messages import UsageError
from tessar._options import convert_options, is_instance

_thread_cache = threading.local()


def _get_solver(**keywords: object) -> _core.OmpSolver:
    """Returns an OMP solver for these options, cached per thread to keep its GPU open."""
    options = convert_options(keywords, _core.image_options)
    if getattr(_thread_cache, "options", None) != options:
        _thread_cache.solver = _core.OmpSolver(options)
        _thread_cache.options = options
    solver: _core.OmpSolver = _thread_cache.solver
    return solver


def _convert_to_numpy(array: Any) -> np.ndarray[Any, Any]:
    array = array.compute() if hasattr(array, "compute") else array
    if np.ma.is_masked(array):
        raise UsageError("omp does not accept masked cells; remove their rows")
    return _gpu.copy_to_host(array) if _gpu.is_torch_or_cupy(array) else np.asarray(array)


def _find_common_dtype(names: list[str]) -> str:
    """Returns the narrowest supported dtype that can represent all dtypes in `names`."""
    common = np.result_type(np.float32, *names)
    if common.kind not in "fc":
        raise TypeError(f"arrays of {' and '.join(names)} do not contain numbers")
    return (
        common.name if common.char in "fdFD" else "complex128" if common.kind == "c" else "float64"
    )


def omp(
    dictionary: Any,
    signals: Any,
    atoms: int | None = None,
    *,
    tolerance: float | None = None,
    device: str | None = None,
    threads: int | None = None,
    memory: str | int | None = None,
) -> Any:
    """Finds a sparse `x` with `dictionary @ x` close to `signals`, by orthogonal matching pursuit.

    A signal stops at `atoms`, at `tolerance`, or when it is fitted exactly. With neither limit, a
    tenth of the atoms is selected.

    Args:
        dictionary: A real or complex matrix whose columns are the atoms, of any norm.
        signals: One signal, or a matrix with a column for each.
        atoms: The maximum number of atoms per signal.
        tolerance: The squared norm of the residual at which a signal stops.
        device: "auto" (the default), "cpu", "cuda" or "cuda:N". GPU arrays select their own GPU.
        threads: The number of CPU threads. The default is all cores.
        memory: The host memory limit, in bytes or such as "4G". The default is 80% of the total.

    Returns:
        `x`, with a row for each atom, in the arguments' array library, common dtype and device.

    Raises:
        UsageError: The shapes differ, a cell is masked or not finite, or an argument is invalid.
        OutOfMemoryError: The problem does not fit in `memory`.
        DeviceError: The requested GPU is unavailable or has failed.
        TypeError: An array does not contain numbers.
    """
    inputs = [dictionary, signals]
    on_gpu = any(map(_gpu.is_on_gpu, inputs))
    if on_gpu:
        device = _gpu.get_device_name(inputs)
    arrays = inputs if on_gpu else [_convert_to_numpy(array) for array in inputs]
    shapes = [tuple(array.shape) for array in arrays]
    if len(shapes[0]) != 2 or len(shapes[1]) not in (1, 2) or shapes[0][0] != shapes[1][0]:
        raise UsageError(
            f"dictionary has the shape {shapes[0]} and signals has {shapes[1]}; "
            "both must have a row for each sample"
        )
    dtype = _find_common_dtype([_gpu.get_dtype_name(array) for array in arrays])
    is_single_signal = len(shapes[1]) == 1
    if is_single_signal:
        arrays[1] = arrays[1][:, None]
    shape = (arrays[1].shape[1], shapes[0][1])
    if on_gpu:
        with _gpu.select_device(dictionary):
            result = _gpu.allocate_like(dictionary, shape, dtype)
            buffers = _gpu.export_capsules(
                [*(_gpu.convert_dtype(array, dtype) for array in arrays), result]
            )
    else:
        result = np.empty(shape, dtype)
        buffers = [*(align_array(array.astype(dtype, copy=False)) for array in arrays), result]
    _get_solver(device=device, threads=threads, memory=memory).solve_signals(
        buffers[0], buffers[1], atoms, tolerance, buffers[2]
    )
    if not on_gpu and is_instance(signals, "torch", "Tensor"):
        result = _gpu.convert_like(signals, result)
    return result[0] if is_single_signal else result.T
