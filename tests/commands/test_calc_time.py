"""Layer dates and temporal windows."""

import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
import xarray

from rasters import (
    add_nodata,
    assert_expressions_equal,
    assert_rasters_equal,
    compute_raster,
    rasterio,
    read_properties,
    read_raster,
    write_raster,
)

DAYS = [date(2023, 12, 30) + timedelta(days) for days in (0, 2, 3, 11, 12, 40, 100, 101)]


@pytest.fixture
def layers(calc, rng):
    """Writes a random raster s_DAY.tif for each of DAYS, and returns them as a stack."""
    return np.ma.stack(
        [
            write_raster(f"s_{day}.tif", add_nodata(rng, rng.integers(0, 99, (5, 6), "uint8")), 255)
            for day in DAYS
        ]
    )


def read_dates(calc, *arguments):
    """Runs raster-calc, and returns the time that it reports for each layer of the input `s`."""
    calc.run("s", *arguments, "--stats", "--report", "report.json", "--overwrite")
    return [layer["time"] for layer in json.loads(Path("report.json").read_text())["inputs"]["s"]]


def reduce_groups(layers, reduce, *groups):
    """Returns one reduced layer per list of indices in `groups`. An empty list gives NoData."""
    return np.ma.stack(
        [
            reduce(layers[group], axis=0) if group else np.ma.masked_all(layers[0].shape)
            for group in groups
        ]
    )


def test_windows_count_from_start_and_include_both_ends(calc, layers):
    months = [0], [1, 2, 3, 4], [5], [], [6, 7]
    table = {
        f"temporal_{name}(s, '1 month')": reduce_groups(layers, getattr(np.ma, name), *months)
        for name in ("min", "max", "mean", "sum", "median")
    }
    table |= {
        "temporal_variance(s, 'month')": reduce_groups(layers, np.ma.var, *months),
        "temporal_max(s, '10 days', start='2024-01-01', end='2024-01-11')": reduce_groups(
            layers, np.ma.max, [1, 2, 3], [4]
        ),
        "temporal_max(s, '2 months', start='2023-12-31')": reduce_groups(
            layers, np.ma.max, [1, 2, 3, 4, 5], [6, 7]
        ),
        "temporal_sum(s, '1 year', end='2024-02')": reduce_groups(
            layers, np.ma.sum, [0], [1, 2, 3, 4, 5]
        ),
        "select(s, months=[12, 4])": layers[[0, 6, 7]],
        "max(select(s, start='2024-01-02', end='2024-01-10'))": layers[2:4].max(0),
    }
    assert_expressions_equal(calc, table, "s=s_*.tif", rtol=1e-6, atol=1e-4)
    expected = [f"{month}-01" for month in ("2023-12", "2024-01", "2024-02", "2024-03", "2024-04")]
    assert (
        list(read_properties("r0.tif", "descriptions")) == read_dates(calc, "s=r0.tif") == expected
    )
    calc.run("temporal_max(s, '1 month')", "s=s_*.tif", "-o", "months.nc")
    assert read_dates(calc, "s=months.nc") == expected
    assert_rasters_equal(
        compute_raster(calc, "temporal_max(s, '1 year')", "s=months.nc"),
        reduce_groups(layers, np.ma.max, [0], [*range(1, 8)]),
    )


def test_layers_of_one_time_are_mosaicked(calc, layers):
    Path("list.csv").write_text(
        f"path,time\ns_{DAYS[0]}.tif,2020-01-01\ns_{DAYS[1]}.tif,2020-01-01\ns_{DAYS[2]}.tif,2020-01-02\n"
    )
    mosaic = np.ma.where(layers[0].mask, layers[1], layers[0])
    assert_rasters_equal(
        compute_raster(calc, "temporal_sum(s, '1 week')", "s=list.csv"),
        np.ma.stack([mosaic, layers[2]]).sum(0),
    )


