"""NetCDF and Zarr outputs, as xarray, netCDF4 and GDAL read them."""

import netCDF4
import numpy as np
import pytest
import xarray as xr

from cf_files import LATITUDE, LONGITUDE, make_days, make_field, read_variable, write_variable
from rasters import (
    GRID,
    UTM,
    Affine,
    assert_rasters_equal,
    compute_raster,
    no_georeferencing,
    read_properties,
    read_raster,
    write_raster,
)

QUANTITY = {"units": "K", "long_name": "temperature", "standard_name": "air_temperature"}


def make_variables(rng):
    """Returns variables whose dimensions differ in kind, order, direction and unit."""
    cells = rng.random((3, 2, 4, 5), "f4")
    cells[0, 0, 0] = np.nan
    cube = make_field(
        cells,
        ("time", "level", "lat", "lon"),
        QUANTITY,
        time=make_days(3),
        level=("level", np.float32([0.995, 0.5]), {"units": "1", "positive": "down"}),
        lat=("lat", np.float32([40.1, 40.2, 40.3, 40.4]), LATITUDE),
    )
    model_days = xr.date_range("2000-02-28", periods=3, calendar="360_day", use_cftime=True)
    kilometres = {"units": "km"}
    return {
        "cube": cube,
        "layers_last": cube.transpose("lon", "level", "lat", "time").isel(
            lon=slice(None, None, -1)
        ),
        "model_calendar": cube.assign_coords(time=model_days).isel(level=0, drop=True),
        "scalar_time": cube.isel(time=1),
        "uneven": cube.assign_coords(lat=("lat", [0.0, 1, 3, 7], LATITUDE)),
        "curvilinear": make_field(
            cells[:, 0],
            ("member", "j", "i"),
            QUANTITY,
            member=[3, 1, 2],
            nav_lon=(("j", "i"), 10 + cells[1, 0], LONGITUDE),
            nav_lat=(("j", "i"), 50 + cells[1, 1], LATITUDE),
        ),
        "kilometres": make_field(
            cells[1, 0],
            ("y", "x"),
            QUANTITY,
            x=("x", 500.5 + np.arange(5), kilometres),
            y=("y", 4000.5 + np.arange(4), kilometres),
        ),
        "bare": make_field(cells[1, 0], ("row", "column"), QUANTITY),
    }


@pytest.mark.parametrize("name", make_variables(np.random.default_rng()))
def test_xarray_opens_a_copy_as_it_opened_the_input(calc, rng, name):
    expected = read_variable(write_variable("a.nc", make_variables(rng)[name]))
    calc.run("v", "v=a.nc", "-o", "v=out.nc", "-o", "v=out.zarr")
    for path in ("out.nc", "out.zarr"):
        actual = read_variable(path)
        xr.testing.assert_identical(actual, expected)
        assert [item.dtype for item in actual.coords.values()] == [
            expected[key].dtype for key in actual.coords
        ]


def test_a_result_has_its_name_unit_and_coordinates(calc, rng):
    cube = make_variables(rng)["cube"].rename("tas")
    write_variable("a.nc", cube)
    script = "p = temporal_mean(t, '2 days'); q = select(t, level=0.5) > 0.5; r = t[:3]"
    outputs = ["-o", "p=p.nc", "-o", "q=q.zarr", "-o", "r=r.nc"]
    calc.run(script, "t=a.nc", "--window", 1, 0, 3, 2, *outputs)
    part = cube.isel(lat=slice(2, 4), lon=slice(1, 4))
    mean = read_variable("p.nc")
    xr.testing.assert_allclose(mean, part.resample(time="2D").mean())
    assert (mean.name, mean.attrs) == ("p", {"units": "K"})
    xr.testing.assert_equal(read_variable("q.zarr"), part.sel(level=0.5, drop=True) > 0.5)
    listed = read_variable("r.nc")
    assert listed.dims == ("band", "lat", "lon")
    np.testing.assert_array_equal(listed.time, cube.time[[0, 0, 1]])
    np.testing.assert_array_equal(listed.level, cube.level[[0, 1, 0]])
    assert "has no date" in calc.assert_exit_code(
        2, "temporal_max(r, '1 day')", "r=r.nc", "--stats"
    )
    calc.run("mean(t) - 273.15", "t=a.nc", "-o", "celsius.nc")
    celsius = read_variable("celsius.nc")
    xr.testing.assert_allclose(celsius, cube.mean("time") - 273.15)
    assert (celsius.name, celsius.attrs) == ("tas", {})
    calc.run("coarse = multilook(t[0], 2, 2)", "t=a.nc", "-o", "coarse.nc")
    np.testing.assert_allclose(read_variable("coarse.nc").lat, [40.35, 40.15])
    assert read_variable("coarse.nc").name == "coarse"


