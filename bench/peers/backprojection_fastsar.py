"""Times one of FastSAR's image formers, from host memory to host memory.

Usage: backprojection_fastsar.py TIMING DIRECTORY factorized|linear|cubic cpu|cuda

It reads echo.npy and scene.json in DIRECTORY, and writes the probe pixels to probes.npy.
"""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np

from timing import measure_best_time, record_skipped, record_timing


def main() -> None:
    timing_path, directory = map(Path, sys.argv[1:3])
    method, backend = sys.argv[3:]
    tool = f"FastSAR {method}" + (", cuda" if backend == "cuda" else "")
    scene = json.loads((directory / "scene.json").read_text())
    echo = np.load(directory / "echo.npy")
    side, spacing = scene["side"], scene["spacing"]
    band = (scene["start_frequency"], scene["frequency_step"], echo.shape[1])
    arguments = (np.array(scene["antennas"]), *band, side, side, spacing, spacing)
    try:
        import fastsar

        if method == "factorized":
            former = fastsar.ImageFormer(*arguments, backend=backend, window=False)
        else:
            former = fastsar.ExactFormer(*arguments, backend=backend, window=False, interp=method)
    except (ImportError, ValueError) as error:
        record_skipped(timing_path, tool, str(error))
        return
    image, seconds, repeat_seconds = measure_best_time(lambda: former(echo), budget_seconds=10)
    rows, columns = np.divmod(scene["probes"], side)
    # FastSAR's first axis is x.
    probes = np.asarray(image)[columns, rows].astype(np.complex64)
    np.save(directory / "probes.npy", probes[np.newaxis])
    record_timing(timing_path, f"{tool} {version('fastsar')}", seconds, repeat_seconds)


if __name__ == "__main__":
    main()
