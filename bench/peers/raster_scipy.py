"""Applies OPERATION to the raster file INPUT with SciPy or NumPy, and writes the GeoTIFF OUTPUT."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import rasterio

Array = np.ndarray[Any, Any]


def compute_distances(cells: Array) -> Array:
    from scipy import ndimage

    return np.asarray(ndimage.distance_transform_edt(cells == 0, 10))


def compute_gaussian(cells: Array) -> Array:
    """Blurs with a sigma of 300 cells by FFT, and renormalizes the kernel at the edges."""
    from scipy import signal

    weights = np.exp(-0.5 * (np.arange(-1200, 1201) / 300) ** 2)
    blurred = cells.astype(float)
    for _ in range(2):
        coverage = signal.fftconvolve(np.ones(blurred.shape[1]), weights, "same")
        blurred = (signal.fftconvolve(blurred, weights[None], "same", axes=1) / coverage).T
    return blurred


def compute_box_mean(cells: Array) -> Array:
    """Averages the cells of the raster within 1000 rows and columns."""
    from scipy import ndimage

    rows, columns = (
        ndimage.uniform_filter1d(np.ones(n), 2001, mode="constant") for n in cells.shape
    )
    return np.asarray(
        ndimage.uniform_filter(cells, 2001, mode="constant") / rows[:, None] / columns
    )


def compute_percentages(cells: Array) -> Array:
    """Returns the percentage of each zone of 500 rows that has each cell's value."""
    parts = []
    for zone in np.split(cells, range(500, len(cells), 500)):
        _, inverse, counts = np.unique(zone, return_inverse=True, return_counts=True)
        parts.append((100 * counts / zone.size)[inverse].reshape(zone.shape))
    return np.concatenate(parts)


OPERATIONS: dict[str, Callable[[Array], Array]] = {
    "distance": compute_distances,
    "gaussian": compute_gaussian,
    "box": compute_box_mean,
    "percentage": compute_percentages,
}


def main(operation: str, input_path: str, output_path: str) -> None:
    with rasterio.open(input_path) as source:
        cells, profile = source.read(1), source.profile
    with rasterio.open(
        output_path, "w", **{**profile, "dtype": "float32", "nodata": None}
    ) as output:
        output.write(OPERATIONS[operation](cells).astype("float32"), 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
