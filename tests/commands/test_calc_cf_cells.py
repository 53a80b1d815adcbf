"""Missing data, packing and damage in NetCDF, HDF4, HDF5 and Zarr."""

import functools
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from rasterio.enums import ColorInterp

from cf_files import make_days, make_field, read_layer_dates, write_variable
from rasters import (
    GRID,
    assert_expressions_equal,
    assert_rasters_equal,
    compute_raster,
    make_row,
    no_georeferencing,
    read_properties,
    run_gdal,
    write_raster,
)
from stores import make_isolated_environment

pytestmark = no_georeferencing

# The stored type, the stored cells and the attributes of each variable.
ENCODINGS = {
    "both": ("f4", [1, -999, -888, 4], {"_FillValue": -999, "missing_value": np.float32(-888)}),
    "several": ("i2", [1, 7, 8, 9], {"missing_value": np.array([7, 9], "i2")}),
    "low": ("f4", [1, -999, -3, 0], {"_FillValue": -999, "valid_min": np.float32(0)}),
    "high": ("i2", [1, 5, 6, -7], {"valid_max": np.int16(5)}),
    "bytes": ("i1", [-5, 100, -128, 3], {"_FillValue": -128, "valid_min": np.int8(-5)}),
    "default": ("i2", [1, -32767, 3, 4], {}),
    "packed": (
        "i2",
        [100, -9999, 3000, -1],
        {
            "_FillValue": -9999,
            "scale_factor": 0.01,
            "add_offset": 273.0,
            "valid_range": np.array([0, 2000], "i2"),
        },
    ),
    "fractional": (
        "i2",
        [-20000, -19000, 32766, -18000],
        {
            "_FillValue": 32766,
            "scale_factor": 0.01,
            "add_offset": 480.0,
            "valid_range": [150.5, 350.5],
        },
    ),
    "unsigned8": ("i1", [-5, 100, -1, 0], {"_FillValue": -1, "_Unsigned": "true"}),
    "unsigned16": (
        "i2",
        [-7, 100, -1, -3],
        {"_FillValue": -1, "_Unsigned": "true", "valid_range": np.array([0, -6], "i2")},
    ),
}


def write_encodings(path, file_format):
    """Writes one row of each of ENCODINGS, and returns the cells that netCDF4 reads."""
    with netCDF4.Dataset(path, "w", format=file_format) as file:
        file.createDimension("y", 1), file.createDimension("x", 4)
        for name, (dtype, cells, attributes) in ENCODINGS.items():
            others = dict(attributes)
            fill = others.pop("_FillValue", None)
            variable = file.createVariable(name, dtype, ("y", "x"), fill_value=fill)
            variable[:] = np.array([cells], dtype)
            variable.setncatts(others)
    with netCDF4.Dataset(path) as file:
        return {f"v_{name}": file[name][:] for name in ENCODINGS}


@pytest.mark.filterwarnings("ignore:WARNING. valid_range not used")
@pytest.mark.parametrize(
    ("file_format", "path"),
    [
        ("NETCDF3_CLASSIC", "a.nc"),
        ("NETCDF3_64BIT_DATA", "a.nc"),
        ("NETCDF4", "a.nc"),
        ("NETCDF4", "a.h5"),
        ("NETCDF4", "/vsizip/a.zip/a.nc"),
        ("NETCDF4", "/vsizip/a.zip/a.h5"),
    ],
)
def test_cells_are_those_that_netcdf4_reads(calc, monkeypatch, file_format, path):
    monkeypatch.setenv("CPL_ENABLE_USERFAULTFD", "NO")
    name = Path(path).name
    expected = write_encodings(name, file_format)
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write(name)
    inputs = [f"v_{variable}={path}:{variable}" for variable in ENCODINGS]
    assert_expressions_equal(calc, expected, *inputs, rtol=1e-7)


