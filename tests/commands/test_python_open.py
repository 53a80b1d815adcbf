"""tessar.open, beside rasterio and xarray."""

import os
import pickle

import numpy as np
import pytest
import xarray as xr
from affine import Affine

import tessar
from cf_files import make_days, make_field, write_variable
from rasters import GRID, UTM, add_nodata, assert_rasters_equal, write_raster

pytestmark = pytest.mark.usefixtures("calc")


def test_a_geotiff_has_its_cells_and_position(rng):
    cells = write_raster("a.tif", add_nodata(rng, rng.integers(0, 99, (40, 50), "int16"), 0.1), -1)
    array = tessar.open("a.tif")
    assert (array.dims, array.dtype) == (("y", "x"), np.float32)
    assert (array.x[3], array.y[2]) == GRID * (3.5, 2.5)
    assert_rasters_equal(array.to_masked_array(), cells)
    areas = tessar.calc("slope(a) + cell_area()", a=array * 1)
    assert_rasters_equal(areas.to_masked_array(), tessar.calc("slope(a) + cell_area()", a="a.tif"))
    with pytest.raises(tessar.UsageError, match="contradicts the CRS of a"):
        tessar.calc("a", a=array, crs=4326)


def test_any_selection_matches_numpy(rng):
    cells = write_raster("a.tif", rng.integers(0, 255, (5, 30, 20), "uint8"))
    array = tessar.open("a.tif")
    assert (array.dims, array.dtype) == (("band", "y", "x"), np.uint8)
    expected = xr.DataArray(cells, array.coords, array.dims)
    keys = [
        2,
        -1,
        slice(None),
        slice(1, 3),
        slice(None, None, -3),
        slice(2, 2),
        [3, 0, 0],
        [0, 0, 2],
    ]
    for choice in rng.integers(0, len(keys), (25, 3)):
        key = tuple(keys[i] for i in choice)
        xr.testing.assert_equal(array[key], expected[key])


def test_cells_are_read_late_and_from_the_same_directory(tmp_path):
    write_raster("a.tif", np.zeros((20, 20), "float32"))
    array = pickle.loads(pickle.dumps(tessar.open("a.tif", chunks=8)))
    write_raster("a.tif", np.ones((20, 20), "float32"))
    os.chdir(tmp_path.parent)
    assert array.chunks == ((8, 8, 4), (8, 8, 4))
    assert array.sum() == 400


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_a_variable_has_the_dimensions_that_xarray_gives_it(rng, calendar):
    days = xr.date_range("2020-02-27", periods=5, calendar=calendar)
    dims = ("time", "level", "lat", "lon")
    field = make_field(rng.random((5, 2, 3, 4)), dims, {"units": "K"}, time=days, level=[850, 500])
    write_variable("t.nc", field)
    array = tessar.open("t.nc")
    assert (array.name, array.units) == (field.name, "K")
    expected = field.sortby("lat", ascending=False).rename(lat="y", lon="x")
    xr.testing.assert_allclose(array.drop_vars("spatial_ref"), expected)
    np.testing.assert_array_equal(array.sel(level=500)[3], expected.sel(level=500)[3])


def test_a_pattern_is_a_dated_stack():
    for day in (1, 2):
        write_raster(f"t_2024-01-0{day}.tif", np.full((3, 4), day, "int16"))
    array = tessar.open("t_*.tif", input={"scale": 0.5})
    np.testing.assert_array_equal(array.time, make_days(2) + np.timedelta64(1461, "D"))
    assert array[:, 0, 0].values.tolist() == [0.5, 1]


def test_a_rotated_raster_needs_a_target_grid():
    write_raster("a.tif", np.ones((9, 9), "float32"), transform=GRID * Affine.rotation(30))
    with pytest.raises(tessar.UsageError, match="give target_crs= or resolution="):
        tessar.open("a.tif")
    warped = tessar.open("a.tif", target_crs=UTM, resolution=GRID.a / 4)
    assert warped.sum() == pytest.approx(81 * 16, rel=0.02)
