"""The options that choose the output grid, and the resampling methods."""

from pathlib import Path

import numpy as np
import pytest
from rasterio.enums import ColorInterp
from rasterio.warp import transform_bounds
from scipy import ndimage

from rasters import (
    GRID,
    UTM,
    Affine,
    add_nodata,
    assert_expressions_equal,
    assert_rasters_equal,
    compute_raster,
    rasterio,
    read_properties,
    run_gdalwarp_onto,
    write_raster,
)

METHODS = ["bilinear", "cubic", "cubicspline", "lanczos"]


@pytest.fixture
def a(calc, rng):
    """Writes a.tif, a random float32 raster with NoData, and returns its cells."""
    return write_raster("a.tif", add_nodata(rng, rng.random((300, 400), np.float32), 0.02), -1)


def write_global_raster(path, west):
    """Writes a raster of 1-degree cells whose values are their longitudes from 0 to 360."""
    cells = np.tile((west + 0.5 + np.arange(360, dtype="float32")) % 360, (180, 1))
    write_raster(path, cells, crs="EPSG:4326", transform=Affine(1, 0, west, 0, -1, 90))


@pytest.mark.parametrize(
    ("options", "crs", "size"),
    [
        (["--target-crs", "EPSG:32634"], "EPSG:32634", (10, 10)),
        (["--target-crs", "EPSG:4326"], "EPSG:4326", (1.01e-4, 1.01e-4)),
        (["--target-crs", "EPSG:3035", "--resolution", "7,13"], "EPSG:3035", (7, 13)),
        (["--resolution", 30], UTM, (30, 30)),
    ],
)
def test_the_grid_covers_the_input_at_multiples_of_the_resolution(calc, a, options, crs, size):
    actual = compute_raster(calc, "a", "a=a.tif", *options)
    assert read_properties("out.tif", "crs") == crs
    assert read_properties("out.tif", "res") == pytest.approx(size)
    exact = np.divide(transform_bounds(UTM, crs, *read_properties("a.tif", "bounds")), size * 2)
    np.testing.assert_allclose(
        np.divide(read_properties("out.tif", "bounds"), size * 2),
        [*np.floor(exact[:2] + 0.01), *np.ceil(exact[2:] - 0.01)],
        atol=1e-6,
    )
    assert_rasters_equal(actual, run_gdalwarp_onto("out.tif", "a.tif", "near"))


def test_bounds_fix_the_origin(calc, a):
    bounds = [500_103, 3_998_010, 501_110, 3_999_900]
    compute_raster(calc, "a", "a=a.tif", "--bounds", *bounds, "--resolution", 20)
    expected = [(95, 50), Affine(20, 0, 500_103, 0, -20, 3_999_900)]
    assert read_properties("out.tif", "shape", "transform") == expected
    compute_raster(calc, "a", "a=a.tif", "--bounds", *bounds)
    assert read_properties("out.tif", "shape") == (189, 101)
    assert read_properties("out.tif", "bounds") == pytest.approx(bounds, abs=1e-6)
    padded = compute_raster(calc, "a", "a=a.tif", "--bounds", "499980,3999900,500050,4000000")
    assert_rasters_equal(padded, np.ma.hstack([np.ma.masked_all((10, 2)), a[:10, :5]]))


def test_like_takes_the_grid_of_a_file(calc, a):
    transform = Affine(2e-4, 0, 15.01, 0, -1e-4, 36.14)
    write_raster("grid.tif", np.ma.masked_all((70, 90), "uint8"), 0, crs=4326, transform=transform)
    actual = compute_raster(calc, "a", "a=a.tif", "--like", "grid.tif")
    assert_rasters_equal(actual, run_gdalwarp_onto("grid.tif", "a.tif", "near"))
    assert read_properties("out.tif", "crs", "transform") == ["EPSG:4326", transform]
    compute_raster(calc, "a", "a=a.tif", "--like", "grid.tif", "--resolution", 0.001)
    assert read_properties("out.tif", "bounds") == pytest.approx([15.01, 36.133, 15.028, 36.14])
    calc.assert_exit_code(2, "a", "a=a.tif", "--like", "grid.tif", "-o", "grid.tif", "--overwrite")