def test_zarr_has_the_same_rules(calc):
    names = ENCODINGS.keys() - {"default"}
    with pytest.warns(UserWarning, match="valid_range not used"):
        expected = write_encodings("a.nc", "NETCDF4")
    for name in names:
        dtype, cells, attributes = ENCODINGS[name]
        array = make_field(np.array([cells], dtype), ("y", "x"), attributes)
        write_variable(f"{name}.zarr", array)
    table = {f"v_{name}": expected[f"v_{name}"] for name in names}
    assert_expressions_equal(calc, table, *(f"v_{name}={name}.zarr" for name in names), rtol=1e-7)


def test_a_floating_point_range_of_packed_cells_is_physical(calc):
    attributes = {"scale_factor": 0.01, "valid_range": np.array([0, 100], "f4")}
    write_variable("a.nc", make_field(np.int16([[50, 9000, 10001, -1]]), ("y", "x"), attributes))
    assert_rasters_equal(compute_raster(calc, "a", "a=a.nc"), make_row([0.5, 90, None, None], "f4"))


def test_a_nodata_override_replaces_all_missing_values(calc):
    dtype, cells, attributes = ENCODINGS["both"]
    write_variable("a.nc", make_field(np.array([cells], dtype), ("y", "x"), attributes))
    actual = compute_raster(calc, "a", "a=a.nc", "--input", "a:nodata=4")
    assert_rasters_equal(actual, make_row([1, -999, -888, None], "f4"))


def test_plain_hdf5_variables(calc):
    with h5py.File("a.h5", "w") as file:
        file["Grid/Data Fields/t"] = np.int16([[100, -9999]])
        file["Grid/Data Fields/t"].attrs.update(
            scale_factor=0.01, add_offset=273.0, _FillValue=np.int16(-9999)
        )
        file["v"], file["raw/v"] = np.uint8([[1, 1]]), np.uint8([[2, 2]])
        file["p/w"], file["q/w"] = np.uint8([[3, 3]]), np.uint8([[4, 4]])
    table = {
        "t": make_row([274, None], "f4"),
        "a + 10 * b + 100 * c": make_row([421, 421], "i2"),
    }
    inputs = ["t=a.h5:Data_Fields/t", "a=a.h5:/v", "b=a.h5:raw/v", 'c=HDF5:"a.h5"://q/w']
    assert_expressions_equal(calc, table, *inputs)
    assert "/p/w, /q/w" in calc.assert_exit_code(2, "a", "a=a.h5:w", "--stats")


def write_hdf4(cells, **attributes):
    write_raster("a.tif", np.int16([cells]))
    items = [part for item in attributes.items() for part in ("-mo", "{}={}".format(*item))]
    run_gdal("gdal_translate", "-of", "HDF4Image", *items, "a.tif", "a.hdf")


def test_hdf4_subtracts_the_offset_before_scaling(calc):
    write_hdf4(
        [10000, -9999, 20001],
        scale_factor=0.01,
        add_offset=-15000,
        _FillValue=-9999,
        valid_range="0, 20000",
    )
    assert_rasters_equal(compute_raster(calc, "a", "a=a.hdf"), make_row([250, None, None], "f4"))


def test_an_hdf4_scale_factor_may_be_a_divisor(calc):
    write_hdf4([7000], scale_factor=10000, add_offset=0, units="NDVI")
    assert_rasters_equal(compute_raster(calc, "a", "a=a.hdf"), make_row([0.7], "f4"))
    write_hdf4([7000], scale_factor=100, add_offset=1000, units="degrees")
    assert "--input NAME:scale=0.01" in calc.assert_exit_code(2, "a", "a=a.hdf", "--stats")
    actual = compute_raster(calc, "a", "a=a.hdf", "--input", "a:scale=0.01")
    assert_rasters_equal(actual, make_row([60], "f4"))


@pytest.mark.parametrize("declared", [-9999.9, float(np.float32(-9999.9))])
def test_float64_nodata_matches_its_float32_rounding(calc, declared):
    write_raster("a.tif", np.array([[-9999.9, np.float32(-9999.9), -9999.8, 1]]), declared)
    expected = make_row([None, None, -9999.8, 1], "f8")
    assert_rasters_equal(compute_raster(calc, "a", "a=a.tif"), expected)
    write_raster("b.tif", np.zeros((1, 2)), transform=GRID * GRID.scale(2, 1))
    warped = compute_raster(calc, "a", "a=a.tif", "b=b.tif", "--like", "b", "--resample", "max")
    assert_rasters_equal(warped, make_row([None, 1], "f8"))


