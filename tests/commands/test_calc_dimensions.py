"""Time axes, and layers that have more dimensions than time."""

import csv
from pathlib import Path

import cftime
import numpy as np
import pytest
import xarray as xr

from cf_files import make_days, make_field, read_layer_dates, read_variable, write_variable
from rasters import (
    Affine,
    assert_expressions_equal,
    assert_rasters_equal,
    compute_raster,
    run_gdal,
    write_raster,
)
from test_manual import run_examples

CUBE = ("time", "lat", "lon")


def write_series(path, values, **attributes):
    """Writes a layer of the value i for each time `values[i]`."""
    cells = np.arange(len(values), dtype="f4")[:, None, None] * np.ones((2, 3), "f4")
    return write_variable(path, make_field(cells, CUBE, time=("time", values, attributes)))


@pytest.mark.parametrize(
    ("units", "calendar", "values"),
    [
        ("milliseconds since 2000-01-01", "standard", [0, 86_400_000, 172_800_000]),
        (
            "microseconds since 1970-01-01T00:00:00Z",
            "proleptic_gregorian",
            [0, 1_700_000_000 * 10**6],
        ),
        ("hours since 1-1-1 00:00:0.0", "standard", [17_067_072.0, 17_067_078.5]),
        ("days since 1582-10-01", "standard", [-40_000, 3, 4, 5]),
        ("days since 1500-02-28", "gregorian", [0, 1, 2]),
        ("days since 1500-02-28", "proleptic_gregorian", [0, 1, 2]),
        ("days since -4713-01-01 12:00:00", "julian", [2_451_545.0, 2_451_545.5]),
        ("seconds since 1992-10-8 15:15:42 -06:00", "standard", [0, 60]),
        ("days since 1850-01-01", "360_day", [54_000, 54_059]),
        ("months since 1960-01-01", "360", [0.5, 1.5, 2.5]),
        ("common_years since 0000-01-01", "noleap", [1, 2000]),
    ],
)
@pytest.mark.filterwarnings("ignore::cftime.CFWarning")
def test_dates_are_those_that_cftime_reads(calc, units, calendar, values):
    path = write_series(
        "a.zarr" if calendar == "360_day" else "a.nc", values, units=units, calendar=calendar
    )
    dates = cftime.num2date(values, units, "360_day" if calendar == "360" else calendar)
    calc.run("p = a", f"a={path}", "-o", "p=out.tif", "-o", "p=out.nc")
    expected = [date.isoformat().removesuffix("T00:00:00") for date in dates]
    assert read_layer_dates("out.tif") == expected
    with xr.open_dataset("out.nc", decode_times=False) as file:
        written = cftime.num2date(file.time.data, file.time.units, file.time.calendar)
    assert [date.isoformat() for date in written] == [date.isoformat() for date in dates]


def test_windows_follow_the_standard_calendar_across_1582(calc):
    write_series("a.nc", np.arange(60), units="days since 1582-09-20", calendar="standard")
    counts = compute_raster(calc, "temporal_count(a, '1 month')", "a=a.nc")
    assert counts[:, 0, 0].tolist() == [11, 21, 28]
    assert read_layer_dates("out.tif") == ["1582-09-01", "1582-10-01", "1582-11-01"]


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"units": "fortnights since 2000-01-01"}, "has the units 'fortnights since"),
        ({"units": "days since 2000-01-01", "calendar": "martian"}, "unknown calendar 'martian'"),
        ({"units": "days since 2000-01-01", "_FillValue": 1}, "value 2 of time is missing"),
        ({"units": "milliseconds since 2000-01-01"}, "steps of less than a second"),
    ],
)
def test_an_invalid_time_axis_is_an_error_where_dates_matter(calc, attributes, cause):
    path = write_series("a_20000101.nc", [0, 1, 2], **attributes)
    write_series("b.nc", [0, 1, 2], units="days since 2000-01-01")
    assert cause in calc.assert_exit_code(2, "temporal_mean(a, '1 day')", "a=a_*.nc", "--stats")
    assert cause in calc.assert_exit_code(1, "a - b", f"a={path}", "b=b.nc", "--stats")
    assert calc.run("global_mean(mean(a * a))", f"a={path}").stdout.startswith("1.66")
    paired = calc.run("global_max(sum(a - b))", f"a={path}", "b=b.nc", "--times", "a=none")
    assert paired.stdout == "0\n"


