"""Tests output formats, type conversion, reports, and the files that remain after a failure."""

import json
import re
import resource
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
import tifffile
from PIL import Image
from rasterio.enums import ColorInterp

from rasters import (
    GRID,
    UTM,
    add_nodata,
    assert_expressions_equal,
    assert_rasters_equal,
    compute_raster,
    make_row,
    no_georeferencing,
    rasterio,
    read_properties,
    read_raster,
    run_gdal,
    write_raster,
)

LARGE = (700, 900)


@pytest.fixture
def small_raster(calc, rng):
    """Writes a.tif, 30 x 40 uint8 cells with NoData, and returns its cells."""
    return write_raster("a.tif", add_nodata(rng, rng.integers(0, 200, (30, 40), np.uint8)), 255)


@pytest.fixture
def large_raster(calc, rng):
    """Writes a tiled int16 a.tif in which one tile is all NoData, and returns its cells."""
    cells = add_nodata(rng, rng.integers(-999, 999, LARGE, np.int16))
    cells[:256, 256:512] = np.ma.masked
    return write_raster("a.tif", cells, -9999, tiled=True)


def make_creation_flags(options):
    """Returns a --co argument pair for each space-separated GDAL creation option."""
    return [argument for option in options.split() for argument in ("--co", option)]


def read_colour_table(path):
    with rasterio.open(path) as file:
        return {value: colour[:3] for value, colour in file.colormap(1).items()}


@pytest.mark.parametrize(
    ("options", "tags"),
    [
        ("", {"is_tiled": True, "compression": 1}),
        ("TILED=NO", {"is_tiled": False}),
        ("TILED=NO BLOCKYSIZE=33 COMPRESS=DEFLATE PREDICTOR=2", {"rowsperstrip": 33}),
        ("BLOCKXSIZE=48 BLOCKYSIZE=112", {"tilewidth": 48, "tilelength": 112}),
        ("COMPRESS=DEFLATE", {"compression": 8, "predictor": 1}),
        ("compress=deflate predictor=2", {"compression": 8, "predictor": 2}),
        ("COMPRESS=DEFLATE ZLEVEL=1", {"compression": 8}),
        ("COMPRESS=LZW", {"compression": 5}),
        ("INTERLEAVE=PIXEL", {}),
        ("INTERLEAVE=PIXEL COMPRESS=DEFLATE PREDICTOR=2", {"predictor": 2}),
        ("BIGTIFF=YES SPARSE_OK=YES", {}),
        ("ENDIANNESS=BIG COMPRESS=DEFLATE PREDICTOR=2", {"predictor": 2}),
    ],
)
def test_geotiff_layouts(calc, large_raster, options, tags):
    a = large_raster
    table = {
        "a": a,
        "uint8(a)": a.clip(0, 255),
        "stack(a / 4, a + 1, -a)": np.ma.stack([a / 4, a + 1, -a]),
    }
    assert_expressions_equal(calc, table, "a=a.tif", *make_creation_flags(options))
    with tifffile.TiffFile("r2.tif") as file:
        assert {tag: getattr(file.pages[0], tag) for tag in tags} == tags
        assert "PIXEL" not in options or file.pages[0].planarconfig == 1
    assert read_properties("r2.tif", "crs", "transform") == [UTM, GRID]


@pytest.mark.parametrize("options", ["INTERLEAVE=BAND", "INTERLEAVE=PIXEL TILED=NO"])
def test_the_floating_point_predictor(calc, large_raster, options):
    table = {
        "a / 4": large_raster / 4,
        "float64(stack(a, -a))": np.ma.stack([large_raster, -large_raster]),
    }
    assert_expressions_equal(
        calc, table, "a=a.tif", *make_creation_flags(f"COMPRESS=DEFLATE PREDICTOR=3 {options}")
    )
    assert tifffile.TiffFile("r0.tif").pages[0].predictor == 3


