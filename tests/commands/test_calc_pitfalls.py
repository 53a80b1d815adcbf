"""Inputs on which other raster calculators give wrong answers."""

from pathlib import Path

import numpy as np
import pytest

from rasters import (
    GRID,
    UTM,
    Affine,
    assert_expressions_equal,
    assert_rasters_equal,
    compute_raster,
    make_row,
    rasterio,
    read_properties,
    read_raster,
    run_gdal,
    write_raster,
)


@pytest.mark.parametrize(
    ("dtype", "nodata", "cells", "arguments", "expected"),
    [
        ("uint16", None, [1, 65535], ["a - 2 * a"], [-1, -65535]),
        ("uint8", None, [255], ["(2 * a + 1) ** 2"], [261121]),
        ("uint8", None, [0, 255], ["a"], [0, 255]),
        ("uint8", 0, [None, 255], ["a"], [None, 255]),
        ("float32", None, [0.2, -0.2], ["a > 0", "--type", "Byte"], [1, 0]),
        ("uint8", None, [14], ["median(a, a + 1)"], [14.5]),
        ("int16", -9999, [None, 3], ["a + 1"], [None, 4]),
        ("int16", -9999, [None, 3], ["a < 5"], [None, 1]),
        ("float32", np.nan, [None, 3], ["a < 5"], [None, 1]),
        ("float32", None, [np.nan, 3], ["a < 5"], [None, 1]),
        ("float32", -9999, [np.nan, None, 3], ["a < 5"], [None, None, 1]),
        ("float32", -3.4e38, [None, 3], ["a + 1"], [None, 4]),
        ("uint16", 0, [None, 7], ["a - 7"], [None, 0]),
        ("int16", None, [None, 0], ["a + 1"], [None, 1]),
        ("int16", -1, [None, 9], ["max(a, a * 2, 5)"], [5, 18]),
        ("int32", None, [-(2**31)], ["abs(a) + a // -1"], [2**32]),
        ("int32", None, [2**24 + 1], ["a / 1"], [2**24 + 1]),
        ("float32", None, [0.1, 0.2], ["a == 0.1"], [1, 0]),
        ("float32", None, [1e7], ["variance(a, a + 1, a + 2, a + 3)"], [1.25]),
        ("float64", None, [1e7 + 0.1], ["variance(a, a, a)"], [0]),
        ("float32", None, [2**24], ["sum(a, 1, 1, -a)"], [2]),
        ("float32", None, [0.25], ["majority(a, 0.75, 0.75)"], [0.75]),
        ("float32", None, [np.inf, 1], ["mean(a, 3)"], [np.inf, 2]),
        ("float32", None, [np.inf, 1], ["median(a, nodata)"], [np.inf, 1]),
        ("float32", None, [np.inf, 1], ["defined(a - a)"], [0, 1]),
        ("float32", None, [2.0**100], ["hypot(a, 0)"], [2.0**100]),
    ],
)
def test_edge_case_cell_values(calc, dtype, nodata, cells, arguments, expected):
    write_raster("a.tif", make_row(cells, dtype), nodata)
    assert_rasters_equal(
        compute_raster(calc, arguments[0], "a=a.tif", *arguments[1:]), make_row(expected, float)
    )


@pytest.mark.parametrize(
    ("arguments", "nodata"),
    [
        ("a a=a.tif -o out.tif --nodata -3.4e38", -3.4e38),
        ("-A a.tif --calc=A --outfile=out.tif --NoDataValue -1e3", -1000),
        ("-A a.tif --calc=A --outfile=out.tif --NoDataValue=nan", np.nan),
    ],
)
def test_nodata_is_parsed_as_a_number(calc, arguments, nodata):
    a = write_raster("a.tif", make_row([1.5, None, 0], np.float32), -9999)
    calc.run(*arguments.split())
    assert_rasters_equal(read_raster("out.tif"), a)
    assert read_properties("out.tif", "nodata") == pytest.approx(nodata, nan_ok=True)


def test_nodata_that_the_type_cannot_hold_masks_nothing(calc):
    a = write_raster("a.tif", make_row([0, 128, 255], np.uint8))
    Path("a.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><NoDataValue>-128</NoDataValue>'
        "</PAMRasterBand></PAMDataset>"
    )
    assert_rasters_equal(compute_raster(calc, "a", "a=a.tif"), a)