def test_a_valid_time_precedes_the_reference_time(calc):
    reference = ((), make_days(1)[0], {"standard_name": "forecast_reference_time"})
    steps = make_field(np.ones((2, 2, 3)), ("step", "lat", "lon"), step=[24, 48], time=reference)
    write_variable("a.nc", steps.assign_coords(valid_time=("step", make_days(2, "2020-01-02"))))
    write_variable("b.nc", make_field(np.ones((2, 3)), time=make_days(1, "2021-03-04")[0]))
    calc.run("s", "s=a.nc,b.nc", "-o", "out.tif")
    assert read_layer_dates("out.tif") == ["2020-01-02", "2020-01-03", "2021-03-04"]


def write_grib(path, value, hours, parameter=0, surface="1 0 0"):
    """Writes a forecast of 5 January 2024. `parameter` 0 is pressure, and 1 is that at MSL."""
    write_raster(
        "g.tif", np.full((2, 3), value, "f4"), crs="EPSG:4326", transform=Affine(1, 0, 0, 0, -1, 9)
    )
    template = f"PDS_TEMPLATE_ASSEMBLED_VALUES=3 {parameter} 2 0 96 0 0 1 {hours} {surface} 255 0 0"
    options = ["-co", "IDS=REF_TIME=2024-01-05T00:00:00Z", "-co", "PDS_PDTN=0", "-co", template]
    run_gdal("gdal_translate", "-of", "GRIB", *options, "g.tif", path)
    return Path(path).read_bytes()


def test_grib_messages_have_their_valid_times_and_elements(calc):
    messages = write_grib("run_20240105_f024.grib2", 10, 24) + write_grib(
        "run_20240105_f048.grib2", 30, 48
    )
    assert calc.run("global_mean(temporal_mean(a, '1 month'))", "a=run_*.grib2").stdout == "20\n"
    Path("all.grib2").write_bytes(messages + write_grib("other.grib2", 7, 24, parameter=1))
    script = "global_mean(stack(mean(a), select(a, '2024-01-07', element='PRES')))"
    assert calc.run(script, "a=all.grib2").stdout.split() == ["20", "7", "30"]


def test_grib_files_of_one_message_keep_their_levels(calc):
    for level in (500, 850):
        for hours in (24, 48):
            write_grib(f"p{level}_{hours}.grib2", level + hours, hours, surface=f"100 0 {level}00")
    assert calc.run("global_mean(mean(a))", "a=p*.grib2").stdout.split() == ["536", "886"]
    assert calc.run("global_mean(temporal_mean(a, '1 month'))", "a=p*.grib2").stdout == (
        "2024-01-01 level=50000-ISBL 536\n2024-01-01 level=85000-ISBL 886\n"
    )
    assert (
        calc.run("global_mean(max(select(a, level='85000-ISBL')))", "a=p*.grib2").stdout == "898\n"
    )
    calc.run("a", "a=p500*.grib2", "-o", "out.nc")
    assert read_variable("out.nc").dims == CUBE


def test_old_landsat_names_have_dates(calc):
    names = ["LC81900262015113LGN00_B4.TIF", "LE71900262016366EDC00_B4.TIF"]
    for name in names:
        write_raster(name, np.ones((1, 1), "u1"))
    calc.run("a", "a=L*.TIF", "-o", "out.tif")
    assert read_layer_dates("out.tif") == ["2015-04-23", "2016-12-31"]


def test_the_versions_of_era5_are_mosaicked(calc):
    cells = np.full((4, 2, 2, 3), np.nan)
    cells[:2, 0], cells[1:, 1] = 10, 30
    dims = ("time", "expver", "lat", "lon")
    write_variable("a.nc", make_field(cells, dims, time=make_days(4), expver=[1, 5]))
    table = {
        "temporal_mean(a, '1 month')": 20,
        "mean(a)": 20,
        "count(a)": 4,
        "mean(select(a, expver=5))": 30,
    }
    assert_expressions_equal(
        calc, {key: np.full((2, 3), value) for key, value in table.items()}, "a=a.nc"
    )


@pytest.fixture
def cube(calc, rng):
    """Writes a.nc, which has 40 days and 3 levels, and returns its variable."""
    cells = rng.integers(0, 99, (40, 3, 2, 3)).astype("f4")
    levels = ("level", np.int32([850, 500, 200]), {"units": "hPa"})
    field = make_field(cells, ("time", "level", "lat", "lon"), time=make_days(40), level=levels)
    write_variable("a.nc", field)
    return field


def flatten_layers(array):
    """Returns the cells of `array` as a GeoTIFF has them, with time varying slowest."""
    cells = array.transpose("time", ..., "lat", "lon", missing_dims="ignore").to_numpy()
    return cells.reshape(-1, 2, 3) if cells.ndim > 2 else cells