@pytest.mark.parametrize("options", ["", "COMPRESS=DEFLATE"])
def test_every_cell_size(calc, large_raster, options):
    a = large_raster.astype(int)
    table = {"int8(a)": a.clip(-128, 127), "a << 40": a << 40, "a * 1j + 2": a * 1j + 2}
    table["complex128(a)"] = a + 0j
    assert_expressions_equal(calc, table, "a=a.tif", *make_creation_flags(options))


def test_bands_with_different_masks_and_no_unused_value(calc, small_raster):
    actual = compute_raster(calc, "uint8(stack(a * 2, where(a > 99, a * 2, nodata)))", "a=a.tif")
    doubled = (small_raster.astype(int) * 2).clip(0, 255)
    assert_rasters_equal(
        actual, np.ma.stack([doubled, np.ma.masked_where(small_raster <= 99, doubled)])
    )


@pytest.mark.parametrize("bands", [3, 4])
def test_a_fourth_band_of_bytes_is_not_alpha(calc, rng, bands):
    a = write_raster("a.tif", rng.integers(0, 2, (5, 6), np.uint8))
    assert_rasters_equal(
        compute_raster(calc, f"stack({', '.join('a' * bands)})", "a=a.tif"), np.stack([a] * bands)
    )


@pytest.mark.parametrize(
    ("arguments", "driver"),
    [
        ("out.tiff --format COG", "GTiff"),
        ("out.nc", "netCDF"),
        ("out.zarr", "Zarr"),
        ("out.png", "PNG"),
        ("out.dat --format ENVI", "ENVI"),
        ("out.img", "HFA"),
        ("out.asc", "AAIGrid"),
    ],
)
@pytest.mark.parametrize("expression", ["a", "uint8(a * 2)"], ids=["nodata", "mask"])
def test_formats(calc, small_raster, arguments, driver, expression):
    name = arguments.split()[0]
    calc.run("a * 0", "a=a.tif", "-o", *arguments.split())
    calc.run(expression, "a=a.tif", "-o", *arguments.split(), "--overwrite")
    expected = small_raster if expression == "a" else (small_raster.astype(int) * 2).clip(0, 255)
    assert_rasters_equal(read_raster(name), expected)
    assert read_properties(name, "driver", "transform") == [driver, GRID]
    assert read_properties(name, "crs").to_epsg() == 32633
    assert all(path.name.startswith(("a.tif", "out.")) for path in Path().iterdir())
    assert_rasters_equal(compute_raster(calc, "b", f"b={name}", "-q"), expected)


def test_a_cog_has_overviews(calc, large_raster):
    assert_rasters_equal(
        compute_raster(calc, "a", "a=a.tif", "--format", "COG", "--co", "COMPRESS=DEFLATE"),
        large_raster,
    )
    with rasterio.open("out.tif") as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert file.overviews(1)


def test_inputs_in_a_zip(calc, small_raster):
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.write("a.tif", "p.tif"), archive.write("a.tif", "q.tif")
    table = {"a": small_raster, "sum(s)": small_raster.astype(int) * 2}
    assert_expressions_equal(calc, table, "a=/vsizip/in.zip/p.tif", "s=/vsizip/in.zip/*.tif")


@pytest.mark.parametrize("name", ["in.nc", "in.zarr"])
def test_variables_of_netcdf_and_zarr(calc, rng, name):
    s = write_raster("s.tif", add_nodata(rng, rng.integers(0, 99, (2, 6, 7), np.int16)), -1)
    run_gdal("gdal_translate", "s.tif", "in.nc")
    if name == "in.zarr":
        run_gdal("gdalmdimtranslate", "-of", "Zarr", "in.nc", name)
    actual = compute_raster(calc, "p - q", f"p={name}:Band1", f"q={name}:Band2")
    assert_rasters_equal(actual, s[0] - s[1])
    for source in (name, f"{name}:Band3"):
        assert "Band2" in calc.run_unchecked("p", f"p={source}", "--stats").stderr


