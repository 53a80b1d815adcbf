"""Functions along time, named stacks and long series, against xarray, pandas and SciPy."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
import scipy.ndimage
import scipy.stats
import xarray as xr

from cf_files import LATITUDE, LONGITUDE, make_days, make_field, read_variable, write_variable
from rasters import assert_expressions_equal, compute_raster, write_raster
from test_manual import run_examples

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CUBE = ("time", "lat", "lon")
LEVEL_CUBE = ("time", "level", "lat", "lon")


def compute_variables(calc, expressions, *arguments, path="out.nc"):
    """Writes each of `expressions`, by name, as a variable of one file, and returns them."""
    named = ", ".join(f"{name}={expression}" for name, expression in expressions.items())
    calc.run(f"stack({named})", *arguments, "-o", path, "--overwrite")
    with xr.open_dataset(path, decode_coords="all") as dataset:
        return dataset.load()


def assert_variables_close(calc, table, *arguments, atol=1e-4):
    """Compares each expression of `table` with its DataArray, whose coordinates must be equal."""
    outputs = [item for i in range(len(table)) for item in ("-o", f"r{i}=r{i}.nc")]
    script = "\n".join(f"r{i} = {expression}" for i, expression in enumerate(table))
    calc.run(script, *arguments, *outputs, "--overwrite")
    for i, (expression, expected) in enumerate(table.items()):
        try:
            xr.testing.assert_allclose(read_variable(f"r{i}.nc"), expected, rtol=1e-6, atol=atol)
        except AssertionError as failure:
            raise AssertionError(f"{expression}: {failure}") from None


def apply_to_series(field, compute):
    """Applies `compute` to a pandas DataFrame that has one column for each cell of `field`."""
    columns = field.stack(cell=field.dims[1:]).drop_vars(["cell", *field.dims[1:]]).to_pandas()
    return field.copy(data=compute(columns.astype("f8")).to_numpy().reshape(field.shape))


def get_years(field):
    return np.array(field.time - field.time[0], "m8[s]").astype("f8") / (365.25 * 86400)


def fit_slopes(field, fit):
    """Returns `fit(values, years)` of each cell's valid steps, or NaN for fewer than two."""
    years = get_years(field)

    def fit_cell(values):
        valid = ~np.isnan(values)
        return fit(values[valid].astype("f8"), years[valid]) if valid.sum() > 1 else np.nan

    return xr.apply_ufunc(fit_cell, field, input_core_dims=[["time"]], vectorize=True)


def fit_least_squares(values, years):
    return np.polyfit(years, values, 1)[0]


def fit_theil_sen(values, years):
    return scipy.stats.theilslopes(values, years).slope


@pytest.fixture
def field(calc, rng):
    """Writes v.nc: two levels at uneven times over three years. NoData rises from cell to cell."""
    hours = np.cumsum(rng.integers(1, 500, 100))
    times = np.datetime64("2019-11-30", "ns") + hours.astype("m8[h]")
    cells = rng.normal(280, 10, (100, 2, 3, 7)).astype("f4")
    cells[rng.random(cells.shape) < np.linspace(0, 1, 21).reshape(3, 7)] = np.nan
    field = make_field(cells, LEVEL_CUBE, {"units": "K"}, time=times, level=[850, 500])
    write_variable("v.nc", field)
    return field


