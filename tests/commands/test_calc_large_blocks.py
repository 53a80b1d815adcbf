"""Files whose blocks exceed a small memory limit, or that can only be decoded from the top."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage

from conftest import capture_output, require
from rasters import (
    Affine,
    assert_expressions_equal,
    assert_rasters_equal,
    compute_raster,
    no_georeferencing,
    read_raster,
    write_raster,
)

SMALL_MEMORY = ["--memory", "16M", "--threads", "2"]


def count_read_bytes(calc, path, *arguments):
    """Runs raster-calc, and returns the number of bytes that it reads from the file `path`."""
    require(shutil.which("strace"), "strace is not installed")
    tracer = ["strace", "-f", "--seccomp-bpf", "-e", "trace=read,pread64", "-o", "calls.txt"]
    capture_output(*tracer, "-P", Path(path).resolve(), calc.program, *arguments)
    return sum(map(int, re.findall(r"= (\d+)$", Path("calls.txt").read_text(), re.MULTILINE)))


def make_cells(rng, shape, dtype):
    """Returns noise with a constant and a periodic part, which make long LZW strings."""
    cells = rng.integers(0, 120, shape).astype(dtype)
    cells[..., :100, :] = 7
    cells[..., 100:200, :] = np.arange(shape[-1]) % 5
    return cells * (1 + 0.5j if cells.dtype.kind == "c" else 1)


ONE_STRIP = {"blockysize": 4096}
TILES = {"tiled": True, "blockxsize": 512, "blockysize": 400}
ENCODINGS = {
    1: [
        ("float32", ONE_STRIP | {"compress": "DEFLATE", "predictor": 3}),
        ("float64", {"compress": "ZSTD", "predictor": 2, "blockysize": 400}),
        ("int32", ONE_STRIP | {"compress": "LZW", "predictor": 2, "endianness": "BIG"}),
        ("float32", ONE_STRIP | {"compress": "LZW", "bigtiff": "YES"}),
        ("complex64", ONE_STRIP | {"compress": "DEFLATE"}),
        ("float32", ONE_STRIP | {"compress": "PACKBITS"}),
    ],
    3: [
        ("uint16", ONE_STRIP | {"compress": "DEFLATE", "predictor": 2, "interleave": "pixel"}),
        ("float32", TILES | {"compress": "ZSTD", "predictor": 3, "interleave": "pixel"}),
        ("float32", TILES | {"interleave": "pixel", "endianness": "BIG"}),
        ("float64", {"compress": "DEFLATE", "blockysize": 400, "interleave": "band"}),
    ],
}


@pytest.mark.parametrize("band_count", ENCODINGS)
def test_each_encoding_of_large_blocks(calc, rng, band_count):
    table = {}
    for i, (dtype, options) in enumerate(ENCODINGS[band_count]):
        cells = make_cells(rng, (band_count, 900, 700), dtype).astype(dtype)
        table[f"a{i}"] = write_raster(f"{i}.tif", cells, zlevel=1, zstd_level=1, **options)
    bindings = [f"a{i}={i}.tif" for i in range(len(table))]
    assert_expressions_equal(calc, table, *bindings, *SMALL_MEMORY)
    window = compute_raster(calc, "a1", *bindings, *SMALL_MEMORY, "--window", 500, 390, 30, 20)
    assert_rasters_equal(window, table["a1"][..., 390:410, 500:530])


@pytest.mark.usefixtures("release_build")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.tif", ONE_STRIP | {"compress": "DEFLATE", "zlevel": 1}),
        ("a.tif", {"blockysize": 1024, "compress": "PACKBITS"}),
        ("a.png", {"driver": "PNG", "zlevel": 1}),
        ("a.jpg", {"driver": "JPEG", "quality": 100}),
        ("a.jp2", {"driver": "JP2OpenJPEG", "quality": 20}),
    ],
)
def test_a_window_function_reads_the_file_once(calc, rng, name, options):
    write_raster(name, rng.integers(0, 256, (2100, 1100), "uint8"), **options)
    expected = ndimage.maximum_filter(read_raster(name).data, 3, mode="nearest")
    # Two threads may read parts of a JPEG 2000 file twice, depending on their timing.
    max_ratios = {1: 1.6, 2: 3.2} if name == "a.jp2" else {2: 1.6}
    arguments = ["focal_max(a)", f"a={name}", "-o", "out.tif", "--overwrite", "--memory", "6M"]
    for thread_count, max_ratio in max_ratios.items():
        read_bytes = count_read_bytes(calc, name, *arguments, "--threads", str(thread_count))
        assert 0.9 < read_bytes / Path(name).stat().st_size < max_ratio
        assert_rasters_equal(read_raster("out.tif"), expected)


def test_the_messages_of_a_grib_file(calc, rng):
    grid = {"crs": "EPSG:4326", "transform": Affine(0.1, 0, 0, 0, -0.1, 50)}
    write_raster("a.grib2", rng.integers(0, 99, (6, 200, 300), "int16"), driver="GRIB", **grid)
    actual = compute_raster(calc, "a", "a=a.grib2", "--times", "none", *SMALL_MEMORY)
    assert_rasters_equal(actual, read_raster("a.grib2"))


@pytest.mark.parametrize("compression", ["DEFLATE", "LZW", "ZSTD"])
def test_a_truncated_strip_is_an_error(calc, rng, compression):
    write_raster("a.tif", rng.random((900, 700), "float32"), compress=compression, **ONE_STRIP)
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:-2000])
    assert "truncated" in calc.assert_exit_code(1, "global_max(a)", "a=a.tif", *SMALL_MEMORY)


@no_georeferencing
@pytest.mark.usefixtures("release_build")
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((5000, 5000), {"rowsperstrip": 5000}),
        ((256, 512, 200), {"tile": (256, 256), "planarconfig": "contig"}),
    ],
)
def test_large_blocks_stay_within_the_memory_limit(calc, shape, options):
    cells = np.broadcast_to(np.arange(shape[-1], dtype="float32"), shape)
    options |= {"compression": "zlib", "compressionargs": {"level": 1}, "photometric": "minisblack"}
    tifffile.imwrite("a.tif", cells, **options)
    limit = ["--memory", "64M", "--threads", "2", "--device", "cpu", "--report", "report.json"]
    result = calc.run("global_max(max(a))", "a=a.tif", *limit)
    assert float(result.stdout) == shape[-1] - 1
    assert json.loads(Path("report.json").read_text())["peak_memory"] < 1.25 * 2**26 + 60e6
