"""A truncated input, or one that GDAL misreads, is an error or is read completely right."""

import random
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from rasterio.shutil import copy

import tessar
from rasters import (
    Affine,
    add_nodata,
    assert_rasters_equal,
    compute_raster,
    make_row,
    no_georeferencing,
    rasterio,
    run_gdal,
    write_polygons,
    write_raster,
)

pytestmark = [no_georeferencing, pytest.mark.usefixtures("calc")]

SHAPE = (70, 90)
ASCII_HEADER = "ncols {}\nnrows {}\nxllcorner 0\nyllcorner 0\ncellsize 1\n"
VRT = (
    '<VRTDataset rasterXSize="90" rasterYSize="70"{}>'
    '<VRTRasterBand dataType="Byte" band="1">{}</VRTRasterBand></VRTDataset>'
)
VRT_SOURCE = (
    '<SimpleSource><SourceFilename relativeToVRT="1">{}</SourceFilename>'
    "<SourceBand>1</SourceBand></SimpleSource>"
)


def read_result(expression, **inputs):
    """Returns the bytes of the GeoTIFF of `expression`, which include its georeferencing."""
    tessar.calc(expression, output="out.tif", **inputs)
    contents = Path("out.tif").read_bytes()
    Path("out.tif").unlink()
    return contents


def assert_truncation_is_detected(path, expression="a", **inputs):
    """Cuts the file `path` at seeded lengths. Each result must be an error or be unchanged."""
    expected = read_result(expression, **inputs)
    original = Path(path).read_bytes()
    rng = random.Random(str(path))
    size = len(original)
    lengths = [rng.randrange(1, size) for _ in range(6)]
    lengths += [size - rng.randrange(1, min(size, limit)) for limit in (4, 50, 400)]
    error_count = 0
    for length in lengths:
        Path(path).write_bytes(original[:length])
        try:
            is_unchanged = read_result(expression, **inputs) == expected
        except tessar.Error:
            error_count += 1
        else:
            assert is_unchanged, f"{path} with {length} of {size} bytes"
    Path(path).write_bytes(original)
    assert error_count > 0