@no_georeferencing
def test_variables_of_hdf5(calc, rng):
    cells = rng.random((3, 6, 7), np.float32)
    with h5py.File("in.h5", "w") as file:
        file["grids/rain"], file["grids/snow"] = cells[0], cells[1:]
    actual = compute_raster(calc, "p + q", "p=in.h5:/grids/rain", "q=in.h5:snow")
    assert_rasters_equal(actual, cells[0] + cells[1:])


@pytest.mark.parametrize(
    "layout",
    [
        {"compress": "deflate", "predictor": 2, "tiled": True},
        {"compress": "deflate", "predictor": 3, "blockysize": 37, "dtype": "float32"},
        {"compress": "deflate", "predictor": 2, "endianness": "big", "interleave": "band"},
        {"compress": "lzw", "tiled": True, "interleave": "band", "sparse_ok": True},
        {"tiled": True, "interleave": "band", "sparse_ok": True},
        {"endianness": "big", "interleave": "band"},
        {"nbits": 12, "interleave": "band"},
        {"blockysize": 700},
    ],
    ids=lambda layout: "-".join(map(str, layout.values())),
)
def test_input_layouts(calc, rng, layout):
    cells = add_nodata(rng, rng.integers(0, 4000, (2, *LARGE), np.uint16))
    cells[:, :256, :512] = np.ma.masked
    write_raster("s.tif", cells, 4095, **layout)
    assert_rasters_equal(compute_raster(calc, "s", "s=s.tif"), cells)
    assert_rasters_equal(
        compute_raster(calc, "s[1]", "s=s.tif", "--window", 250, 30, 600, 500),
        cells[1, 30:530, 250:850],
    )


def test_cells_do_not_depend_on_threads_memory_or_blocks(calc, rng, device):
    a, b = add_nodata(rng, rng.normal(1000, 300, (2, 701, 903)))
    for name, cells in (("a", a), ("b", b)):
        write_raster(f"{name}_tiled.tif", cells, -9999, tiled=True)
        write_raster(f"{name}_striped.tif", cells, -9999)
        write_raster(f"{name}_odd.tif", cells, -9999, tiled=True, blockxsize=48, blockysize=80)
    expression = "(a - global_mean(a)) / global_std(b) + global_percentile(b, 30) * global_sum(a)"
    expression = f"stack({expression}, a - global_mean(a), b / global_std(b))"
    results = [
        compute_raster(calc, expression, f"a=a_{p}.tif", f"b=b_{q}.tif", *options, *device)
        for p, q, *options in [
            ("tiled", "tiled", "--threads", 1),
            ("tiled", "tiled", "--threads", 7),
            ("striped", "striped", "--threads", 3),
            ("tiled", "striped", "--memory", "2M"),
            ("odd", "tiled"),
        ]
    ]
    assert_rasters_equal(results[0][1], a - a.mean(), atol=1e-9)
    for result in results[1:]:
        assert_rasters_equal(result, results[0])


@pytest.mark.parametrize(
    ("options", "stored", "warning"),
    [
        ("--type Int16", [-3, -1, 1, 3, None, 300], None),
        ("--type Byte", [0, 0, 1, 3, None, 255], "3 cells"),
        ("--type Int8", [-3, -1, 1, 3, None, 127], "1 cell"),
        ("--type Int16 --nodata 3", [-3, -1, 1, None, None, 300], "1 cell"),
        ("--type Int16 --scale 0.1 --offset -10", [75, 95, 105, 125, None, 3100], None),
        ("--type Float64 --nodata -9999", [-2.5, -0.5, 0.5, 2.5, None, 300], None),
    ],
)
def test_conversion_on_writing(calc, options, stored, warning):
    write_raster("a.tif", make_row([-2.5, -0.5, 0.5, 2.5, None, 300], np.float32), np.nan)
    messages = calc.run("a", "a=a.tif", "-o", "out.tif", *options.split()).stderr
    assert_rasters_equal(read_raster("out.tif"), make_row(stored, float))
    assert re.search(f"warning: .*{warning}", messages) if warning else "warning" not in messages
    scaling = [(0.1,), (-10,)] if "--scale" in options else [(1,), (0,)]
    assert read_properties("out.tif", "scales", "offsets") == scaling