def test_a_target_grid_covers_all_files_of_the_first_input(calc):
    cells = np.ones((20, 30), "uint8")
    write_raster("s1.tif", cells, 0)
    write_raster("s2.tif", cells, 0, transform=GRID * Affine.translation(60, 20))
    actual = compute_raster(calc, "count(s)", "s=s?.tif", "--resolution", 100)
    assert actual.tolist() == [[1] * 3 + [0] * 6] * 2 + [[0] * 6 + [1] * 3] * 2


@pytest.mark.parametrize(
    ("west", "options", "bounds"),
    [
        (0, ["--resolution", 3], [0, -90, 360, 90]),
        (-180, ["--resolution", 3], [-180, -90, 180, 90]),
        (0, ["--bounds", -21, 30, 21, 60, "--resolution", 3], [-21, 30, 21, 60]),
        (-180, ["--bounds", 171, -9, -171, 9, "--resolution", 3], [171, -9, 189, 9]),
    ],
)
def test_longitudes_are_periodic(calc, west, options, bounds):
    write_global_raster("a.tif", west)
    actual = compute_raster(calc, "a", "a=a.tif", *options, "--resample", "average")
    assert list(read_properties("out.tif", "bounds")) == bounds
    longitudes = np.arange(bounds[0] + 1.5, bounds[2], 3) % 360
    assert_rasters_equal(actual, np.tile(longitudes, (len(actual), 1)), atol=1e-4)


@pytest.mark.parametrize(("crs", "limit"), [("EPSG:3857", 2.1e7), ("EPSG:3413", 3.5e6)])
def test_a_global_raster_ends_before_the_singularity_of_a_projection(calc, crs, limit):
    write_global_raster("a.tif", 0)
    actual = compute_raster(calc, "a", "a=a.tif", "--target-crs", crs, "--resolution", 1e5)
    assert 0.85 * limit < max(np.abs(read_properties("out.tif", "bounds"))) < limit
    assert actual.count() > 0.99 * actual.size


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--target-crs", "EPSG:0"], "not a CRS"),
        (["--resolution", "0"], "positive"),
        (["--resolution", "1,2,3"], "DX,DY"),
        (["--resolution", "0.0001"], "is in m"),
        (["--bounds", 15, 36, 16, 37], "outside the inputs"),
        (["--bounds", 500_000, 4e6, 501_000, 3.999e6], "in that order"),
        (["--bounds", 500_000, 3.999e6, 501_000, 4e6, "--target-crs", "EPSG:4326"], "degrees"),
        (["--like", "b"], "no such input or file"),
        (["--resample", "cubic"], "needs a target grid"),
    ],
)
def test_rejects_invalid_grids(calc, a, options, expected_message):
    assert expected_message in calc.assert_exit_code(2, "a", "a=a.tif", *options, "-o", "out.tif")


@pytest.mark.parametrize("resolution", [4, 30])
def test_interpolation_agrees_with_gdalwarp(calc, rng, device, resolution):
    write_raster("a.tif", rng.random((90, 120), np.float32))
    options = ["--target-crs", "EPSG:32634", "--resolution", resolution, *device]
    compute_raster(calc, "a", "a=a.tif", *options)
    # By default, gdalwarp would derive each chunk's scale from its bounding box.
    scale = min(1, 10.036 / resolution)
    scales = ["-wo", f"XSCALE={scale}", "-wo", f"YSCALE={scale}"]
    table = {
        f"warp(a, '{method}')": run_gdalwarp_onto("out.tif", "a.tif", method, *scales)
        # GDAL 3.6 centres a widened Lanczos filter on a cell, and not on the position.
        for method in (METHODS if scale == 1 else METHODS[:-1])
    }
    assert_expressions_equal(calc, table, "a=a.tif", *options, atol=1e-3)


