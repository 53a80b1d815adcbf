"""Runs the job NAME of series_cases.cpp on the NetCDF file INPUT, and compares it with Tessar's.

DIRECTORY has Tessar's tessar.nc or report.json, and receives difference.json.
"""

import importlib
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from timing import measure_best_time, record_timing

Array = np.ndarray[Any, Any]
SECONDS_PER_YEAR = 365.25 * 86400


def analyse_series(source: str, output: Path) -> None:
    xr = importlib.import_module("xarray")
    # Interpolation needs all of time in each chunk. Four chunks keep two cores busy.
    with xr.open_dataarray(source, chunks={"time": -1, "y": 25}, decode_coords="all") as cells:
        months = cells.groupby("time.month")
        anomalies = (months - months.mean()).drop_vars("month").chunk(time=-1)
        filled = anomalies.interpolate_na("time")
        # These sums take a fraction of the time of `polyfit`, which solves for each cell with NaN.
        years = (cells.time - cells.time[0]) / np.timedelta64(1, "s") / SECONDS_PER_YEAR
        trend = xr.cov(years, filled, "time", ddof=0) / years.where(filled.notnull()).var("time")
        smooth = filled.rolling(time=30, min_periods=1).mean()
        xr.Dataset({"smooth": smooth.astype("f4"), "trend": trend.astype("f4")}).to_netcdf(output)


def convert_cells(source: str, output: Path) -> None:
    with importlib.import_module("xarray").open_dataarray(source, decode_coords="all") as cells:
        (cells - 273.15).to_netcdf(output)


def read_variable(path: str | Path, name: str | None = None) -> Array:
    """Returns the variable `name`, or by default the one with the most dimensions."""
    with importlib.import_module("netCDF4").Dataset(path) as file:
        file.set_auto_mask(False)
        variable = file[name] if name else max(file.variables.values(), key=lambda item: item.ndim)
        return np.asarray(variable[:])


def compute_means(source: str, _output: Path) -> Array:
    return np.asarray(read_variable(source).mean((1, 2), "f8"))


def compute_medians(source: str, _output: Path) -> Array:
    ndimage = importlib.import_module("scipy.ndimage")
    return np.asarray(np.median(ndimage.median_filter(read_variable(source), (1, 3, 3)), 0))


JOBS = {
    "analysis": ("xarray with Dask", analyse_series),
    "cells": ("xarray", convert_cells),
    "means": ("NumPy", compute_means),
    "medians": ("SciPy", compute_medians),
}


def compute_difference(expected: Array, actual: Array) -> float:
    """Returns the largest difference relative to the largest cell, or 1 if the NoData differ."""
    if not np.array_equal(np.isnan(expected), np.isnan(actual)):
        return 1
    return float(np.nanmax(abs(actual - expected)) / np.nanmax(abs(expected)))


def compare_results(name: str, values: Array | None, directory: Path) -> float:
    if values is None:
        variables: list[str | None] = ["smooth", "trend"] if name == "analysis" else [None]
        return max(
            compute_difference(
                *(read_variable(directory / file, variable) for file in ("peer.nc", "tessar.nc"))
            )
            for variable in variables
        )
    if name == "means":
        numbers = json.loads((directory / "report.json").read_text())["numbers"]
        return compute_difference(values, np.array(numbers))
    # SciPy reflects the cells at the edges, where Tessar's windows are smaller.
    inside = np.s_[1:-1, 1:-1]
    return compute_difference(values[inside], read_variable(directory / "tessar.nc")[inside])


def main(result: str, name: str, source: str, directory: str) -> None:
    tool, run_job = JOBS[name]
    values, seconds, repeat_seconds = measure_best_time(
        lambda: run_job(source, Path(directory) / "peer.nc")
    )
    start = time.perf_counter()
    difference = compare_results(name, values, Path(directory))
    (Path(directory) / "difference.json").write_text(json.dumps(difference))
    # The comparison, like the repeats, is not part of the command's time.
    record_timing(Path(result), tool, seconds, repeat_seconds + time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