def test_dates_from_metadata_and_times(calc, layers):
    for name, day in (("a", "2021-03-04T05:06:07Z"), ("b", "2020-01-02")):
        write_raster(f"{name}.tif", layers[0], 255)
        with rasterio.open(f"{name}.tif", "r+") as file:
            file.update_tags(ACQUISITION_DATE=day, TIFFTAG_DATETIME="2025:01:01 00:00:00")
    assert read_dates(calc, "s=a.tif,b.tif") == ["2021-03-04T05:06:07", "2020-01-02"]
    write_raster("bands.tif", layers[:3], 255)
    assert "has no date; --times" in calc.assert_exit_code(
        2, "temporal_sum(s, '1 day')", "s=bands.tif", "-o", "x.tif"
    )
    expected = ["2024-01-31", "2024-02-29", "2024-03-31"]
    for text in (
        "date\n2024-01-31\n2024-02-29\n2024-03-31",
        "Scenes;\r\nid;Time\r\n1;31.01.2024\r\n2;29.02.2024\r\n3;31.03.2024\r\n",
        '"Jan 31, 2024"\n"Feb 29, 2024"\n\n3/31/2024\n',
    ):
        Path("times.csv").write_text(text)
        assert read_dates(calc, "s=bands.tif", "--times", "times.csv") == expected
    assert read_dates(calc, "s=bands.tif", "--times", "s=2024-01-31/1month") == expected
    assert read_dates(calc, "s=bands.tif", "--times", ",".join(expected)) == expected
    assert read_dates(calc, "s=s_*.tif", "--times", "none") == [None] * 8
    assert "it lists 2 dates, but s has 3 layers" in calc.assert_exit_code(
        2, "s", "s=bands.tif", "--times", "2024-01-01,2024-01-02", "--stats"
    )


@pytest.mark.parametrize(
    ("calendar", "units"),
    [
        ("standard", "hours since 1-1-1 00:00:0.0"),
        ("proleptic_gregorian", "days since 1850-01-01"),
        ("noleap", "days since 1850-01-01 00:00:00"),
        ("360_day", "days since 1949-12-01"),
        ("all_leap", "seconds since 2000-01-01T06:00:00+06:00"),
        ("julian", "minutes since 1999-01-01"),
    ],
)
def test_calendars_agree_with_xarray(calc, rng, calendar, units):
    times = xarray.date_range("2000-01-25T12:00", periods=70, calendar=calendar, use_cftime=True)
    coordinates = {
        "time": times,
        "lat": ("lat", [2.0, 1.0], {"units": "degrees_north"}),
        "lon": ("lon", [1.0, 2.0, 3.0], {"units": "degrees_east"}),
    }
    cube = xarray.DataArray(rng.random((70, 2, 3)), coordinates, ["time", "lat", "lon"], name="v")
    cube.to_netcdf("cube.nc", encoding={"time": {"units": units, "dtype": "float64"}})
    assert read_dates(calc, "s=cube.nc") == [time.strftime("%Y-%m-%dT%H:%M:%S") for time in times]
    for span, rule in (("1 month", "MS"), ("10 days", "10D")):
        assert_rasters_equal(
            compute_raster(calc, f"temporal_mean(s, '{span}')", "s=cube.nc"),
            cube.resample(time=rule).mean().values,
            1e-12,
        )
    Path("out.tif").rename("means.tif")
    means = cube.resample(time="10D").mean()
    february = means[means.time.dt.month == 2].mean("time").values
    assert_rasters_equal(
        compute_raster(calc, "mean(select(s, months=2))", "s=means.tif"), february, 1e-12
    )


def test_seasons_of_a_real_file_agree_with_xarray(calc, real_rasters):
    path = real_rasters / "bcsd_monthly_1999.nc"
    rain = xarray.open_dataset(path)["pr"].sortby("latitude", ascending=False)
    assert_rasters_equal(
        compute_raster(calc, "temporal_sum(s, '3 months')", f"s={path}:pr"),
        rain.resample(time="QS").sum(min_count=1).values,
        1e-6,
    )
    assert read_raster("out.tif").shape[0] == 4
    path = real_rasters / "era5_packed_timeseries.nc"
    assert_rasters_equal(
        compute_raster(calc, "temporal_mean(s, '1 day')", f"s={path}:u"),
        xarray.open_dataset(path)["u"].mean("time").values,
        1e-6,
    )


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("temporal_mean(s, '3 moons')", "is not a duration"),
        ("temporal_mean(s, '0 days')", "is not a duration"),
        ("temporal_mean(s, '1 second')", "over 20000 windows"),
        ("temporal_mean(s, '1 day', start='2024-02-30')", "expected a date"),
        ("select(s, start='2030')", "their dates run from 2023-12-30"),
        ("select(s, months=[13])", "from 1 to 12"),
    ],
)
def test_invalid_time_arguments_are_rejected(calc, layers, expression, cause):
    assert cause in calc.assert_exit_code(2, expression, "s=s_*.tif", "-o", "x.tif")


def test_long_list_of_times_is_not_treated_as_a_path(calc):
    write_raster("s.tif", np.arange(24, dtype="f4").reshape(24, 1, 1))
    times = ",".join(f"2024-01-01T{hour:02}:00" for hour in range(24))
    calc.run("temporal_max(s, '1 day')", "s=s.tif", "--times", times, "-o", "day.tif")
    assert read_raster("day.tif") == 23
