"""Fills DEM, a square of raw Float32 cells, and accumulates its D8 flow, all in memory.

The time is that of RichDEM's fastest way, in which the fill leaves a tiny slope on each flat.
FILLED gets the heights of its level fill.
"""

import math
import sys
from pathlib import Path

import numpy as np

from timing import measure_best_time, record_skipped, record_timing


def main(result: str, path: str, filled: str) -> None:
    try:
        import richdem
    except ImportError:
        record_skipped(Path(result), "RichDEM", "set TESSAR_RICHDEM_PYTHON to a Python that has it")
        return
    cells = np.fromfile(path, "float32")
    dem = richdem.rdarray(cells.reshape(math.isqrt(cells.size), -1), no_data=-9999)
    dem.geotransform = (0, 10, 0, 0, 0, -10)
    _, seconds, repeat_seconds = measure_best_time(
        lambda: richdem.FlowAccumulation(richdem.FillDepressions(dem, epsilon=True), method="D8"),
        budget_seconds=10,
    )
    _, checking, again = measure_best_time(
        lambda: np.asarray(richdem.FillDepressions(dem)).tofile(filled), budget_seconds=1e-9
    )
    record_timing(Path(result), "RichDEM", seconds, repeat_seconds + checking + again)


if __name__ == "__main__":
    main(*sys.argv[1:])