def test_functions_reduce_over_time_and_keep_the_levels(calc, cube):
    write_variable("b.nc", cube.transpose("level", "time", ...).isel(level=[2, 0, 1]) * 2)
    write_variable("surface.nc", cube.isel(level=0, drop=True))
    table = {
        "mean(a)": cube.mean("time"),
        "mean(mean(a))": cube.mean(("time", "level")),
        "percentile(a, 30)": cube.quantile(0.3, "time"),
        "max(a, 97)": cube.max("time").clip(min=97),
        "fold(a, '+')": cube.sum("time"),
        "pick(b, argmax(a))": 2 * cube.max("time"),
        "temporal_sum(a, '1 month')": cube.resample(time="MS").sum(),
        "a - mean(a)": cube - cube.mean("time"),
        "mean(b) - a": 2 * cube.mean("time") - cube,
        "a - b": -cube,
        "surface - a": cube.isel(level=0, drop=True) - cube,
        "select(a, level=500) - select(b, level=850)": cube[:, 1] - 2 * cube[:, 0],
        "select(a, level=[850, 200], months=[2])": cube[31:, [0, 2]],
        "select(a, time='2020-01-03')": cube[2],
        "select(mean(a), level=200) * surface": cube[:, 2].mean("time") * cube[:, 0],
        "a[1::3] - a[::3]": cube[:, 1] - cube[:, 0],
    }
    expected = {expression: flatten_layers(array) for expression, array in table.items()}
    assert_expressions_equal(calc, expected, "a=a.nc", "b=b.nc", "surface=surface.nc", atol=1e-4)


def test_slices_are_pythons(calc):
    cells = write_raster("s.tif", np.arange(7, dtype="u1").reshape(7, 1, 1))
    table = {}
    for text in ("1::2", "::-1", "5:1:-2", "-2::-3", ":-1:4", "-99:99:5", "99::-5", "2:5:"):
        table[f"s[{text}]"] = cells[
            slice(*(int(part) if part else None for part in text.split(":")))
        ]
    assert_expressions_equal(calc, table, "s=s.tif")
    assert "cannot be 0" in calc.assert_exit_code(2, "s[::0]", "s=s.tif", "--stats")


@pytest.mark.parametrize(
    ("expression", "status", "cause"),
    [
        ("select(a, level=501)", 2, "no layer has level=501; the values are 850, 500, 200"),
        ("select(a, lev=500)", 2, "nor a dimension of the stack, which has level"),
        ("a - select(a, level=[850, 500])", 1, "has no partner of level=200"),
        ("a - b", 1, "has the dimensions (plev)"),
        ("tide_level(a, '2 hours', 50)", 2, "select(s, level=850)"),
    ],
)
def test_dimensions_that_do_not_fit_are_errors(calc, cube, expression, status, cause):
    write_variable("b.nc", cube.rename(level="plev"))
    assert cause in calc.assert_exit_code(status, expression, "a=a.nc", "b=b.nc", "--stats")


def test_other_formats_and_tables_keep_the_levels(calc, cube):
    calc.run("p = a", "a=a.nc", "-o", "p=copy.tif", "-o", "p=blocks/")
    run_gdal("gdal_translate", "a.nc", "gdal.tif")
    table = {f"mean({name})": cube.mean("time").to_numpy() for name in "pqr"}
    assert_expressions_equal(calc, table, "p=copy.tif", "q=blocks", "r=gdal.tif", rtol=1e-6)
    calc.run("1 + 0 * int32(a[0])", "a=a.nc", "-o", "zones.tif")
    calc.run("zonal", "max(a)", "a=a.nc", "--zones", "zones.tif", "--stats", "min", "-o", "z.csv")
    rows = csv.DictReader(Path("z.csv").read_text().splitlines())
    expected = cube.max("time").min(("lat", "lon")).to_series().to_dict()
    assert {int(row["level"]): float(row["min"]) for row in rows} == expected


def test_the_example_of_the_manual(calc, cube):
    write_variable("era5.nc", cube.rename("t"))
    run_examples("netcdf.md")
    expected = cube.sel(level=500, drop=True).resample(time="MS").mean()
    xr.testing.assert_allclose(read_variable("monthly.nc"), expected)


def test_the_times_option_dates_each_step(calc, cube):
    write_variable("b.nc", cube.drop_vars("time"))
    actual = compute_raster(
        calc, "temporal_max(b, '1 month')", "b=b.nc", "--times", "2020-01-01/1day"
    )
    assert_rasters_equal(actual, flatten_layers(cube.resample(time="MS").max()))
