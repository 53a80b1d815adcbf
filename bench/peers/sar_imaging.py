"""Images an echo with one of the peers. Takes sar-cs-image's options for the echo."""

import argparse
import os
from pathlib import Path

import timing

PEERS = ("numpy", "numpy-threads", "scikit-learn", "spams", "pytorch", "scipy-fft")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timing_path", type=Path)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("echo")
    parser.add_argument("--output", required=True)
    parser.add_argument("--atoms", type=int)
    parser.add_argument("--range-matrix")
    parser.add_argument("--azimuth-matrix")
    return parser.parse_args()


def run_peer(options: argparse.Namespace) -> None:
    """Images the echo with `options.peer`, and writes the image and the timing to files."""
    import numpy as np

    import omp_problems

    echo = np.load(options.echo)
    sensing_matrices = [
        path and np.load(path) for path in (options.range_matrix, options.azimuth_matrix)
    ]
    if options.peer == "pytorch":
        import omp_torch

        tool, image, seconds, repeat_seconds = omp_torch.measure_imaging(
            echo, sensing_matrices, options.atoms
        )
    elif options.peer == "scipy-fft":
        import scipy

        tool = f"SciPy {scipy.__version__}"
        image, seconds, repeat_seconds = timing.measure_best_time(
            lambda: scipy.fft.fftshift(scipy.fft.ifft2(echo, workers=-1))
        )
    else:
        import omp_solvers

        tool, solver = omp_solvers.load_peer(options.peer)
        image, seconds, repeat_seconds = timing.measure_best_time(
            lambda: omp_problems.solve_separable_omp(echo, sensing_matrices, options.atoms, solver)
        )
    np.save(options.output, image.astype(np.complex64, copy=False))
    timing.record_timing(options.timing_path, tool, seconds, repeat_seconds)


def main() -> None:
    options = parse_arguments()
    # The peers' fastest settings: BLAS picks its own kernels, and their products are too small for
    # its threads. It reads these as it loads, which is why the imports come late.
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    try:
        run_peer(options)
    except ModuleNotFoundError as error:
        timing.record_skipped(options.timing_path, options.peer, f"{error.name} is not installed")
    except (AssertionError, MemoryError, RuntimeError) as error:
        # PyTorch raises these if it lacks CUDA or memory.
        timing.record_skipped(options.timing_path, options.peer, f"it failed: {error!r:.100}")


if __name__ == "__main__":
    main()
