"""Checks which reader serves each NetCDF layout, and compares its cells with netCDF4's."""

import os
import re
from pathlib import Path

import netCDF4
import numpy as np
import pytest
from scipy import ndimage

from rasters import assert_rasters_equal, read_raster

SHAPE = (21, 451, 471)
DIRECT = "the direct NetCDF reader"
GDAL = "GDAL"


def compute_with_readers(calc, expected_readers, *arguments):
    """Returns the result, and asserts which readers served a.nc, according to GDAL's debug log."""
    environment = {**os.environ, "CPL_DEBUG": "Tessar"}
    log = calc.run(*arguments, "-o", "out.tif", "--overwrite", env=environment).stderr
    assert set(re.findall(r"Tessar: a\.nc\S* is read by (.*)", log)) == expected_readers, log
    return read_raster("out.tif")


def write_netcdf(
    rng,
    name,
    *,
    kind="NETCDF4",
    dtype="f4",
    shape=SHAPE,
    records=False,
    north_up=False,
    group=None,
    extra=False,
    attributes=None,
    **storage,
):
    """Writes the variable t to the file `name`, and returns its layers with north up."""
    cells = rng.integers(-100, 100, shape).astype(dtype)
    cells[..., 5:30, 7:90] = -99
    with netCDF4.Dataset(name, "w", format=kind) as file:
        names = [*["time", "level"][: len(shape) - 2], "lat", "lon"]
        for axis, size in zip(names, shape, strict=True):
            file.createDimension(axis, None if records and axis == "time" else size)
        for axis, size, unit in (("lat", shape[-2], "north"), ("lon", shape[-1], "east")):
            file.createVariable(axis, "f8", axis).units = f"degrees_{unit}"
            file[axis][:] = np.arange(size) / (-10 if north_up and axis == "lat" else 10)
        if extra:
            file.createVariable("other", "i2", names)[:] = cells + 1
        parent = file.createGroup(group) if group else file
        variable = parent.createVariable("t", dtype, names, fill_value=-99, **storage)
        variable[:] = cells
        variable.setncatts(attributes or {})
    layers = np.ma.masked_equal(cells, -99).reshape(-1, *shape[-2:])
    return layers if north_up else layers[:, ::-1]


@pytest.mark.parametrize(
    "layout",
    [
        {"kind": "NETCDF3_CLASSIC"},
        {"kind": "NETCDF3_CLASSIC", "dtype": "i2", "records": True},
        {"kind": "NETCDF3_64BIT_OFFSET", "dtype": "i2", "records": True, "extra": True},
        {"kind": "NETCDF3_64BIT_OFFSET", "dtype": "f8", "records": True, "shape": (3, 7, 451, 471)},
        {"kind": "NETCDF3_64BIT_DATA", "dtype": "i1", "records": True, "extra": True},
        {"north_up": True, "attributes": {"valid_range": np.array([100, -100], "f4")}},
        {"records": True, "chunksizes": (1, 451, 471)},
        {"chunksizes": (4, 100, 130), "dtype": "i4"},
        {"chunksizes": (4, 100, 130), "zlib": True, "group": "deep", "extra": True},
        {"chunksizes": (2, 3, 64, 471), "zlib": True, "shuffle": False, "shape": (3, 7, 451, 471)},
        {"chunksizes": (2, 451, 471), "zlib": True, "dtype": ">f8", "endian": "big"},
    ],
    ids=str,
)
def test_direct_reader_reads_supported_layouts(calc, rng, layout):
    layers = write_netcdf(rng, "a.nc", **layout)
    assert_rasters_equal(compute_with_readers(calc, {DIRECT}, "t", "t=a.nc:t"), layers)
    assert_rasters_equal(
        compute_with_readers(
            calc, {DIRECT}, "t[3] - t[19]", "t=a.nc:t", "--window", 120, 90, 30, 200
        ),
        (layers[3].astype(float) - layers[19])[90:290, 120:150],
    )
    highest = ndimage.maximum_filter(layers[20].filled(-99), 3)
    assert_rasters_equal(
        compute_with_readers(calc, {DIRECT}, "focal_max(t[20], square(1))", "t=a.nc:t"),
        np.ma.array(highest, mask=layers[20].mask),
    )


@pytest.mark.parametrize("chunks", [(1, 451, 471), (4, 100, 130)])
def test_gdal_reads_other_filters(calc, rng, chunks):
    layers = write_netcdf(rng, "a.nc", chunksizes=chunks, fletcher32=True)
    assert_rasters_equal(
        compute_with_readers(calc, {GDAL}, "t[4] - t[7]", "t=a.nc", "--window", 120, 90, 30, 200),
        (layers[4] - layers[7])[90:290, 120:150],
    )
    assert_rasters_equal(compute_with_readers(calc, {GDAL}, "t", "t=a.nc:t"), layers)


@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_cells_outside_valid_range_are_nodata(calc, rng, dtype):
    layers = write_netcdf(
        rng, "a.nc", dtype=dtype, attributes={"valid_range": np.array([-50, 70], dtype)}
    )
    assert_rasters_equal(
        compute_with_readers(calc, {DIRECT}, "t", "t=a.nc"), np.ma.masked_outside(layers, -50, 70)
    )


def test_unwritten_chunks_fall_back_to_gdal_and_are_nodata(calc, rng):
    layers = write_netcdf(rng, "a.nc", records=True, zlib=True, chunksizes=(1, 200, 200))
    with netCDF4.Dataset("a.nc", "a") as file:
        file["t"][22] = layers[0, ::-1]
    assert_rasters_equal(
        compute_with_readers(calc, {DIRECT, GDAL}, "t", "t=a.nc"),
        np.ma.concatenate([layers, np.ma.masked_all_like(layers[:1]), layers[:1]]),
    )


def test_a_damaged_chunk_is_an_error(calc, rng):
    write_netcdf(rng, "a.nc", zlib=True, chunksizes=(1, 451, 471))
    with Path("a.nc").open("r+b") as file:
        file.seek(Path("a.nc").stat().st_size // 2)
        file.write(b"damage" * 20)
    assert "a.nc" in calc.assert_exit_code(1, "mean(t)", "t=a.nc", "-o", "mean.tif")
