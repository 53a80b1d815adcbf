"""Evaluates one expression on raw arrays, with numexpr or with the names of an array library."""

import argparse
import importlib
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import timing

TYPES = {"Byte": "uint8", "CFloat32": "complex64", "CFloat64": "complex128"}
TITLES = {"numpy": "NumPy", "bottleneck": "Bottleneck", "cupy": "CuPy", "cv2": "OpenCV"}


def parse_dtype(name: str) -> np.dtype[Any]:
    """Converts a GDAL cell type name, such as Float32, to a NumPy dtype."""
    return np.dtype(TYPES.get(name, name.lower()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timing_path", type=Path)
    parser.add_argument("library")
    parser.add_argument("expression")
    parser.add_argument("output", help="PATH:TYPE")
    parser.add_argument("rows", type=int)
    parser.add_argument("inputs", nargs="+", help="PATH:TYPE:LAYERS; a file's name is its array's")
    options = parser.parse_args()
    tool = TITLES.get(options.library, options.library)
    try:
        library = importlib.import_module(options.library)
        cupy = importlib.import_module("cupy") if options.library.startswith("cupy") else None
    except ImportError:
        timing.record_skipped(options.timing_path, tool, "not installed")
        return

    arrays = {}
    for text in options.inputs:
        path, kind, layers = text.rsplit(":", 2)
        array = np.fromfile(path, parse_dtype(kind)).reshape(int(layers), options.rows, -1)
        array = array[0] if layers == "1" else array
        arrays[Path(path).name] = cupy.asarray(array) if cupy else array
    output, kind = options.output.rsplit(":", 1)
    warnings.simplefilter("ignore")

    # As for Tessar, the result's memory has been touched before the clock starts.
    if tool == "OpenCV":
        arrays["out"] = arrays["a"].copy()
    if tool == "numexpr":
        library.set_num_threads(len(os.sched_getaffinity(0)))
        out = library.evaluate(options.expression, arrays)

    def run_peer() -> Any:  # noqa: ANN401
        if tool == "numexpr":
            return library.evaluate(options.expression, arrays, out=out)
        value = eval(options.expression, vars(library), arrays)
        if cupy:
            cupy.cuda.Device().synchronize()
        return value

    result, seconds, repeat_seconds = timing.measure_best_time(run_peer)
    (result.get() if cupy else result).astype(parse_dtype(kind)).tofile(output)
    timing.record_timing(options.timing_path, tool, seconds, repeat_seconds)


if __name__ == "__main__":
    main()
