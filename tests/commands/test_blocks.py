"""Tests split, merge, and block directories as inputs and outputs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from conftest import DATA
from ranks import make_mpi_environment, read_report, run_mpirun
from rasters import (
    GRID,
    Affine,
    add_nodata,
    assert_rasters_equal,
    compute_raster,
    no_georeferencing,
    rasterio,
    read_properties,
    read_raster,
    run_gdal,
    write_raster,
)

pytestmark = no_georeferencing

SHAPES = ["rect", "rows", "columns"]
VARIABLES = {"bcsd_monthly_1999.nc": "tas", "era5_packed_timeseries.nc": "u"}


def list_blocks(directory="blocks"):
    return sorted(Path(directory).glob("block_*.tif"))


def describe_raster(path):
    """Returns gdalinfo's description of a raster, without its storage layout."""
    info = json.loads(run_gdal("gdalinfo", "-json", "-checksum", "-proj4", path))
    crs = info.get("coordinateSystem", {}).get("proj4")
    items = info.get("metadata", {}).get("", {})
    for band in info["bands"]:
        for key in ("block", "overviews"):
            band.pop(key, None)
            band.get("mask", {}).pop(key, None)
        band["metadata"] = band.get("metadata", {}).get("", {})
        if band["colorInterpretation"] in ("Gray", "Undefined"):
            del band["colorInterpretation"]
    items.pop("AREA_OR_POINT", None) if items.get("AREA_OR_POINT") == "Area" else None
    georeferencing = [info.get("geoTransform"), info.get("gcps", {}).get("gcpList")]
    return {
        "size": info["size"],
        "places": georeferencing,
        "crs": crs,
        "items": items,
        "bands": info["bands"],
    }


def read_raw_bytes(path):
    """Returns the bytes of a raster's decoded cells and of its validity masks."""
    with rasterio.open(path) as file:
        return file.read().tobytes(), file.read_masks().tobytes()


@pytest.fixture
def dem(calc, rng):
    """Writes dem.tif, splits it into the directory blocks, and returns its cells."""
    cells = write_raster(
        "dem.tif", add_nodata(rng, rng.normal(500, 40, (130, 170)).astype("float32"), 0.02), -9999
    )
    calc.run("split", "dem.tif", "-o", "blocks", "--size", "50", "--halo", "4")
    return cells


@pytest.mark.parametrize(
    "name",
    sorted(path.name for path in DATA.glob("raster/*") if path.suffix in (".tif", ".nc", ".asc"))
    or [""],
)
def test_split_and_merge_restore_every_real_raster(calc, real_rasters, name):
    path, variable = real_rasters / name, VARIABLES.get(name)
    original = describe_raster(f'NETCDF:"{path}":{variable}' if variable else path)
    for shape in SHAPES:
        size = max(original["size"]) // 5 + 1
        partition_options = ["--shape", shape, "--size", size, "--halo", "3"]
        calc.run(
            "split", f"{path}:{variable}" if variable else path, "-o", shape, *partition_options
        )
        calc.run("merge", shape, "-o", f"{shape}.tif")
        merged = describe_raster(f"{shape}.tif")
        if variable:  # Longitude and latitude axes mean WGS 84.
            merged["crs"] = None
            # GDAL's NetCDF driver replaces NaN with the NoData value, and a copy keeps it.
            for band in (*merged["bands"], *original["bands"]):
                band.pop("checksum", None)
            actual = np.ma.masked_invalid(read_raster(f"{shape}.tif"))
            assert_rasters_equal(actual, read_raster(f"netcdf:{path}:{variable}"))
        else:
            assert read_raw_bytes(f"{shape}.tif") == read_raw_bytes(path)
        assert merged == original


