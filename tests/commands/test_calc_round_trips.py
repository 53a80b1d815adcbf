"""Each output format either stores the result's grid, validity and values, or refuses it."""

import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from rasterio.control import GroundControlPoint

import tessar
from rasters import (
    GRID,
    UTM,
    Affine,
    add_nodata,
    assert_rasters_equal,
    compute_raster,
    make_row,
    no_georeferencing,
    rasterio,
    read_properties,
    read_raster,
    write_raster,
)

pytestmark = [
    no_georeferencing,
    pytest.mark.filterwarnings("ignore:.*non-square"),
    pytest.mark.usefixtures("calc"),
]

SHAPE = (33, 47)
CONTROL_POINTS = [GroundControlPoint(r, c, 9 * c + r, -7 * r) for r in (0, 30) for c in (0, 40)]
GRIDS = {
    "north-up": {},
    "south-up": {"transform": GRID * Affine.scale(1, -1)},
    "mirrored": {"transform": GRID * Affine.scale(-1, 1)},
    "oblong": {"transform": GRID * Affine.scale(1, 3)},
    "rotated": {"transform": GRID * Affine.rotation(20)},
    "geographic": {"transform": Affine(1 / 3600, 0, 7, 0, -1 / 3600, 46), "crs": "EPSG:4326"},
    "control points": {"transform": None, "gcps": CONTROL_POINTS},
    "none": {"transform": None, "crs": None},
}
# The dtype, the band count and the kind of validity.
CELLS = [
    ("uint8", 1, "all"),
    ("uint8", 1, "nodata"),
    ("uint8", 3, "mask"),
    ("uint8", 2, "all"),
    ("uint16", 1, "nodata"),
    ("int16", 5, "nodata"),
    ("int32", 1, "all"),
    ("uint32", 1, "mask"),
    ("float32", 1, "nodata"),
    ("float64", 2, "nodata"),
]
# The driver, the extension, and whether the format must accept every grid and all cells.
FORMATS = [
    ("GTiff", "tif", True),
    ("COG", "tif", True),
    ("netCDF", "nc", False),
    ("Zarr", "zarr", False),
    ("HFA", "img", False),
    ("ENVI", "dat", False),
    ("EHdr", "bil", False),
    ("AAIGrid", "asc", False),
    ("PNG", "png", False),
    ("JP2OpenJPEG", "jp2", False),
    ("GIF", "gif", False),
    ("BMP", "bmp", False),
    ("GSBG", "grd", False),
    ("SAGA", "sdat", False),
    ("RST", "rst", False),
    ("ERS", "ers", False),
    ("PCRaster", "map", False),
    ("GRIB", "grb2", False),
    ("XYZ", "xyz", False),
]

# An expression that fails on its first cell, so any other error precedes the computation.
FAILING = "a + global_max(int64(a + 9) << 62)"


def write_random_raster(rng, grid, dtype, band_count, validity):
    """Writes a.tif with values from the whole range of `dtype`, and returns its cells."""
    shape = (band_count, *SHAPE)
    if np.dtype(dtype).kind == "f":
        cells = rng.normal(0, 1000, shape).astype(dtype)
    else:
        cells = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    cells[cells == 77] = 78
    if validity != "all":
        cells = np.ma.array(cells, mask=np.broadcast_to(rng.random(SHAPE) < 0.2, shape))
    write_raster("a.tif", cells, 77 if validity == "nodata" else None, **GRIDS[grid])
    return np.ma.array(cells)


def assert_round_trip(path, cells, grid, label):
    """Compares the file `path`, as rasterio's own GDAL reads it, with `cells` on `grid`."""
    with rasterio.open("a.tif") as source, rasterio.open(path) as file:
        actual = np.ma.masked_invalid(file.read(masked=True))
        assert len(file.gcps[0]) == len(source.gcps[0]), label
        if grid not in ("none", "control points"):
            relative = ~source.transform * file.transform
            if relative.e < 0:
                actual = actual[:, ::-1]
                relative *= Affine(1, 0, 0, 0, -1, SHAPE[0])
            if relative.a < 0:
                actual = actual[:, :, ::-1]
                relative *= Affine(-1, 0, SHAPE[1], 0, 1, 0)
            assert relative.almost_equals(Affine.identity(), 0.01), label
            assert file.crs.is_geographic == source.crs.is_geographic, label
    assert_rasters_equal(actual, cells, label=label)


