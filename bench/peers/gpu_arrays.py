"""The inputs and the CuPy peers of the cases in gpu_arrays.txt."""

import re
from typing import Any

import cupy as xp
from cupyx.scipy import ndimage

GpuArray = Any

SIDE = 8192
CELL_METRES = 10
GRID = {"transform": (5e5, CELL_METRES, 0, 5e6, 0, -CELL_METRES), "crs": 32633}


def make_input(name: str) -> GpuArray | None:
    """Returns the seeded array `name`, or None if no input has that name."""
    rng = xp.random.default_rng(sum(name.encode()))
    noise = rng.random((SIDE, SIDE), dtype="float32") + 0.05
    row, column = xp.ogrid[:SIDE, :SIDE]
    if name in ("z", "w"):
        return noise * xp.exp(2j * rng.random(noise.shape, dtype="float32"))
    if name in ("u", "v", "k"):
        return (noise * 7).astype("uint8") if name == "k" else (noise * 9000).astype("uint16")
    if name == "s":  # 24 layers with a quarter of the cells each, of which a quarter are NoData.
        stack = rng.random((24, SIDE // 2, SIDE // 2), dtype="float32")
        return xp.where(stack < 0.25, xp.float32("nan"), stack)
    if name == "dem":
        return (400 + 300 * xp.sin(row / 83) * xp.cos(column / 61) + noise).astype("float32")
    if name == "zones":
        return (row * 16 // SIDE * 16 + column * 16 // SIDE).astype("uint16")
    return noise if name in ("a", "b") else None


def make_inputs(expression: str) -> dict[str, GpuArray]:
    """Returns the arrays that `expression` names."""
    arrays = {name: make_input(name) for name in set(re.findall(r"\w+", expression))}
    return {name: array for name, array in arrays.items() if array is not None}


def compute_circular_mean(cells: GpuArray, radius: int) -> GpuArray:
    row, column = xp.ogrid[-radius : radius + 1, -radius : radius + 1]
    weights = (row**2 + column**2 <= radius**2).astype("float32")
    return ndimage.correlate(cells, weights / weights.sum())


def compute_window_deviation(cells: GpuArray, size: int) -> GpuArray:
    mean = ndimage.uniform_filter(cells, size)
    return xp.sqrt(ndimage.uniform_filter(cells**2, size) - mean**2)


def compute_slope(heights: GpuArray) -> GpuArray:
    rise = xp.hypot(ndimage.sobel(heights, 0), ndimage.sobel(heights, 1))
    return xp.degrees(xp.arctan(rise / (8 * CELL_METRES)))


def compute_coherence(first: GpuArray, second: GpuArray, size: int) -> GpuArray:
    powers = [ndimage.uniform_filter(xp.abs(image) ** 2, size) for image in (first, second)]
    product = ndimage.uniform_filter(first * xp.conj(second), size)
    return xp.abs(product) / xp.sqrt(powers[0] * powers[1])


def compute_zonal_mean(cells: GpuArray, zones: GpuArray) -> GpuArray:
    return (xp.bincount(zones.ravel(), weights=cells.ravel()) / xp.bincount(zones.ravel()))[zones]


def compute_patch_sizes(is_set: GpuArray) -> GpuArray:
    """Labels the patches of true cells and of false cells, with 8-connectivity as in Tessar."""
    inside, count = ndimage.label(is_set, xp.ones((3, 3)))
    outside, _ = ndimage.label(~is_set, xp.ones((3, 3)))
    labels = xp.where(is_set, inside, outside + count)
    return xp.bincount(labels.ravel())[labels]


def copy_to_gpu(array: object) -> GpuArray:
    return xp.asarray(array)


def wait_for_result(array: GpuArray) -> GpuArray:
    """Returns `array` once the GPU has finished all queued work."""
    xp.cuda.get_current_stream().synchronize()
    return array
