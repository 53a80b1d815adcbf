"""Lists the off-grid scatterers of an echo by Newtonized OMP in NumPy."""

import os
import sys
from pathlib import Path

# The products are too small for BLAS threads. BLAS reads this as NumPy loads it.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from numpy.typing import NDArray
from scipy import fft

import timing

Samples = NDArray[np.complex128]
Vector = NDArray[np.float64]


class NewtonizedOmp:
    """Adds one point for each FFT of the residual, and then refines all points in turn."""

    def __init__(self, echo: Samples) -> None:
        self.shape = echo.shape
        self.lines = [np.flatnonzero(echo.any(axis=axis)) for axis in (1, 0)]
        self.offsets = [lines - lines.mean() for lines in self.lines]
        self.residual = echo[np.ix_(*self.lines)].astype(complex)
        self.frequencies: list[Vector] = []  # In radians per sample.
        self.amplitudes: list[complex] = []

    def make_factors(self, frequency: Vector) -> list[Samples]:
        return [np.exp(-1j * f * x) for f, x in zip(frequency, self.offsets, strict=True)]

    def add_echo(self, frequency: Vector, amplitude: complex) -> None:
        along, across = self.make_factors(frequency)
        self.residual += np.outer(amplitude * along, across)

    def refine_point(self, index: int) -> float:
        """Takes a Newton step on a point's log-correlation. Returns its length in radians."""
        frequency = self.frequencies[index]
        self.add_echo(frequency, self.amplitudes[index])
        along, across = (
            factor.conj() * (1j * x) ** np.arange(3)[:, None]
            for factor, x in zip(self.make_factors(frequency), self.offsets, strict=True)
        )
        sums = along @ self.residual @ across.T
        first = np.array([sums[1, 0], sums[0, 1]])
        second = np.array([[sums[2, 0], sums[1, 1]], [sums[1, 1], sums[0, 2]]])
        first, second = first / sums[0, 0], second / sums[0, 0]
        hessian = (second - np.outer(first, first)).real
        step = np.zeros(2)
        if np.linalg.eigvalsh(hessian).max() < 0:
            step = -np.linalg.solve(hessian, first.real)
        frequency += step
        row_factor, column_factor = self.make_factors(frequency)
        correlation = row_factor.conj() @ self.residual @ column_factor.conj()
        self.amplitudes[index] = correlation / self.residual.size
        self.add_echo(frequency, -self.amplitudes[index])
        return float(abs(step * self.shape).max())

    def detect_point(self) -> bool:
        """Adds a point at the residual's highest peak, unless noise explains that peak."""
        padded = np.zeros([2 * side for side in self.shape], np.complex64)
        padded[np.ix_(*self.lines)] = self.residual
        powers = abs(fft.ifft2(padded, norm="forward", workers=-1)) ** 2
        threshold = np.log(np.prod(self.shape)) + 12.5
        if powers.max() < threshold * np.vdot(self.residual, self.residual).real:
            return False
        peak = np.unravel_index(powers.argmax(), powers.shape)
        self.frequencies.append(2 * np.pi * np.array(peak) / powers.shape)
        self.amplitudes.append(0)
        return True

    def refine_all_points(self, tolerance: float) -> None:
        """Refines the points in turn, until none moves by `tolerance` radians over the echo."""
        for _ in range(50):
            if max(map(self.refine_point, range(len(self.frequencies)))) < tolerance:
                break

    def fit_points(self) -> Vector:
        """Returns the row and the column of each point in the shifted image."""
        while self.detect_point():
            for _ in range(3):
                self.refine_point(-1)
            self.refine_all_points(0.02)
        self.refine_all_points(0.001)
        sides = np.array(self.shape)
        pixels: Vector = (np.array(self.frequencies) / (2 * np.pi) * sides + sides // 2) % sides
        return pixels


def main() -> None:
    timing_path, echo_path, list_path = map(Path, sys.argv[1:])
    echo = np.load(echo_path)
    pixels, seconds, repeat_seconds = timing.measure_best_time(
        lambda: NewtonizedOmp(echo).fit_points()
    )
    np.savetxt(list_path, pixels, delimiter=",", header="row,column", comments="")
    timing.record_timing(timing_path, f"NumPy {np.__version__}", seconds, repeat_seconds)


if __name__ == "__main__":
    main()