def test_bilinear_cells_of_each_type_agree_with_scipy(calc, rng):
    cells = {
        "d": 1e9 + rng.random((40, 50)),
        "z": (rng.random((40, 50)) + 1j * rng.random((40, 50))).astype("complex64"),
        "i": rng.integers(-(2**30), 2**30, (40, 50), "int32"),
    }
    rows, columns = np.mgrid[:120, :160] / 4 + 1.625
    table = {
        name: ndimage.map_coordinates(
            write_raster(f"{name}.tif", values) * 1.0, (rows, columns), order=1
        )
        for name, values in cells.items()
    }
    options = ["--bounds", 500_020, 3_999_680, 500_420, 3_999_980, "--resolution", 2.5]
    inputs = [f"{name}={name}.tif" for name in cells]
    assert_expressions_equal(calc, table, *inputs, *options, "--resample", "bilinear", atol=1e-5)


@pytest.mark.parametrize(("method", "replacement"), [("cubic", "near"), ("average", "mode")])
def test_classes_with_a_palette_are_not_interpolated(calc, rng, method, replacement):
    write_raster("a.tif", rng.choice([10, 40, 90], (60, 90)).astype("uint8"), 0)
    with rasterio.open("a.tif", "r+") as file:
        file.write_colormap(1, {10: (0, 99, 0), 40: (99, 0, 0), 90: (0, 0, 99)})
    for arguments in (["a", "--resample", method], [f"warp(where(a > 0, a, nodata), '{method}')"]):
        actual = compute_raster(calc, *arguments, "a=a.tif", "--resolution", 25)
        assert_rasters_equal(actual, run_gdalwarp_onto("out.tif", "a.tif", replacement))
        with rasterio.open("out.tif") as file:
            assert file.colormap(1)[40] == (99, 0, 0, 255)


def test_statistics_of_packed_cells_use_their_physical_values(calc, rng):
    stored = rng.integers(0, 999, (2, 8, 10), "int16")
    write_raster("a.tif", stored, scales=[0.5, -0.25], offsets=[280, 3])
    cells = np.stack([stored[0] * 0.5 + 280, 3 - stored[1] * 0.25]).reshape(2, 4, 2, 5, 2)
    table = {
        "a": cells.sum(axis=(2, 4)),
        "b": np.sqrt((cells**2).mean(axis=(2, 4))),
        "c": cells.max(axis=(2, 4)),
    }
    methods = ["--resample", "sum", "--input", "b:resample=rms", "--input", "c:resample=max"]
    inputs = [f"{name}=a.tif" for name in table]
    assert_expressions_equal(calc, table, *inputs, "--resolution", 20, *methods, rtol=1e-6)


def test_an_alpha_band_can_be_data(calc, rng):
    colours = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha]
    cells = write_raster("a.tif", rng.integers(0, 3, (4, 20, 30), "uint8"), colorinterp=colours)
    options = ["a=a.tif", "--resolution", 5]
    doubled = cells.repeat(2, axis=1).repeat(2, axis=2)
    assert compute_raster(calc, "a", *options)[0].count() == np.count_nonzero(doubled[3])
    assert_rasters_equal(compute_raster(calc, "a", *options, "--input", "a:alpha=none"), doubled)
    assert ColorInterp.alpha not in read_properties("out.tif", "colorinterp")


def test_a_sidecar_overrides_the_crs_of_one_tile(calc):
    for name in ("a.tif", "b.tif"):
        write_raster(name, np.ones((4, 5), "uint8"))
    Path("b.tif.aux.xml").write_text("<PAMDataset><SRS>EPSG:32634</SRS></PAMDataset>")
    assert "34N" in calc.assert_exit_code(1, "a + b", "a=a.tif", "b=b.tif", "-o", "out.tif")
