"""Writes the monthly means of the NetCDF file DAYS to OUTPUT, with Dask chunks of LAYERS days."""

import sys
from pathlib import Path

import xarray as xr

from timing import measure_best_time, record_timing


def main(result: str, days: str, layers: str, output: str) -> None:
    def run_peer() -> None:
        with xr.open_dataset(days, chunks={"time": int(layers)}, decode_coords="all") as file:
            file.resample(time="MS").mean().to_netcdf(output)

    _, seconds, repeat_seconds = measure_best_time(run_peer, budget_seconds=10)
    record_timing(Path(result), f"xarray, chunks of {layers}", seconds, repeat_seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