def test_differences_and_running_sums(calc, field):
    days = (field.time - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    running = field.astype("f8").cumsum("time").where(field.notnull().cumsum("time") > 0)
    table = {
        "diff(v)": field.diff("time"),
        "diff(v[::-1])": field.diff("time").isel(level=[1, 0]),
        "cumsum(v)": running.assign_coords(time=field.time),
        "where(defined(v), time(v), nodata)": days.where(field.notnull()),
    }
    assert_variables_close(calc, table, "v=v.nc")


def test_rolling_statistics(calc, device, field):
    table = {}
    for name in ("mean", "sum", "min", "max", "median"):
        for span, window in (("'40 days'", "40D"), ("'1 hour'", "1h"), (7, 7), (1000, 1000)):
            table[f"rolling_{name}(v, {span})"] = apply_to_series(
                field, lambda frame, n=name, w=window: frame.rolling(w, min_periods=1).agg(n)
            )
    assert_variables_close(calc, table, "v=v.nc", *device)


def test_a_rolling_span_of_months_follows_the_calendar(calc):
    days = make_days(130, "2023-12-01")
    write_variable("v.nc", make_field(np.ones((130, 2, 2), "u1"), CUBE, time=days))
    calc.run("rolling_sum(v, '1 month')", "v=v.nc", "-o", "out.nc")
    counts = read_variable("out.nc", mask_and_scale=False)[:, 0, 0]
    dates = ["2023-12-03", "2024-01-15", "2024-03-15", "2024-03-31", "2024-04-02"]
    assert counts.sel(time=dates).values.tolist() == [3, 31, 29, 31, 31]
    assert counts.dtype == "u2"


def test_a_huge_value_changes_only_the_windows_that_hold_it(calc):
    values = np.array([1, 2, 1e30, 3, 4, np.inf, 5, 6, 7], "f4")
    write_raster("s.tif", values[:, None, None])
    sums = np.convolve(values, [1, 1])[:-1].astype("f4")
    assert compute_raster(calc, "rolling_sum(s, 2)", "s=s.tif").ravel().tolist() == sums.tolist()


def test_integers_stay_exact(calc):
    write_raster(
        "s.tif", np.array([200, 255, 9, 1], "u1")[:, None, None], 9, photometric="minisblack"
    )
    wide = write_raster("w.tif", np.array([2**60 + 1, 2**60 + 2, 5], "i8")[:, None, None])

    def make_column(*values):
        return np.ma.masked_equal(np.array(values)[:, None, None], 0)

    table = {
        "diff(s)": make_column(55, 0, 0),
        "cumsum(s)": make_column(200, 455, 455, 456),
        "rolling_sum(s, 2)": make_column(200, 455, 255, 1),
        "rolling_min(s, 1)": make_column(200, 255, 0, 1),
        "rolling_sum(w, 2)": make_column(wide[0, 0, 0], 2**61 + 3, 2**60 + 7),
        "rolling_max(w, 2)": make_column(2**60 + 1, 2**60 + 2, 2**60 + 2),
    }
    assert_expressions_equal(calc, table, "s=s.tif", "w=w.tif")


def test_interpolation(calc, device, field):
    filled = field.interpolate_na("time")
    days = (field.time - field.time[0]) / np.timedelta64(1, "D")
    gaps = apply_to_series(days.where(field.notnull()), lambda frame: frame.bfill() - frame.ffill())
    table = {
        "interpolate(v)": filled,
        "interpolate(v, max_gap='30 days')": filled.where(gaps <= 30),
    }
    assert_variables_close(calc, table, "v=v.nc", *device)


def test_max_gap_is_the_distance_between_the_valid_layers(calc):
    write_raster("s.tif", np.array([1, 0, 3, 0, 0, 6, 0], "u1")[:, None, None], nodata=0)
    for max_gap in ("'2 days'", "2"):
        arguments = (f"interpolate(s, {max_gap})", "s=s.tif", "--times", "2024-01-01/1day")
        assert compute_raster(calc, *arguments).ravel().tolist() == [1, 2, 3, None, None, 6, None]


def test_trends(calc, device, field):
    table = {
        "trend(v)": fit_slopes(field, fit_least_squares),
        "trend(v, method='theil_sen')": fit_slopes(field, fit_theil_sen),
        "trend(round(v / 10), 'theil_sen')": fit_slopes((field / 10).round(), fit_theil_sen),
    }
    assert_variables_close(calc, table, "v=v.nc", *device, atol=1e-6)
    assert read_variable("r0.nc").attrs["units"] == "K year-1"


@pytest.mark.parametrize("calendar", ["standard", "360_day", "noleap"])
def test_climatologies_and_anomalies(calc, rng, calendar):
    times = xr.date_range("2019-01-01", periods=230, freq="5D", calendar=calendar)
    cells = rng.normal(280, 10, (230, 2, 2, 3)).astype("f4")
    cells[rng.random(cells.shape) < 0.1] = np.nan
    field = make_field(cells, LEVEL_CUBE, {"units": "K"}, time=times, level=[850, 500])
    write_variable("v.nc", field)
    table = {}
    for period in ("month", "season", "dayofyear"):
        key = f"time.{period}"
        base = field.sel(time=slice("2019-02", "2020")).groupby(key).mean()
        if period == "season":
            base = base.sel(season=["DJF", "MAM", "JJA", "SON"])
        anomalies = (field.groupby(key) - base).drop_vars(period)
        table[f"climatology(v, '{period}', start='2019-02', end='2020')"] = base
        table[f"anomaly(v, '{period}', start='2019-02', end='2020')"] = anomalies
    assert_variables_close(calc, table, "v=v.nc")
    assert {read_variable(f"r{i}.nc").attrs["units"] for i in range(2)} == {"K"}


def test_series_functions_compose_with_windows_for_any_memory_limit(calc, rng):
    cells = rng.normal(0, 1, (40, 30, 300)).astype("f4")
    field = make_field(cells, CUBE, time=make_days(40), lon=0.1 * np.arange(300))
    write_variable("v.nc", field)
    centred = scipy.ndimage.maximum_filter(cells - cells.mean(0), (1, 3, 3), mode="nearest")
    rolled = apply_to_series(field.copy(data=centred), lambda frame: frame.rolling("3D").mean())
    expected = scipy.ndimage.minimum_filter(rolled, (1, 3, 3), mode="nearest")
    script = "focal_min(rolling_mean(focal_max(v - mean(v)), '3 days'))"
    results = [compute_raster(calc, script, "v=v.nc", "--memory", size) for size in ("1G", "4M")]
    np.testing.assert_allclose(results[0], expected, atol=1e-6)
    assert np.array_equal(*results)


def test_weighted_means_are_printed_with_their_dates(calc, field):
    weights = np.cos(np.radians(field.lat))
    expected = field.weighted(weights).mean(["lat", "lon"])
    script = "global_mean(v, weights=cos(radians(y())))"
    lines = calc.run(script, "v=v.nc", "--report", "report.json").stdout.splitlines()
    dates, levels, numbers = zip(*map(str.split, lines), strict=True)
    assert np.array_equal(np.array(dates[::2], "M8[ns]"), field.time)
    assert levels[:2] == ("level=850", "level=500")
    np.testing.assert_allclose(np.array(numbers, "f8"), expected.values.ravel(), rtol=1e-7)
    assert json.loads(Path("report.json").read_text())["labels"][1] == f"{dates[0]} level=500"

    slope = calc.run(f"trend(select({script}, level=500))", "v=v.nc").stdout
    assert float(slope) == pytest.approx(fit_slopes(expected[:, 1], fit_least_squares).item(), 1e-4)


@pytest.mark.parametrize("path", ["out.nc", "out.zarr"])
def test_named_stacks_are_separate_variables(calc, field, path):
    expressions = {
        "mean": "mean(v)",
        "smooth": "rolling_mean(v, 3)",
        "change": "diff(v)",
        "first": "v[0] - 273.15",
        "lat": "v[1]",
    }
    dataset = compute_variables(calc, expressions, "v=v.nc", "--unit", "first=degC", path=path)
    assert set(dataset) == {"mean", "smooth", "change", "first", "value_lat"}
    xr.testing.assert_allclose(dataset["mean"], field.mean("time"))
    xr.testing.assert_allclose(dataset.smooth, field.rolling(time=3, min_periods=1).mean())
    xr.testing.assert_allclose(dataset.change.rename(time_2="time"), field.diff("time"))
    assert dataset["first"].dims == ("lat", "lon")
    assert [dataset[name].units for name in ("mean", "change", "first")] == ["K", "K", "degC"]


def test_named_bands(calc, rng):
    cells = write_raster("s.tif", rng.integers(0, 99, (4, 5, 6), "i2"))
    script = "stack(peak=max(s), mean=mean(s))"
    calc.run(script, "s=s.tif", "--unit", "mm", "--unit", "peak=cm", "-o", "named.tif")
    with rasterio.open("named.tif") as file:
        assert (file.descriptions, file.units) == (("peak", "mean"), ("cm", "mm"))
        assert np.array_equal(file.read(), [cells.max(0), cells.mean(0)])
    assert np.array_equal(compute_raster(calc, "band(t, 'mean')", "t=named.tif"), cells.mean(0))

    for path in ("projected.nc", "projected.zarr"):
        dataset = compute_variables(calc, {"a": "s[0]", "b": "s[1]"}, "s=s.tif", path=path)
        assert dataset.a.encoding["grid_mapping"] == dataset.b.encoding["grid_mapping"]
        assert np.array_equal(
            compute_raster(calc, "b - s[1]", f"b={path}:b", "s=s.tif"), cells[0] * 0
        )

    monthly = "temporal_max(stack(low=s, high=s + 1), '2 days')"
    calc.run(monthly, "s=s.tif", "--times", "2024-01-01/1day", "-o", "days.tif")
    with rasterio.open("days.tif") as file:
        assert file.descriptions[1:3] == ("high, 2024-01-01", "low, 2024-01-03")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trend(s)"], "has no date"),
        (["rolling_mean(s, '3 days')"], "has no date"),
        (["rolling_mean(s, 0)"], "span must be"),
        (["interpolate(s, max_gap=1.5)"], "max_gap must be"),
        (["trend(s, 'sen')"], "'ols' or 'theil_sen'"),
        (["anomaly(s, 'week')"], "'month', 'season' or 'dayofyear'"),
        (["diff(s[0])"], "at least two"),
        (["stack(s[0], b=s[1])"], "name all arguments or none"),
        (["stack(a=stack(b=s))"], "already have names"),
        (["stack(a=s[0])", "--unit", "b=m"], "no result or band has that name"),
    ],
)
def test_misuse_is_named(calc, arguments, message):
    write_raster("s.tif", np.zeros((3, 2, 2), "u1"))
    assert message in calc.assert_exit_code(2, *arguments, "s=s.tif", "-o", "out.tif")