def test_nodata_none_declares_no_value(calc, small_raster):
    actual = compute_raster(calc, "a", "a=a.tif", "--nodata", "none")
    assert read_properties("out.tif", "nodata") is None
    np.testing.assert_array_equal(actual.data[~small_raster.mask], small_raster.compressed())


def test_statistics_are_printed_stored_and_reported(calc, large_raster, device):
    arguments = [
        "stack(a, a / 4)",
        "a=a.tif",
        "-o",
        "out.tif",
        "--stats",
        "--report",
        "report.json",
    ]
    lines = calc.run(*arguments, *device).stdout.splitlines()
    report = json.loads(Path("report.json").read_text())
    for i, cells in enumerate([large_raster, large_raster / 4]):
        expected = pytest.approx([cells.min(), cells.max(), cells.mean(), cells.std()])
        names = ["min", "max", "mean", "std"]
        assert f"valid {cells.count()} of {cells.size}" in lines[i]
        assert [float(re.search(f"{name} ([^,]+)", lines[i])[1]) for name in names] == expected
        assert [report["statistics"][i][name] for name in names] == expected
        with rasterio.open("out.tif") as file:
            tags = file.tags(i + 1)
        keys = ["MINIMUM", "MAXIMUM", "MEAN", "STDDEV"]
        assert [float(tags[f"STATISTICS_{key}"]) for key in keys] == expected
    assert (report["grid"]["rows"], report["grid"]["columns"]) == LARGE
    assert report["outputs"][0]["type"] == "Float32"
    assert {"read", "compute", "write", "total"} <= report["seconds"].keys()


def test_explain_writes_nothing(calc, small_raster):
    text = calc.run("a / 2", "a=a.tif", "-o", "out.tif", "--explain", "--device", "cpu").stdout
    for expected in ("40 x 30", "Byte", "Float32", "tiles", "memory", "cpu"):
        assert expected in text
    assert not Path("out.tif").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        ["a", "--color-table", "colours.txt"],
        ["stack(a == 0, 100 * (a == 1), 0.5 * (a == 2) - 3)"],
        ["bgr"],
    ],
)
def test_a_preview_shows_the_cells_upright_in_their_colours(calc, arguments):
    cells = np.zeros(LARGE, np.uint8)
    cells[350:, :450], cells[350:, 450:] = 1, 2
    write_raster("a.tif", cells)
    bands = np.uint16([cells == 2, cells == 1, cells == 0])
    write_raster(
        "bgr.tif", bands, colorinterp=[ColorInterp.blue, ColorInterp.green, ColorInterp.red]
    )
    Path("colours.txt").write_text("0 255 0 0\n1 0 255 0\n2 0 0 255\n")
    calc.run(*arguments, "a=a.tif", "bgr=bgr.tif", "--preview", "out.png")
    picture = np.array(Image.open("out.png").convert("RGB"))
    red, green, blue = (
        np.median(np.argwhere((picture == colour).all(axis=2)), axis=0)
        for colour in 255 * np.eye(3)
    )
    assert red[0] < min(green[0], blue[0])
    assert green[1] < red[1] < blue[1]


@pytest.mark.parametrize("expression", ["a * 1j", "a * 0", "a / 0", "a * inf"])
def test_previews_of_complex_constant_and_nonfinite_cells(calc, small_raster, expression):
    calc.run(expression, "a=a.tif", "--preview", "out.png")
    assert min(Image.open("out.png").size) > 100


def test_colour_tables_are_stored_and_follow_classes(calc, small_raster):
    Path("colours.txt").write_text("0 10 20 30\n2 40 50 60\n")
    calc.run("a // 70", "a=a.tif", "-o", "classes.tif", "--color-table", "colours.txt")
    expected = [(10, 20, 30), (10, 20, 30), (40, 50, 60)]
    for arguments in (["where(a > 9, c, nodata)"], ["a // 70", "--color-table", "classes.tif"]):
        compute_raster(calc, arguments[0], "a=a.tif", "c=classes.tif", *arguments[1:])
        assert list(read_colour_table("out.tif").values())[:3] == expected
    compute_raster(calc, "c + 1", "c=classes.tif")
    assert read_properties("out.tif", "colorinterp")[0].name == "gray"