def test_a_band_marked_alpha_can_be_data(calc):
    cells = np.uint8([[[50, 9]], [[1, 1]], [[1, 1]], [[150, 0]]])
    colours = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha]
    write_raster("a.tif", cells, colorinterp=colours)
    ndvi = "(band(s, 4) - band(s, 1)) / (band(s, 4) + band(s, 1))"
    assert_rasters_equal(compute_raster(calc, ndvi, "s=a.tif"), make_row([0.5, None], "f4"))
    as_data = ["s=a.tif", "--input", "s:alpha=none"]
    assert_rasters_equal(compute_raster(calc, ndvi, *as_data), make_row([0.5, -1], "f4"))
    assert_rasters_equal(compute_raster(calc, "s", *as_data), cells)
    assert ColorInterp.alpha not in read_properties("out.tif", "colorinterp")


@pytest.mark.parametrize("path", ["classic.nc", "offset64.nc", "cdf5.nc", "a.nc", "a.h5"])
def test_a_truncated_file_is_an_error(calc, rng, path):
    field = make_field(rng.random((4, 20, 20)), ("time", "lat", "lon"), time=make_days(4))
    field.encoding["unlimited_dims"] = {"time"}
    content = Path(write_variable(path, field)).read_bytes()
    for size in (40, rng.integers(len(content) // 2, len(content)), len(content) - 4):
        Path(path).write_bytes(content[:size])
        assert "truncated" in calc.assert_exit_code(1, "global_mean(mean(a))", f"a={path}")


def test_zarr_version_3_is_read_or_names_the_gdal_version(calc):
    make_field(np.full((2, 3), 7.0)).to_dataset().to_zarr(
        "a.zarr", zarr_format=3, consolidated=False
    )
    result = calc.run_unchecked("global_mean(a)", "a=a.zarr:v")
    assert result.stdout == "7\n" or "Zarr version 3 needs GDAL 3.8" in result.stderr


class FailingStoreHandler(SimpleHTTPRequestHandler):
    """Serves a directory, but answers the path `server.failing_path` with `server.status`."""

    def send_head(self):
        if self.path != self.server.failing_path:
            return super().send_head()
        return self.send_error(self.server.status)

    def log_message(self, *arguments):
        pass


@pytest.mark.parametrize(
    ("key", "status"),
    [("v/1.0.0", 404), ("v/1.0.0", 403), ("v/1.0.0", 503), ("v/1/0/0", 404), ("time/0", 403)],
)
def test_only_a_chunk_that_is_not_found_is_nodata(calc, key, status):
    field = make_field(np.ones((2, 2, 3), "f4"), ("time", "lat", "lon"), time=make_days(2))
    key_encoding = {"name": "v2", "separator": "/" if key == "v/1/0/0" else "."}
    write_variable(
        "a.zarr", field, chunks=(1, 2, 3), _FillValue=np.nan, chunk_key_encoding=key_encoding
    )
    handler = functools.partial(FailingStoreHandler, directory=Path.cwd())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.failing_path, server.status = f"/a.zarr/{key}", status
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        result = calc.run_unchecked(
            *("a", f"a=/vsicurl/http://127.0.0.1:{server.server_port}/a.zarr:v"),
            *("-o", "out.tif", "--stats"),
            env=make_isolated_environment(GDAL_HTTP_MAX_RETRY="0"),
        )
        server.shutdown()
    if status == 404:
        assert "band 1: valid 6 of 6" in result.stdout, result.stderr
        assert "band 2: valid 0 of 6" in result.stdout
        assert read_layer_dates("out.tif") == ["2020-01-01", "2020-01-02"]
    else:
        assert result.returncode == 1
        assert key in result.stderr
        assert f"code: {status}" in result.stderr
