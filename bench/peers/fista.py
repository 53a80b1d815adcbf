"""Fills an echo's gaps by L1 and FISTA on a grid twice as fine, with SciPy or PyTorch.

The threshold falls by 7% a step, from 0.3 of the first scene's peak to 0.0002 of it.
"""

import argparse
import functools
import statistics
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

import timing
from omp_problems import Array

STEPS = 150
Timed = tuple[str, Array, float, float]
Cells = TypeVar("Cells", bound=Any)


def compute_fista_image(samples: Cells, kept: Cells, fft: ModuleType) -> Cells:
    """Runs FISTA on NumPy arrays or tensors. `samples` are zero where not `kept`."""
    bursts, frequencies = samples.shape
    fine_shape = (2 * bursts, 2 * frequencies)
    first = fft.ifft2(samples, fine_shape, norm="ortho")
    peak = abs(first).max()
    scene = start = first * 0
    weight = 1.0
    for step in range(STEPS):
        misfit = samples - kept * fft.fft2(start, norm="ortho")[:bursts, :frequencies]
        updated = start + fft.ifft2(misfit, fine_shape, norm="ortho")
        threshold = peak * max(0.3 * 0.93**step, 2e-4)
        previous, scene = scene, updated * (1 - threshold / abs(updated).clip(threshold, None))
        old_weight, weight = weight, 0.5 + (0.25 + weight * weight) ** 0.5
        start = scene + (scene - previous) * ((old_weight - 1) / weight)
    predicted = fft.fft2(scene, norm="ortho")[:bursts, :frequencies]
    image: Cells = fft.fftshift(fft.ifft2(samples + ~kept * predicted))
    return image


def measure_scipy(samples: Array, kept: Array, workers: int) -> Timed:
    """Returns the peer's name, its image, its best seconds and the seconds spent on repeats."""
    import scipy

    fft = scipy.fft
    with fft.set_workers(workers):
        image, seconds, repeat_seconds = timing.measure_best_time(
            lambda: compute_fista_image(samples, kept, fft), budget_seconds=1
        )
    name = f"FISTA, SciPy {scipy.__version__}" + (", threads" if workers < 0 else "")
    return name, image, seconds, repeat_seconds


def measure_pytorch(samples: Array, kept: Array) -> Timed:
    """Returns the peer's name, its image, its median GPU seconds and those spent on repeats."""
    import torch

    tensors = [torch.from_numpy(array).cuda() for array in (samples, kept)]
    times = []
    for _ in range(7):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        image = compute_fista_image(tensors[0], tensors[1], torch.fft)
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1e3)
    name = f"FISTA, PyTorch {torch.__version__.split('+')[0]}"
    return name, image.cpu().numpy(), statistics.median(times), sum(times[1:])


PEERS: dict[str, Callable[[Array, Array], Timed]] = {
    "numpy": functools.partial(measure_scipy, workers=1),
    "numpy-threads": functools.partial(measure_scipy, workers=-1),
    "pytorch": measure_pytorch,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timing_path", type=Path)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("echo", help="gaps are zeros")
    parser.add_argument("output")
    options = parser.parse_args()
    samples = np.load(options.echo)
    try:
        tool, image, seconds, repeat_seconds = PEERS[options.peer](samples, samples != 0)
    except ModuleNotFoundError as error:
        timing.record_skipped(options.timing_path, options.peer, f"{error.name} is not installed")
    except (AssertionError, MemoryError, RuntimeError) as error:
        # PyTorch raises these if it lacks CUDA or memory.
        timing.record_skipped(options.timing_path, options.peer, f"it failed: {error!r:.100}")
    else:
        np.save(options.output, image.astype(np.complex64, copy=False))
        timing.record_timing(options.timing_path, tool, seconds, repeat_seconds)


if __name__ == "__main__":
    main()