@pytest.mark.parametrize(("driver", "extension", "is_universal"), FORMATS)
def test_a_format_round_trips_or_refuses(rng, driver, extension, is_universal):
    cases = [(grid, *CELLS[0]) for grid in GRIDS] + [(grid, *CELLS[8]) for grid in GRIDS]
    cases += [("north-up", *cells) for cells in CELLS[1:]]
    written_count = 0
    for index, case in enumerate(cases):
        cells = write_random_raster(rng, *case)
        path = f"out{index}.{extension}"
        try:
            tessar.calc("a", a="a.tif", output=path, format=driver)
        except tessar.Error as error:
            refusal = f"{case}: {error}"
        else:
            # Only Tessar interprets all of CF, such as a rotation, so it converts these back.
            if driver in ("netCDF", "Zarr"):
                tessar.calc("a", a=path, output=f"{path}.tif")
                path += ".tif"
            assert_round_trip(path, cells, case[0], str(case))
            written_count += 1
            continue
        assert not is_universal, refusal
        assert not list(Path().glob(f"out{index}.*")), refusal
    assert written_count > 0, refusal


@pytest.mark.parametrize(
    ("expression", "output", "message"),
    [
        ("stack(a, a)", "out.asc", "2 bands"),
        ("uint8(stack(a, a, a, a, a))", "out.png", "5 bands"),
        ("uint8(stack(a, a, a, a))", "out.png", "alpha"),
        ("float32(a)", "out.jpg", "Float32"),
        ("float32(a)", "out.tif --co COMPRESS=JPEG", "JPEG"),
        ("uint8(a)", "out.tif --co COMPRESS=JPEG --nodata 50", "lossy"),
        ("uint8(a)", "out.tif --co NBITS=4 --nodata 255", "NoData value 255"),
        ("uint8(a)", "out/ --co NBITS=4 --stats", "losslessly"),
        ("uint8(a)", "out.geojson --scale 2", "scale"),
    ],
)
def test_a_refusal_precedes_the_computation(calc, expression, output, message):
    write_raster("a.tif", np.ones(SHAPE, "uint8"))
    script = f"a = {FAILING}; {expression}"
    assert message in calc.assert_exit_code(2, script, "a=a.tif", "-o", *output.split())


def test_the_failing_expression_fails(calc):
    write_raster("a.tif", np.ones(SHAPE, "uint8"))
    assert "overflows" in calc.assert_exit_code(1, FAILING, "a=a.tif", "-o", "out.tif")


@pytest.mark.parametrize(
    ("grid", "output", "message"),
    [
        ("rotated", "out.asc", "rotation"),
        ("control points", "out.asc", "control points"),
        ("control points", "out.nc", "control points"),
        ("control points", "out.geojson", "control points"),
    ],
)
def test_lost_georeferencing_is_refused(calc, rng, grid, output, message):
    write_random_raster(rng, grid, *CELLS[0])
    assert message in calc.assert_exit_code(2, "a", "a=a.tif", "-o", output)


def test_an_ascii_grid_without_georeferencing_is_upright(calc, rng):
    cells = write_random_raster(rng, "none", *CELLS[0])
    calc.run("a", "a=a.tif", "-o", "out.asc")
    np.testing.assert_array_equal(np.loadtxt("out.asc", skiprows=5), cells[0])


def test_a_raster_too_wide_for_its_format_is_refused(calc):
    write_raster("a.tif", np.ones((1, 70_000), "uint8"))
    assert "65500" in calc.assert_exit_code(2, "a", "a=a.tif", "-o", "out.jpg")


def test_nodata_becomes_a_mask_if_the_bit_depth_cannot_hold_it(calc):
    write_raster("a.tif", make_row([1, 9, None, 2], "uint8"), 255)
    actual = compute_raster(calc, "a > 5", "a=a.tif", "--co", "NBITS=1")
    assert_rasters_equal(actual, make_row([0, 1, None, 0], "uint8"))


