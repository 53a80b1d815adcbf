"""Times reading the raster INPUT. Then writes its 3 x 3 maximum to OUTPUT, which is not timed."""

import sys
import time
from pathlib import Path

import rasterio

from timing import measure_best_time, record_timing


def main(result: str, source: str, output: str) -> None:
    def read_cells() -> tuple[object, dict[str, object]]:
        with rasterio.open(source) as file:
            return file.read(1), file.meta

    (cells, metadata), seconds, repeat_seconds = measure_best_time(read_cells, budget_seconds=3)
    start = time.perf_counter()
    from scipy import ndimage

    with rasterio.open(output, "w", **(metadata | {"driver": "GTiff"})) as file:
        file.write(ndimage.maximum_filter(cells, 3, mode="nearest"), 1)
    untimed_seconds = repeat_seconds + time.perf_counter() - start
    record_timing(Path(result), "rasterio, reading only", seconds, untimed_seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
