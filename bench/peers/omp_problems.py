"""The two passes of OMP imaging, for any solver."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Takes unit atoms as rows, signals as rows and an atom count. Returns a row of weights per signal.
Solver = Callable[[Array, Array, int], Array]


def get_measured_samples(echo: Array) -> Array:
    """Returns `echo` without its rows and columns of zeros."""
    return echo[echo.any(axis=1)][:, echo.any(axis=0)]


def make_dictionaries(
    echo: Array, sensing_matrices: Sequence[Array | None]
) -> Iterator[tuple[Array, Array]]:
    """Yields the normalized atoms and their original norms, for range and then for azimuth."""
    for axis, sensing_matrix in enumerate(sensing_matrices):
        if sensing_matrix is None:
            size = echo.shape[1 - axis]
            roots = np.exp(-2j * np.pi / size * np.arange(size)).astype(np.complex64)
            atoms = roots[np.arange(size)[:, None] * np.flatnonzero(echo.any(axis=axis)) % size]
        else:
            atoms = np.ascontiguousarray(np.fft.fft(sensing_matrix).T)
        lengths = np.linalg.norm(atoms, axis=1)
        yield atoms / lengths[:, None], lengths


def solve_separable_omp(
    echo: Array, sensing_matrices: Sequence[Array | None], count: int, solver: Solver
) -> Array:
    """Returns the image from `solver` along range and then azimuth, at `count` atoms per signal."""
    signals = get_measured_samples(echo)
    for atoms, lengths in make_dictionaries(echo, sensing_matrices):
        occupied = signals.any(axis=1)
        scenes = np.zeros((len(signals), len(atoms)), np.complex64)
        scenes[occupied] = solver(atoms, signals[occupied], count) / lengths
        signals = np.ascontiguousarray(scenes.T)
    return np.fft.fftshift(signals)