def test_a_long_series_under_a_small_memory_limit(calc, rng):
    cells = rng.normal(0, 1, (3000, 20, 12)).astype("f4")
    cells[rng.random(cells.shape) < 0.3] = np.nan
    write_variable("v.nc", make_field(cells, CUBE, time=make_days(3000)))
    outputs = ("-o", "c=c.zarr", "-o", "m=m.tif", "-o", "p=p.nc")
    calc.run("c = v - 1; m = median(v); p = percentile(v, 90)", "v=v.nc", *outputs, "--memory=4M")
    np.testing.assert_array_equal(read_variable("c.zarr"), cells - 1)
    np.testing.assert_allclose(read_variable("p.nc"), np.nanpercentile(cells, 90, 0), rtol=1e-5)
    with rasterio.open("m.tif") as file:
        np.testing.assert_array_equal(file.read(1), np.nanmedian(cells, 0))


def test_anomalies_and_a_trend_for_europe(calc, rng):
    times = xr.date_range("1989-01-01", "2021-12-01", freq="MS")
    coordinates = {
        "valid_time": times,
        "pressure_level": ("pressure_level", [850.0, 500.0], {"units": "hPa"}),
        "latitude": ("latitude", np.linspace(90, -90, 19), LATITUDE),
        "longitude": ("longitude", np.arange(0.0, 360, 10), LONGITUDE),
    }
    seasons = 10 * np.cos(times.month.to_numpy() / 2) + 0.003 * np.arange(len(times))
    cells = rng.normal(260, 1, (len(times), 2, 19, 36)) + seasons[:, None, None, None]
    field = xr.DataArray(cells, coordinates, list(coordinates), "t", {"units": "K"})
    packing = {"dtype": "i2", "scale_factor": 0.002, "add_offset": 260.0, "_FillValue": -32767}
    field = read_variable(write_variable("era5.nc", field, zlib=True, **packing))
    run_examples("time.md", "## Anomalies and a trend")

    europe = field.assign_coords(longitude=(field.longitude + 180) % 360 - 180).sortby("longitude")
    europe = europe.sel(longitude=slice(-25, 45), latitude=slice(75, 35))
    base = europe.sel(valid_time=slice("1991", "2020")).groupby("valid_time.month").mean()
    anomalies = (europe.groupby("valid_time.month") - base).drop_vars("month")
    slopes = fit_slopes(anomalies.rename(valid_time="time"), fit_least_squares)
    with xr.open_dataset("europe.nc") as result:
        xr.testing.assert_allclose(result.anomaly, anomalies, atol=1e-4)
        xr.testing.assert_allclose(result.trend, slopes, atol=1e-6)
        assert (result.anomaly.units, result.trend.units) == ("K", "K year-1")