@pytest.mark.parametrize(
    ("name", "driver", "dtype", "band_count", "options"),
    [
        ("a.tif", "GTiff", "uint8", 2, {}),
        ("a.tif", "GTiff", "int16", 1, {"compress": "lzw", "blockysize": 1}),
        ("a.tif", "GTiff", "uint8", 1, {"compress": "jpeg"}),
        ("a.tif", "COG", "float32", 1, {}),
        ("a.dat", "ENVI", "int16", 2, {}),
        ("a.bil", "EHdr", "int16", 2, {}),
        ("a.img", "HFA", "uint8", 1, {}),
        ("a.asc", "AAIGrid", "int16", 1, {}),
        ("a.png", "PNG", "uint16", 1, {}),
        ("a.jpg", "JPEG", "uint8", 1, {}),
        ("a.gif", "GIF", "uint8", 1, {}),
        ("a.bmp", "BMP", "uint8", 1, {}),
        ("a.jp2", "JP2OpenJPEG", "uint8", 1, {"blockxsize": 32, "blockysize": 32}),
        ("a.grb2", "GRIB", "float32", 3, {}),
        ("a.gpkg", "GPKG", "uint8", 3, {"tile_format": "png"}),
        ("a.map", "PCRaster", "float32", 1, {}),
        ("a.pix", "PCIDSK", "uint8", 1, {}),
        ("a.sdat", "SAGA", "float32", 1, {}),
        ("a.grd", "GSAG", "float32", 1, {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_truncated_raster(rng, name, driver, dtype, band_count, options):
    cells = rng.integers(100, 250, (band_count, *SHAPE)).astype(dtype)
    write_raster("source.tif", cells, crs="EPSG:4326", transform=Affine(0.25, 0, 7, 0, -0.25, 46))
    copy("source.tif", name, driver=driver, **options)
    assert_truncation_is_detected(name, a=name)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.nc", "-co FORMAT=NC"),
        ("a.nc", "-co FORMAT=NC4 -co COMPRESS=DEFLATE"),
        ("a.hdf", "-of HDF4Image"),
    ],
)
def test_a_truncated_scientific_file_alone_and_in_a_vrt(rng, name, options):
    write_raster("source.tif", rng.integers(100, 250, SHAPE, "int16"))
    run_gdal("gdal_translate", *options.split(), "source.tif", name)
    assert_truncation_is_detected(name, a=name)
    Path("a.vrt").write_text(VRT.format("", VRT_SOURCE.format(name)))
    assert_truncation_is_detected(name, a=Path("a.vrt").resolve())


@pytest.mark.parametrize("compression", ["NONE", "ZLIB"])
def test_a_truncated_file_in_a_zarr_store(rng, compression):
    write_raster("source.tif", rng.integers(100, 250, SHAPE, "int16"))
    tessar.calc("a", a="source.tif", output={"a": "a.zarr"}, co={"COMPRESS": compression})
    for path in sorted(Path("a.zarr").glob("[axy]/0*")):
        assert_truncation_is_detected(path, a="a.zarr")


def test_a_geotiff_that_ends_with_its_tags_or_its_mask(rng):
    write_raster("a.tif", rng.integers(0, 9, (3, 4), "uint8"), 0)
    with rasterio.open("a.tif", "r+") as file:
        file.update_tags(note="moves the directory to the end of the file")
    assert_truncation_is_detected("a.tif", a="a.tif")
    write_raster("b.tif", add_nodata(rng, rng.integers(0, 9, (9, 9), "uint8")))
    assert_truncation_is_detected("b.tif", a="b.tif")


@pytest.mark.parametrize(
    ("name", "sidecar"),
    [("a.png", "a.png.aux.xml"), ("a.asc", "a.prj"), ("a.tif", "a.tif.msk")],
)
def test_a_truncated_sidecar(rng, name, sidecar):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        write_raster("a.tif", add_nodata(rng, rng.integers(0, 9, SHAPE, "uint8")))
    if name != "a.tif":
        copy("a.tif", name)
    assert_truncation_is_detected(sidecar, a=name)


@pytest.mark.parametrize(
    ("name", "driver"), [("a.tif", "GTiff"), ("a.dat", "ENVI"), ("a.asc", "AAIGrid")]
)
def test_a_truncated_or_missing_source_of_a_nested_vrt(calc, rng, name, driver):
    write_raster(name, rng.integers(100, 250, SHAPE, "uint8"), driver=driver)
    Path("inner.vrt").write_text(VRT.format("", VRT_SOURCE.format(name)))
    Path("outer.vrt").write_text(VRT.format("", VRT_SOURCE.format("inner.vrt")))
    for path in ("inner.vrt", name):
        assert_truncation_is_detected(path, a=Path("outer.vrt").resolve())
    Path(name).unlink()
    assert name in calc.assert_exit_code(1, "a", "a=outer.vrt", "--stats")


def test_a_truncated_raw_band_of_a_vrt(rng):
    Path("cells.bin").write_bytes(bytes(16) + rng.integers(1, 9, SHAPE, "uint8").tobytes())
    source = "<SourceFilename>cells.bin</SourceFilename><ImageOffset>16</ImageOffset>"
    text = VRT.format("", source).replace('band="1"', 'band="1" subClass="VRTRawRasterBand"')
    Path("a.vrt").write_text(text)
    assert_truncation_is_detected("cells.bin", a="a.vrt")


def test_a_truncated_block_or_manifest(calc, rng):
    write_raster("a.tif", rng.integers(0, 999, SHAPE, "int16"))
    calc.run("split", "a.tif", "-o", "blocks", "--size", 64)
    for name in ("block_0001_0001.tif", "manifest.json"):
        assert_truncation_is_detected(f"blocks/{name}", a="blocks")


@pytest.mark.parametrize(
    "name", ["z.shp", "z.shx", "z.dbf", "z.gpkg", "z.geojson", "z.fgb", "z.gml"]
)
def test_a_truncated_vector_file(name):
    write_raster("a.tif", np.zeros(SHAPE, "uint8"))
    strips = [[(i, 0), (i + 1, 0), (i + 1, 70), (i, 70)] for i in range(20)]
    write_polygons("p.json", [(ring, {"v": i + 100}) for i, ring in enumerate(strips)])
    dataset = "z.shp" if name in ("z.shx", "z.dbf") else name
    run_gdal("ogr2ogr", dataset, "p.json")
    assert_truncation_is_detected(name, "z + a", a="a.tif", z=f"{dataset}:v")


def test_a_truncated_ascii_grid_fails_at_once_on_two_threads(calc):
    Path("a.asc").write_text(ASCII_HEADER.format(300, 300) + ("1 " * 300 + "\n") * 220)
    message = calc.assert_exit_code(1, "a", "a=a.asc", "--threads", 2, "-o", "out.tif")
    assert "90000 values, but it has 66000" in message


@pytest.mark.parametrize("token", ["nan", "3000000000", "NA"])
def test_a_value_that_gdal_misreads_in_an_ascii_grid(calc, token):
    Path("a.asc").write_text(ASCII_HEADER.format(3, 1) + f"1 {token} 2\n")
    assert f"column 1 holds '{token}'" in calc.assert_exit_code(1, "a", "a=a.asc", "--stats")


def test_an_ascii_grid_with_windows_line_ends_and_no_last_newline(calc):
    text = ASCII_HEADER.format(2, 2) + "NODATA_value -9999\n+1.5 nan\n\n-9999\t.25"
    Path("a.asc").write_text(text, newline="\r\n")
    actual = compute_raster(calc, "a", "a=a.asc").reshape(1, 4)
    assert_rasters_equal(actual, make_row([1.5, None, None, 0.25], "float32"))


@pytest.mark.parametrize(
    ("attributes", "source", "construct"),
    [
        ("", "<FutureSource><SourceFilename>a.nc</SourceFilename></FutureSource>", "FutureSource"),
        (' subClass="VRTFutureDataset"', "", "VRTFutureDataset"),
    ],
)
def test_a_vrt_of_a_later_gdal_is_refused(calc, attributes, source, construct):
    Path("a.vrt").write_text(VRT.format(attributes, source))
    assert construct in calc.assert_exit_code(1, "a", "a=a.vrt", "-o", "out.tif")


def test_an_interlaced_png_of_16_bits_is_right_or_refused(calc):
    def pack_chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = pack_chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 16, 0, 0, 0, 1))
    cells = pack_chunk(b"IDAT", zlib.compress(struct.pack(">BH", 0, 107)))
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + cells + pack_chunk(b"IEND", b""))
    result = calc.run_unchecked("global_max(a)", "a=a.png")
    assert result.stdout == "107\n" or (result.returncode == 1 and "interlaced" in result.stderr)