def test_a_box_has_the_longitudes_that_were_requested(calc):
    lon = ("lon", np.arange(5.0, 360, 10), LONGITUDE)
    write_variable("a.nc", make_field(np.ones((2, 36)), lon=lon))
    calc.run("a", "a=a.nc", "--projwin", -100, 41.5, -80, 39.5, "-o", "out.nc")
    np.testing.assert_array_equal(read_variable("out.nc").lon, [-95, -85])


def test_text_coordinates_are_kept_and_selected(calc, rng):
    field = make_field(rng.random((2, 2, 3)), ("model", "lat", "lon"), model=["cesm", "miroc6"])
    calc.run("v", f"v={write_variable('a.nc', field)}", "-o", "v=out.nc", "-o", "v=out.zarr")
    xr.testing.assert_identical(read_variable("out.nc"), field)
    actual = compute_raster(calc, "select(a, model='miroc6')", "a=out.zarr")
    assert_rasters_equal(actual, field[1].to_numpy())


@pytest.mark.parametrize("options", [[], ["--co", "FORMAT=NC2"]], ids=["NetCDF-4", "classic"])
def test_every_integer_stays_valid(calc, options):
    rows = {
        dtype: np.array([[limits.min, limits.min + 1, limits.max - 1, limits.max]], dtype)
        for dtype, limits in (
            (name, np.iinfo(name)) for name in ("u1", "i1", "u2", "i2", "u4", "i4")
        )
    }
    rows["plain"] = np.int8([[-128, -5, 0, 127]])
    for name, cells in rows.items():
        write_raster(f"{name}.tif", cells)
    outputs = [part for name in rows for part in ("-o", f"{name}={name}.nc")]
    calc.run("u1", *(f"{name}={name}.tif" for name in rows), *outputs, *options)
    for name, cells in rows.items():
        with netCDF4.Dataset(f"{name}.nc") as file:
            assert_rasters_equal(file[name][:], cells, label=name)
        np.testing.assert_array_equal(read_variable(f"{name}.nc"), cells)
    sums = calc.run(
        f"global_sum(stack({', '.join(rows)}))", *(f"{name}={name}.nc" for name in rows)
    )
    assert sums.stdout.split() == [str(cells.sum(dtype=int)) for cells in rows.values()]


@no_georeferencing
@pytest.mark.parametrize(
    "grid",
    [
        {},
        {"crs": "ESRI:54009"},
        {"crs": "EPSG:2263"},
        {"crs": "EPSG:4269", "transform": Affine(0.1, 0, -100, 0, -0.1, 40)},
        {"transform": GRID * Affine.rotation(20)},
        {"crs": None},
        {"crs": None, "transform": None},
    ],
    ids=str,
)
def test_a_grid_round_trips(calc, rng, grid):
    cells = write_raster(
        "a.tif", np.ma.masked_less(rng.integers(0, 99, (3, 4), "i2"), 20), -1, **grid
    )
    packing = ["--scale", 0.5, "--type", "Int16", "--nodata", -1]
    calc.run("v", "v=a.tif", "-o", "out.nc", "--co", "COMPRESS=DEFLATE", *packing)
    calc.run("v", "v=a.tif", "-o", "out.zarr")
    crs, transform = read_properties("a.tif", "crs", "transform")
    for path in ("out.nc", "out.zarr"):
        assert_rasters_equal(compute_raster(calc, "a", f"a={path}"), cells)
        assert read_properties("out.tif", "crs", "transform") == [crs, transform]
    assert_rasters_equal(read_raster("out.nc"), 2 * cells)
    assert read_properties("out.nc", "transform").almost_equals(transform)
    assert grid or read_properties("out.nc", "crs") == UTM
