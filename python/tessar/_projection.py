"""tessar.backproject and tessar.project."""

import threading
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tessar import _core, _gpu
from tessar._geometry import Grid, ScanRange, convert_geometry, copy_to_numpy
from tessar._messages import UsageError
from tessar._options import Path, Quantity, convert_options, is_instance

_thread_cache = threading.local()


def _get_projection(resources: dict[str, object]) -> _core.Projection:
    """Returns the native object for these options, cached per thread to keep its GPU open."""
    options = convert_options(resources, _core.image_options)
    if getattr(_thread_cache, "options", None) != options:
        _thread_cache.projection = _core.Projection(options)
        _thread_cache.options = options
    projection: _core.Projection = _thread_cache.projection
    return projection


def _convert_source(name: str, array: Any) -> Any:
    """Returns `array` as contiguous complex64 on its own device, with 0 in missing host cells."""
    if _gpu.is_on_gpu(array):
        with _gpu.select_device(array):
            array = _gpu.convert_dtype(array, "complex64")
            if is_instance(array, "torch", "Tensor"):
                return array.contiguous()
            return array.astype("complex64", order="C", copy=False)
    cells = np.require(np.ma.filled(copy_to_numpy(name, array), 0), np.complex64, ["C", "A"])
    if np.isfinite(cells).all():
        return cells
    if np.isinf(cells).any():
        raise UsageError(f"{name} has an infinite value; set it to NaN to skip it")
    return np.where(np.isnan(cells), np.complex64(0), cells)


def _run_projection(array: Any, keywords: dict[str, Any], *, is_forward: bool) -> Any:
    """Applies the projection that `keywords` describe to an image if `is_forward`, else an echo."""
    source = _convert_source("image" if is_forward else "echo", array)
    if source.ndim < 2 or 0 in source.shape:
        raise UsageError(
            f"the array needs two or three axes, but has the shape {tuple(source.shape)}"
        )
    resources = {name: keywords.pop(name) for name in ("device", "threads", "memory")}
    is_on_gpu = _gpu.is_on_gpu(source)
    if is_on_gpu:
        resources["device"] = _gpu.get_device_name([source])
    projection = _get_projection(resources)
    arrays = convert_geometry(keywords)
    echo_shape, image_shape = projection.plan_projection(
        convert_options(keywords, _core.image_options), arrays, () if is_forward else source.shape
    )
    if is_forward and list(source.shape) != image_shape:
        raise UsageError(
            f"image has the shape {tuple(source.shape)}, but grid has {tuple(image_shape)}"
        )
    shape = tuple(echo_shape if is_forward else image_shape)
    if is_on_gpu:
        result = _gpu.allocate_like(source, shape, "complex64")
        source_capsule, result_capsule = _gpu.export_capsules([source, result])
        projection.apply_projection(source_capsule, result_capsule, is_forward)
        return result
    cells = np.empty(shape, np.complex64)
    projection.apply_projection(source, cells, is_forward)
    return _gpu.convert_like(array, cells) if _gpu.is_torch_or_cupy(array) else cells