@pytest.mark.parametrize("shape", SHAPES)
def test_each_block_is_a_georeferenced_geotiff(calc, dem, shape):
    calc.run("split", "dem.tif", "-o", shape, "--shape", shape, "--size", "60", "--halo", "7")
    rows, columns = (130 if shape == "columns" else 60), (170 if shape == "rows" else 60)
    corners = [(row, column) for row in range(0, 130, rows) for column in range(0, 170, columns)]
    manifest = json.loads(Path(shape, "manifest.json").read_text())
    assert manifest["version"] == 1
    for (row, column), path, listed in zip(
        corners, list_blocks(shape), manifest["blocks"], strict=True
    ):
        top, left = max(0, row - 7), max(0, column - 7)
        assert_rasters_equal(
            read_raster(path), dem[top : row + rows + 7, left : column + columns + 7]
        )
        assert read_properties(path, "transform", "crs") == [
            GRID * Affine.translation(left, top),
            read_properties("dem.tif", "crs"),
        ]
        with rasterio.open(path) as file:
            tags, (height, width) = file.tags(), file.shape
        core = [column, row, min(columns, 170 - column), min(rows, 130 - row)]
        halo = [
            column - left,
            row - top,
            left + width - column - core[2],
            top + height - row - core[3],
        ]
        assert [json.loads(f"[{tags[key]}]") for key in ("TESSAR_CORE", "TESSAR_HALO")] == [
            core,
            halo,
        ]
        assert (tags["TESSAR_CELLS_CHECKSUM"], core) == (listed["cells"], listed["core"])