@pytest.mark.parametrize(
    ("dtype", "bit_count", "limit", "excess"),
    [("uint16", 12, 4095, 9000), ("float32", 16, 65504, 7e4)],
)
def test_a_cell_beyond_the_bit_depth_is_an_error(calc, dtype, bit_count, limit, excess):
    arguments = ["a", "a=a.tif", "--co", f"NBITS={bit_count}"]
    a = write_raster("a.tif", make_row([1, limit], dtype))
    assert_rasters_equal(compute_raster(calc, *arguments), a)
    write_raster("a.tif", make_row([1, excess], dtype))
    assert f"{excess:.0f}" in calc.assert_exit_code(1, *arguments, "-o", "new.tif")


@pytest.mark.parametrize("output", ["out.jpg", "out.tif --co COMPRESS=JPEG"])
@pytest.mark.parametrize("band_count", [1, 3])
def test_lossy_compression_keeps_validity(calc, rng, output, band_count):
    a = write_raster(
        "a.tif", add_nodata(rng, rng.integers(1, 255, (band_count, *SHAPE), "uint8")), 0
    )
    calc.run("a", "a=a.tif", "-o", *output.split())
    np.testing.assert_array_equal(read_raster(output.split()[0]).mask, a.mask)


def test_nodata_that_does_not_occur_is_no_reason_to_refuse(calc, rng):
    a = write_raster("a.tif", rng.random(SHAPE, "float32"), np.nan)
    calc.run("a", "a=a.tif", "-o", "out.xyz")
    assert_rasters_equal(read_raster("out.xyz"), a)
    calc.run("where(a > 0.5, a, nodata)", "a=a.tif", "-o", "part.xyz", "--nodata", -9999)
    assert_rasters_equal(read_raster("part.xyz"), np.ma.masked_less_equal(a, 0.5))


def test_a_cog_keeps_the_validity_of_each_band(calc, rng):
    a = write_raster("a.tif", rng.integers(0, 256, SHAPE, "uint8"))
    script = "uint8(stack(where(a > 9, a, nodata), where(a < 99, a, nodata)))"
    expected = np.ma.stack([np.ma.masked_less_equal(a, 9), np.ma.masked_greater_equal(a, 99)])
    assert_rasters_equal(compute_raster(calc, script, "a=a.tif", "--format", "COG"), expected)


def test_a_geopackage_raster_is_lossless(calc, rng):
    a = write_raster("a.tif", rng.integers(0, 256, (300, 300), "uint8"))
    calc.run("-A", "a.tif", "--calc=A", "--outfile=out.gpkg")
    assert_rasters_equal(read_raster("out.gpkg"), a)


def test_the_byte_order_of_the_environment_does_not_change_cells(calc):
    a = write_raster("a.tif", np.ones((700, 900), "uint16"))
    environment = os.environ | {"GDAL_TIFF_ENDIANNESS": "BIG"}
    for options in ([], ["--co", "COMPRESS=DEFLATE"]):
        assert_rasters_equal(compute_raster(calc, "a", "a=a.tif", *options, env=environment), a)
    calc.run("split", "a.tif", "-o", "blocks", env=environment)
    assert_rasters_equal(compute_raster(calc, "a", "a=blocks"), a)


@pytest.mark.parametrize(
    "options", ["", "TILED=NO BLOCKYSIZE=7", "BLOCKXSIZE=48 BLOCKYSIZE=16 BIGTIFF=YES"]
)
def test_an_uncompressed_file_does_not_depend_on_the_writing_threads(calc, rng, options):
    a = write_raster("a.tif", rng.integers(0, 999, (2, 1001, 1203), "int16"), tiled=True)
    flags = [f"--co={option}" for option in options.split()]
    calc.run("a", "a=a.tif", "-o", "one.tif", "--threads", 1, *flags)
    calc.run("a", "a=a.tif", "-o", "many.tif", "--threads", 16, *flags)
    assert Path("one.tif").read_bytes() == Path("many.tif").read_bytes()
    np.testing.assert_array_equal(tifffile.imread("many.tif"), a)
    assert read_properties("many.tif", "crs") == UTM


def test_a_classic_tiff_over_4_gib_is_refused(calc):
    Path("a.vrt").write_text(
        '<VRTDataset rasterXSize="70000" rasterYSize="70000">'
        '<VRTRasterBand dataType="Byte" band="1"/></VRTDataset>'
    )
    assert "BigTIFF" in calc.assert_exit_code(
        2, "a", "a=a.vrt", "-o", "b.tif", "--co", "BIGTIFF=NO"
    )