def test_signed_bytes(calc):
    a = write_raster("a.tif", make_row([-5, None, 127, -127], np.int8), -128)
    assert_expressions_equal(calc, {"a": a, "a * 2": a.astype(int) * 2, "a < 0": a < 0}, "a=a.tif")


def test_float16_is_written_or_reports_the_required_gdal_version(calc):
    write_raster("a.tif", make_row([1.5], np.float32))
    result = calc.run_unchecked("a", "a=a.tif", "--type", "Float16", "-o", "out.tif")
    if result.returncode == 0:
        assert read_raster("out.tif").tolist() == [[1.5]]
    else:
        assert "3.11" in result.stderr
        assert not Path("out.tif").exists()


def test_overwriting_removes_old_overviews_statistics_and_masks(calc):
    a = write_raster("a.tif", np.ones((8, 8), np.uint8))
    write_raster("out.tif", np.zeros((8, 8), np.uint8))
    write_raster("out.tif.ovr", np.zeros((4, 4), np.uint8))
    write_raster("out.tif.msk", np.zeros((8, 8), np.uint8))
    Path("out.tif.aux.xml").write_text("<PAMDataset/>")
    assert_rasters_equal(compute_raster(calc, "a", "a=a.tif"), a)
    assert {path.name for path in Path().iterdir()} == {"a.tif", "out.tif"}


def test_transparent_cells_are_nodata(calc, rng):
    cells = rng.integers(0, 256, (4, 5, 6), np.uint8)
    cells[3] = rng.choice([0, 1, 255], (5, 6))
    write_raster("a.tif", cells, photometric="RGB", alpha="YES")
    total = np.ma.array(cells[:3].sum(axis=0), mask=cells[3] == 0)
    assert_expressions_equal(calc, {"sum(a)": total, "band(a, 4)": cells[3]}, "a=a.tif")


def test_complex_nodata_must_match_both_parts(calc):
    write_raster("z.tif", make_row([0, 4j, 3, 3 + 4j], np.complex64), 0, dtype="complex_int16")
    assert_rasters_equal(
        compute_raster(calc, "abs(z)", "z=z.tif"), make_row([None, 4, 3, 5], float)
    )


def test_grids_that_differ_by_rounding_are_compatible(calc):
    a = write_raster("a.tif", make_row([1, 2], np.uint8))
    write_raster("b.tif", a, transform=Affine(10 + 1e-12, 0, 500_000 + 1e-8, 0, -10, 4e6 - 1e-8))
    assert_rasters_equal(compute_raster(calc, "a + b", "a=a.tif", "b=b.tif"), 2 * a)


def test_variety_of_49_values(calc):
    write_raster("s.tif", np.arange(49, dtype=np.float32).reshape(49, 1, 1) / 100)
    assert compute_raster(calc, "variety(s)", "s=s.tif").tolist() == [[49]]


def test_a_small_window_of_ten_billion_cells(calc, rng):
    side, corner = 100_000, rng.integers(1, 256, (20, 30), np.uint8)
    layout = {"tiled": True, "blockxsize": 1024, "blockysize": 1024, "sparse_ok": True}
    grid = {"width": side, "height": side, "crs": UTM, "transform": GRID}
    with rasterio.open("a.tif", "w", count=1, dtype="uint8", **grid, **layout) as file:
        file.write(corner, 1, window=((side - 20, side), (side - 30, side)))
    window = ["--window", side - 30, side - 20, 30, 20]
    rows, columns = np.mgrid[side - 20 : side, side - 30 : side]
    table = {"a": corner, "row() * 100000 + col()": rows * side + columns}
    assert_expressions_equal(calc, table, "a=a.tif", *window)
    assert float(calc.run("global_sum(a)", "a=a.tif", *window).stdout) == corner.sum()


def test_more_than_2_to_the_31_cells_are_counted(calc):
    Path("a.vrt").write_text(
        '<VRTDataset rasterXSize="46400" rasterYSize="46400">'
        '<VRTRasterBand dataType="Byte" band="1" blockXSize="512" blockYSize="512"/></VRTDataset>'
    )
    assert float(calc.run("global_sum(a + 1)", "a=a.vrt").stdout) == 46400**2


def test_packed_netcdf_gives_physical_values(calc):
    a = write_raster(
        "a.tif", make_row([100, None, -100], np.int16), -32767, scales=[0.01], offsets=[273]
    )
    run_gdal("gdal_translate", "a.tif", "a.nc")
    assert_rasters_equal(compute_raster(calc, "t", "t=a.nc:Band1"), a * 0.01 + 273, rtol=1e-7)