def test_outputs_never_replace_files_without_overwrite(calc, small_raster):
    Path("old.tif").write_text("an earlier result")
    arguments = ["p = a; q = a + 1", "a=a.tif", "-o"]
    assert "--overwrite" in calc.assert_exit_code(1, *arguments, "old.tif")
    assert "input" in calc.assert_exit_code(2, *arguments, "./a.tif", "--overwrite")
    calc.assert_exit_code(2, *arguments, "p=new.tif", "-o", "q=./new.tif")
    calc.assert_exit_code(1, *arguments, "p=new.tif", "-o", "q=nowhere/new.tif")


@pytest.mark.parametrize("layout", [{}, {"tiled": True}, {"tiled": True, "compress": "deflate"}])
def test_a_read_error_in_the_last_tile_leaves_the_old_file(calc, rng, layout):
    write_raster("a.tif", rng.integers(0, 999, LARGE, np.int16), **layout)
    with tifffile.TiffFile("a.tif") as file:
        last = max(file.pages[0].dataoffsets)
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[: last + 10])
    Path("old.tif").write_text("an earlier result")
    outputs = ["-o", "p=old.tif", "-o", "q=new.nc", "--preview", "new.png", "--overwrite"]
    assert "a.tif" in calc.assert_exit_code(1, "p = a + 1; q = a", "a=a.tif", *outputs)


@pytest.mark.parametrize(
    "arguments",
    [
        "old.tif",
        "old.tif --window 0 0 100 100",
        "old.tif --co COMPRESS=DEFLATE",
        "old.tif --co COMPRESS=LZW",
        "old.tif --format COG",
        "old.nc",
        "old.asc",
        "old.gpkg --window 0 0 40 40",
        "old.geojson --window 0 0 40 40",
    ],
)
@pytest.mark.parametrize("fraction", [0.3, 0.999])
def test_a_full_disk_leaves_the_old_file(calc, large_raster, arguments, fraction):
    old = Path(arguments.split()[0])
    arguments = ["a + 1", "a=a.tif", "--overwrite", "-o", *arguments.split()]
    calc.run(*arguments)
    limit = int(old.stat().st_size * fraction)
    old.write_text("an earlier result")
    message = calc.assert_exit_code(
        1, *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    )
    assert old.name in message
    # Some GDAL drivers do not report errno, but the same command succeeded without the limit.
    assert "File too large" in message or (old.suffix != ".tif" and "cannot write" in message)


@pytest.mark.parametrize("sent_signal", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("name", ["old.tif", "old.nc"])
def test_a_signal_leaves_the_old_file(calc, sent_signal, name):
    Path("a.vrt").write_text(
        '<VRTDataset rasterXSize="40000" rasterYSize="40000">'
        '<VRTRasterBand dataType="Byte" band="1"/></VRTDataset>'
    )
    Path(name).write_text("old")
    arguments = ["sin(a + x() * y()) > 2 * cos(x())", "a=a.vrt", "-o", name, "--overwrite"]
    process = subprocess.Popen(
        [calc.program, *arguments], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    # A NetCDF output's cells are in an unlinked file, so the bytes written show that a pass runs.
    while psutil.Process(process.pid).io_counters().write_chars < 1 << 20:
        assert process.poll() is None
        time.sleep(0.001)
    process.send_signal(sent_signal)
    assert process.wait() == -sent_signal
    assert Path(name).read_text() == "old"
    assert {path.name for path in Path().iterdir()} == {"a.vrt", name}


def test_an_invalid_value_of_a_flag_is_a_usage_error(calc):
    assert "true or false" in calc.assert_exit_code(2, "1 + 1", "--overwrite=x")
