"""Writes the coverage-weighted means of RASTER over POLYGONS to the CSV file OUTPUT."""

import sys
from pathlib import Path

from exactextract import exact_extract

from timing import measure_best_time, record_timing


def main(result: str, raster: str, polygons: str, strategy: str, output: str) -> None:
    def run_peer() -> None:
        rows = exact_extract(raster, polygons, "mean", include_cols=["id"], strategy=strategy)
        lines = [f"{row['id']},{row['properties']['mean']!r}\n" for row in rows]
        Path(output).write_text("id,mean\n" + "".join(lines))

    _, seconds, repeat_seconds = measure_best_time(run_peer)
    record_timing(Path(result), f"exactextract, {strategy}", seconds, repeat_seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
