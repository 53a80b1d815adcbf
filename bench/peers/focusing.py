"""Minimum-entropy autofocus and the keystone transform, batched, with SciPy's FFT on all cores."""

import argparse
from pathlib import Path

import numpy as np
import scipy
from scipy import fft

import timing
from omp_problems import Array


def apply_autofocus(echo: Array) -> Array:
    """Runs autofocus from the phases that match neighbouring bursts, and stops as Tessar does."""
    profiles = np.ascontiguousarray(fft.ifft(echo).T)
    steps = np.angle((profiles[:, :-1] * profiles[:, 1:].conj()).sum(axis=0))
    phase_corrections = np.exp(1j * np.cumsum([0, *steps])).astype(np.complex64)
    conjugates, previous_sharpness = profiles.conj(), 0.0
    for _ in range(300):
        image = fft.ifft(profiles * phase_corrections)
        powers = image.real**2 + image.imag**2
        levels = 1 + powers / powers.mean()
        slopes = np.log(levels)
        sharpness = float(np.vdot(levels, slopes))
        if sharpness < previous_sharpness * (1 + 1e-5):
            break
        sums = np.einsum("rm,rm->m", conjugates, fft.fft(image * slopes))
        phase_corrections, previous_sharpness = sums / abs(sums), sharpness
    return np.fft.fftshift(image.T)


def apply_keystone(echo: Array, start: float, step: float) -> Array:
    """Returns the image after the keystone transform. Frequencies `start` and `step` are in Hz."""
    bursts, count = echo.shape
    frequencies = start + step * np.arange(count)
    rates = (frequencies / frequencies.mean())[:, None] / bursts
    index, centre, middle = np.arange(bursts), bursts // 2, (bursts - 1) / 2

    def make_phasors(cycles: Array) -> Array:
        """Returns exp(2 pi j `cycles`) in single precision."""
        angles = (2 * np.pi * (cycles - np.rint(cycles))).astype(np.float32)
        return np.asarray(np.cos(angles) + 1j * np.sin(angles))

    length = fft.next_fast_len(2 * bursts - 1)
    kernel = np.zeros((count, length), np.complex64)
    kernel[:, :bursts] = make_phasors(-rates * index**2 / 2)
    kernel[:, :-bursts:-1] = kernel[:, 1:bursts]
    signal = fft.fft(echo.T * make_phasors(rates * index * (index / 2 - centre)), length)
    cells = fft.ifft(signal * fft.fft(kernel))[:, :bursts] / bursts
    cells *= make_phasors(rates * index**2 / 2 + (1 / bursts - rates) * (index - centre) * middle)
    return np.fft.fftshift(fft.ifft(cells.T), axes=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timing_path", type=Path)
    parser.add_argument("echo")
    parser.add_argument("output")
    parser.add_argument("--autofocus", action="store_true")
    parser.add_argument("--keystone", action="store_true")
    parser.add_argument("--start-frequency", type=float)
    parser.add_argument("--frequency-step", type=float)
    options = parser.parse_args()
    echo = np.load(options.echo)

    def run_peer() -> Array:
        if options.autofocus:
            return apply_autofocus(echo)
        return apply_keystone(echo, options.start_frequency, options.frequency_step)

    with fft.set_workers(-1):
        image, seconds, repeat_seconds = timing.measure_best_time(run_peer)
    np.save(options.output, image.astype(np.complex64, copy=False))
    timing.record_timing(
        options.timing_path, f"SciPy {scipy.__version__}, threads", seconds, repeat_seconds
    )


if __name__ == "__main__":
    main()