@pytest.mark.parametrize("seed", range(12))
def test_split_is_lossless_for_any_partition_and_type(calc, seed):
    rng = np.random.default_rng(seed)
    dtype = np.dtype(
        ["uint8", "int16", "uint32", "int64", "float32", "float64", "complex64"][seed % 7]
    )
    shape = (rng.integers(1, 4), rng.integers(1, 700), rng.integers(1, 700))
    cells = (
        rng.integers(0, 256, np.prod(shape) * dtype.itemsize, "uint8").view(dtype).reshape(shape)
    )
    if dtype.kind == "f":  # GDAL can mistake blocks of these values for empty blocks.
        cells[:, : shape[1] // 2] = -0.0 if seed % 2 else -np.nan
    mask = np.broadcast_to(rng.random(shape[1:]) < (0.3 if seed % 3 == 0 else 0), shape)
    georeferencing = (
        {"crs": None, "transform": None}
        if seed % 4 == 1
        else {"transform": GRID * Affine.rotation(seed)}
    )
    write_raster("in.tif", np.ma.array(cells, mask=mask), compress="lzw", **georeferencing)
    partition_options = [
        "--shape",
        SHAPES[seed % 3],
        "--size",
        rng.integers(60, 400),
        "--halo",
        rng.integers(0, 90),
    ]
    options = [[], ["--co", "COMPRESS=DEFLATE"], ["--co", "TILED=YES"], ["--memory", "12M"]][
        seed % 4
    ]
    calc.run("split", "in.tif", "-o", "blocks", *partition_options, *options)
    calc.run("merge", "blocks", "-o", "out.tif")
    assert read_raw_bytes("out.tif") == read_raw_bytes("in.tif")
    assert describe_raster("out.tif") == describe_raster("in.tif")


def test_merge_restores_metadata_of_any_domain_and_encoding(calc, dem):
    with rasterio.open("dem.tif", "r+") as file:
        file.update_tags(SENSOR="<a & b>", AREA_OR_POINT="Point")
        file.update_tags(ns="MISSION", ORBIT="17")
        file.update_tags(1, STATISTICS_MEAN="500", WAVELENGTH="5.6")
    run_gdal("gdal_translate", "dem.tif", "old.tif", "-mo", "UNIT=\udcb0C", "-q")
    calc.run("split", "old.tif", "-o", "old", "--size", "99")
    calc.run("merge", "old", "-o", "new.tif")
    assert b"\xb0C" in Path("new.tif").read_bytes()
    calc.run("split", "dem.tif", "-o", "blocks", "--size", "99", "--overwrite")
    calc.run("merge", "blocks", "-o", "out.tif")
    assert describe_raster("out.tif") == describe_raster("dem.tif")
    with rasterio.open("out.tif") as merged_file, rasterio.open(list_blocks()[0]) as block:
        assert merged_file.tags(ns="MISSION") == {"ORBIT": "17"}
        assert block.tags(1) == {"WAVELENGTH": "5.6"}


def test_format_version_1_opens(calc):
    calc.run("merge", Path(__file__).parent / "blocks_version_1", "-o", "out.tif")
    assert_rasters_equal(read_raster("out.tif"), np.ma.masked_equal(np.arange(20).reshape(4, 5), 7))


def change_cell(path, row, column):
    """Adds 1 to one cell of the raster file's first band."""
    with rasterio.open(path, "r+") as file:
        cells = file.read(1)
        cells[row, column] += 1
        file.write(cells, 1)


def set_properties(path, **properties):
    with rasterio.open(path, "r+") as file:
        for key, value in properties.items():
            setattr(file, key, value)


def swap_blocks(path):
    """Swaps the block file `path` with block_0001_0002.tif in the same directory."""
    other = path.with_name("block_0001_0002.tif")
    path.rename("spare")
    other.rename(path)
    Path("spare").rename(other)


DAMAGE = {
    "a cell": (lambda path: change_cell(path, 20, 20), "cells have changed"),
    "a cell of the halo": (lambda path: change_cell(path, 0, 0), "cells have changed"),
    "its geotransform": (
        lambda path: set_properties(path, transform=GRID),
        "metadata have changed",
    ),
    "its CRS": (lambda path: set_properties(path, crs="EPSG:32634"), "metadata have changed"),
    "its NoData": (lambda path: set_properties(path, nodata=0), "metadata have changed"),
    "missing": (Path.unlink, "is missing"),
    "truncated": (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
    "swapped": (swap_blocks, "swapped: it is the block block_0001_0002.tif"),
    "foreign": (lambda path: shutil.copy(Path("other", path.name), path), "foreign"),
    "not a block": (lambda path: shutil.copy("dem.tif", path), "foreign"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_block_is_named_and_nothing_is_written(calc, dem, damage):
    calc.run("dem + 1", "dem=dem.tif", "-o", "other/", "--size", "50", "--halo", "4")
    DAMAGE[damage][0](Path("blocks/block_0001_0001.tif"))
    for arguments in (["merge", "blocks"], ["a + 1", "a=blocks"]):
        message = calc.assert_exit_code(1, *arguments, "-o", "out.tif", "--threads", "1")
        assert "block_0001_0001.tif" in message
        assert DAMAGE[damage][1] in message


def test_unlisted_block_and_damaged_manifest_are_reported(calc, dem):
    run_gdal("gdalinfo", "-stats", list_blocks()[0])  # A viewer's statistics file is harmless.
    calc.run("merge", "blocks", "-o", "blocks/merged.tif")
    shutil.copy(list_blocks()[0], "blocks/copy.tif")
    assert "copy.tif: a foreign block" in calc.assert_exit_code(
        1, "merge", "blocks", "-o", "out.tif"
    )
    manifest = Path("blocks/manifest.json")
    text = manifest.read_text()
    for changed, cause in (
        (text.replace("500000.0", "500010.0"), "has changed"),
        (text[:300], "truncated"),
        (text.replace('"version": 1', '"version": 2'), "upgrade"),
        ("[" * 100_000, "nested"),
        (json.dumps({"files": '"' + "[" * 99}), "not a manifest"),
        ('{"files": []}', "not a manifest"),
    ):
        manifest.write_text(changed)
        assert cause in calc.assert_exit_code(1, "merge", "blocks", "-o", "out.tif")
    Path("blocks/copy.tif").unlink()
    manifest.write_text("\ufeff" + json.dumps(json.loads(text), indent=4).replace("\n", "\r\n"))
    calc.run("merge", "blocks", "-o", "out.tif")
    assert "no manifest.json" in calc.assert_exit_code(1, "merge", "dem.tif", "-o", "new.tif")


def test_overwrite_replaces_only_a_directory_of_blocks(calc, dem):
    split = ["split", "dem.tif", "--size", "100", "-o"]
    assert "--overwrite" in calc.assert_exit_code(1, *split, "blocks")
    calc.run(*split, "blocks", "--overwrite")
    assert len(list_blocks()) == 4
    Path("blocks/notes.txt").write_text("mine")
    assert "notes.txt" in calc.assert_exit_code(2, *split, "blocks", "--overwrite")
    assert "not a block" in calc.assert_exit_code(2, *split, ".", "--overwrite")
    assert "input" in calc.assert_exit_code(2, "a", "a=blocks", "-o", "blocks/", "--overwrite")
    Path("empty").mkdir()
    calc.run(*split, "empty")
    assert "JPEG" in calc.assert_exit_code(2, *split, "lossy", "--co", "COMPRESS=JPEG")
    assert "--output DIR/" in calc.assert_exit_code(
        2, "a", "a=dem.tif", "-o", "x.tif", "--size", "9"
    )
    write_raster("large.tif", np.zeros((1100, 1100), "uint8"))
    assert "limit" in calc.assert_exit_code(2, "split", "large.tif", "-o", "many", "--size", "1")


def test_block_directory_as_expression_input_and_output(calc, dem):
    expression = "focal_mean(a, circle(6)) - global_mean(a)"
    expected = compute_raster(calc, expression, "a=dem.tif")
    assert_rasters_equal(compute_raster(calc, expression, "a=blocks"), expected)
    assert_rasters_equal(
        compute_raster(calc, "a", "a=blocks/manifest.json", "--window", 40, 45, 20, 9),
        dem[45:54, 40:60],
    )
    result = calc.run(
        f"m = {expression}; h = a > 520", "a=blocks", "-o", "m=mean/", "-o", "h=high.tif", "--stats"
    )
    assert "mean/: valid" in result.stdout
    assert [path.name for path in list_blocks("mean")] == [path.name for path in list_blocks()]
    assert_rasters_equal(compute_raster(calc, "a", "a=mean"), expected)
    assert_rasters_equal(read_raster("high.tif"), dem > 520)
    calc.run("multilook(a, 2, 3)", "a=blocks", "-o", "looks", "--format", "blocks", "--size", "20")
    assert_rasters_equal(
        compute_raster(calc, "a", "a=looks"),
        compute_raster(calc, "multilook(a, 2, 3)", "a=dem.tif"),
    )


def test_shards_run_on_the_ranks_that_have_their_blocks(calc, rng):
    write_raster("a.tif", rng.integers(0, 99, (1024, 1024), "uint8"))
    calc.run("split", "a.tif", "-o", "blocks", "--size", "256", "--halo", "3")
    expected = compute_raster(calc, "focal_max(a, square(3))", "a=a.tif")
    for number, path in enumerate(list_blocks()):
        disk = Path(f"disk{1 + (number % 4 == 0)}", "blocks")
        disk.mkdir(parents=True, exist_ok=True)
        shutil.copy("blocks/manifest.json", disk)
        path.rename(disk / path.name)
    arguments = [
        calc.program,
        "focal_max(a, square(3))",
        "a=blocks",
        "-o",
        "max/",
        "--report",
        "report.json",
    ]
    ranks = [
        ["-n", 1, "-wdir", Path(directory).resolve(), *arguments]
        for directory in (".", "disk1", "disk2")
    ]

    result = run_mpirun(*ranks[:2], env=make_mpi_environment(4))
    assert result.returncode == 1
    assert "block_0000_0000.tif: the block is missing" in result.stderr
    result = run_mpirun(*ranks, env=make_mpi_environment(4))
    assert result.returncode == 0, result.stderr
    assert [worker["share"] for worker in read_report()["workers"]] == [0, 0.75, 0.25]
    assert_rasters_equal(compute_raster(calc, "a", "a=max"), expected)


def process_blocks(program, *arguments, name="{}.tif", before=()):
    """Runs the GDAL `program` on each block, and writes the results to the directory done.

    `name` formats each output's name. `before` precedes the paths, and `arguments` follow them.
    """
    Path("done").mkdir()
    for path in list_blocks():
        run_gdal(program, *before, path, Path("done", name.format(path.stem)), "-q", *arguments)


def merge_processed(calc):
    """Merges the processed blocks in the directory done. Returns the cells and standard error."""
    messages = calc.run("merge", "blocks", "--from", "done", "-o", "out.tif").stderr
    return read_raster("out.tif"), messages


def test_merge_trims_the_halos_of_processed_blocks(calc, dem):
    process_blocks("gdaldem", name="slope_{}_v2.tif", before=["slope"])
    run_gdal("gdaldem", "slope", "dem.tif", "slope.tif", "-q")
    cells, messages = merge_processed(calc)
    assert_rasters_equal(cells, read_raster("slope.tif"))
    assert (read_properties("out.tif", "transform"), messages) == (GRID, "")


def test_processed_blocks_may_lack_georeferencing_or_halos(calc, dem):
    Path("done").mkdir()
    for path in list_blocks():
        write_raster(
            Path("done", path.name),
            np.ma.stack([read_raster(path) > 500] * 2).astype("uint8"),
            9,
            crs=None,
            transform=None,
        )
    assert_rasters_equal(merge_processed(calc)[0], np.ma.stack([dem > 500] * 2))
    assert read_properties("out.tif", "transform", "crs") == read_properties(
        "dem.tif", "transform", "crs"
    )
    for path in list_blocks():
        write_raster(
            Path("done", path.name),
            read_raster(path).filled(0)[2:-2, 2:-2],
            transform=read_properties(path, "transform") * Affine.translation(2, 2),
        )
    Path("out.tif").unlink()
    expected = np.ma.masked_all_like(dem)
    expected[2:-2, 2:-2] = dem.filled(0)[2:-2, 2:-2]
    assert_rasters_equal(merge_processed(calc)[0], expected)


@pytest.mark.parametrize(
    "warp",
    [
        ["-tr", 20, 20, "-r", "average"],
        ["-tr", 5, 5],
        ["-t_srs", "EPSG:32634", "-tr", 10, 10, "-tap", "-et", 0],
    ],
)
def test_processed_blocks_on_another_grid_are_aligned_by_georeferencing(calc, dem, warp):
    process_blocks("gdalwarp", *warp)
    cells, messages = merge_processed(calc)
    assert "grid has changed" in messages
    assert "warning" not in messages
    run_gdal("gdalwarp", "dem.tif", "own.tif", "-q", *warp)
    assert cells.count() == read_raster("own.tif").count()
    run_gdal(
        "gdalwarp",
        "dem.tif",
        "whole.tif",
        "-q",
        *warp,
        "-te",
        *read_properties("out.tif", "bounds"),
    )
    assert read_properties("out.tif", "transform", "crs") == read_properties(
        "whole.tif", "transform", "crs"
    )
    assert_rasters_equal(cells, read_raster("whole.tif"), 1e-6)


def test_mismatched_processed_blocks_are_reported(calc, dem):
    process_blocks("gdal_translate")
    merge = ["merge", "blocks", "--from", "done", "-o", "out.tif"]
    block = Path("done/block_0001_0001.tif")
    swap_blocks(block)
    assert "block_0001_0001.tif: it does not lie" in calc.assert_exit_code(1, *merge)
    swap_blocks(block)
    write_raster(
        block,
        read_raster(block).astype("float64"),
        -9999,
        transform=read_properties(block, "transform"),
    )
    assert "block_0001_0001.tif has 1 band of Float64" in calc.assert_exit_code(1, *merge)
    block.unlink()
    assert "block_0001_0001.tif is missing" in calc.assert_exit_code(1, *merge)


def test_processed_blocks_keep_a_mask_for_each_band(calc):
    write_raster("a.tif", np.ones((20, 30), "int16"))
    script = "stack(where(col() < 9, a, nodata), where(col() < 9, nodata, a))"
    calc.run(script, "a=a.tif", "--nodata=none", "--type=Int16", "-o", "two.tif")
    calc.run("split", "two.tif", "-o", "blocks", "--size", "16")
    calc.run("merge", "blocks", "--from", "blocks", "-o", "back.tif")
    assert calc.run("global_count(a)", "a=back.tif").stdout.split() == ["180", "420"]