def backproject(
    echo: Any,
    grid: Grid,
    *,
    start_frequency: Quantity | None = None,
    frequency_step: Quantity | None = None,
    frequencies: Path | ArrayLike | None = None,
    angle_step: Quantity | None = None,
    positions: Path | ArrayLike | None = None,
    receiver_positions: Path | ArrayLike | None = None,
    pairs: Path | ArrayLike | None = None,
    rail: ScanRange | None = None,
    arc: tuple[float, ScanRange] | str | None = None,
    scanner: tuple[ScanRange, ScanRange] | str | None = None,
    turntable: Quantity | None = None,
    elevation: Quantity | None = None,
    reference_range: Path | ArrayLike | None = None,
    permittivity: float | None = None,
    delay: Quantity | None = None,
    index_base: int | None = None,
    accuracy: Quantity | None = None,
    algorithm: str | None = None,
    device: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
) -> Any:
    """Back-projects an echo onto a grid: the matched filter, divided by the number of samples.

    A unit scatterer at p has the echo exp(-2j * pi * f * d / c), where d is sqrt(permittivity)
    times the path from the transmitter through p to the receiver, minus twice the reference range.
    It gives a pixel of 1. Lengths are in metres, and angles in degrees.

    Args:
        echo: Complex samples as [pulse, frequency], on the host or on a GPU. A missing sample is 0;
            on the host it may also be NaN or masked.
        grid: The pixel centres along x, y and optionally z. Each axis is a tuple (first, last,
            step) or an evenly spaced NumPy array. A number for z gives a plane, by default at 0.
        start_frequency: The first frequency, in Hz.
        frequency_step: The frequency spacing, in Hz.
        frequencies: The frequency of each sample in Hz, even or not, instead of those two.
        angle_step: The rotation of a turntable between pulses.
        positions: A row of x, y, z for the antenna at each pulse, as an array or a file.
        receiver_positions: The same for a separate receiver.
        pairs: A row for each pulse with the transmitter's and the receiver's index in `positions`.
        rail: The (first, last) of even positions along x.
        arc: The (radius, (first, last)) of even angles about the origin, anticlockwise from +x.
        scanner: The ((x0, x1), (y0, y1)) of a planar scan at z = 0. The echo is then [y, x] or
            [y, x, frequency].
        turntable: The antenna's distance from a rotating target, or `math.inf`.
        elevation: The antenna's angle above the turntable.
        reference_range: A distance, one for each pulse, or "origin" for the antenna's distance to
            it. The default is "origin" for a turntable, and otherwise 0.
        permittivity: The relative permittivity of the medium.
        delay: The round-trip delay of cables and electronics, in seconds.
        index_base: The first index in `pairs`, 0 or 1. It is required unless `pairs` shows it.
        accuracy: The relative error against the exact sum, from 40 to 80 dB. The default is 60.
        algorithm: "direct", "fast" (factorized), or "auto" (the default) for the faster one.
        device: "auto", "cpu", "cuda" or "cuda:N". An array on a GPU is processed on that GPU.
        threads: The number of CPU threads. The default is all cores.
        memory: The limit of the working memory on the host, in bytes or such as "4G".

    Returns:
        The complex64 image as [y, x] or [z, y, x], in the library and on the device of `echo`.

    Raises:
        UsageError: An option is missing or invalid, or does not fit the echo.
        IoError: A file cannot be read.
        OutOfMemoryError: The smallest block of work does not fit in `memory`.
        DeviceError: The requested GPU is unavailable or has failed.
        TypeError: An array does not contain numbers.
    """
    keywords = {**locals()}
    return _run_projection(keywords.pop("echo"), keywords, is_forward=False)


def project(
    image: Any,
    grid: Grid,
    *,
    size: tuple[int, int] | str | None = None,
    start_frequency: Quantity | None = None,
    frequency_step: Quantity | None = None,
    frequencies: Path | ArrayLike | None = None,
    angle_step: Quantity | None = None,
    positions: Path | ArrayLike | None = None,
    receiver_positions: Path | ArrayLike | None = None,
    pairs: Path | ArrayLike | None = None,
    rail: ScanRange | None = None,
    arc: tuple[float, ScanRange] | str | None = None,
    scanner: tuple[ScanRange, ScanRange] | str | None = None,
    turntable: Quantity | None = None,
    elevation: Quantity | None = None,
    reference_range: Path | ArrayLike | None = None,
    permittivity: float | None = None,
    delay: Quantity | None = None,
    index_base: int | None = None,
    accuracy: Quantity | None = None,
    algorithm: str | None = None,
    device: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
) -> Any:
    """Returns the echo of an image in which each pixel is a point scatterer.

    It is the adjoint of `backproject` times the number of samples:
    `vdot(project(x), y) == y.size * vdot(x, backproject(y))`.

    Args:
        image: Complex amplitudes as [y, x] or [z, y, x], on the host or on a GPU.
        size: The numbers of pulses and frequencies, unless arrays give both.
        grid, start_frequency, frequency_step, frequencies, angle_step: See `backproject`.
        positions, receiver_positions, pairs, rail, arc, scanner, turntable, elevation:
            See `backproject`. A third number in a range of positions is their step.
        reference_range, permittivity, delay, index_base, accuracy, algorithm: See `backproject`.
        device, threads, memory: See `backproject`.

    Returns:
        The complex64 echo, in the library and on the device of `image`.

    Raises:
        UsageError, IoError, OutOfMemoryError, DeviceError, TypeError: As `backproject` does.
    """
    keywords = {**locals()}
    return _run_projection(keywords.pop("image"), keywords, is_forward=True)
