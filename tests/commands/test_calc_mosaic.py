"""mosaic(), and reductions over stacks of tiles."""

import re

import numpy as np
import pytest
from rasterio.enums import ColorInterp

from rasters import (
    GRID,
    Affine,
    add_nodata,
    assert_expressions_equal,
    assert_rasters_equal,
    compute_raster,
    read_properties,
    read_raster,
    run_gdal,
    run_gdalwarp_onto,
    write_raster,
)


def write_tiles(prefix, tiles, corners, nodata=None, **options):
    """Writes each of `tiles` at its (row, column). Returns them as layers of the union's grid."""
    shape = np.max(
        [np.add(corner, tile.shape[-2:]) for tile, corner in zip(tiles, corners, strict=True)],
        axis=0,
    )
    layers = np.ma.masked_all((len(tiles), *tiles[0].shape[:-2], *shape), np.result_type(*tiles))
    for index, (tile, (row, column)) in enumerate(zip(tiles, corners, strict=True)):
        transform = GRID * Affine.translation(column, row)
        write_raster(f"{prefix}{index:03}.tif", tile, nodata, transform=transform, **options)
        layers[index, ..., row : row + tile.shape[-2], column : column + tile.shape[-1]] = tile
    return layers


def select_first_valid(layers):
    return np.take_along_axis(layers, np.ma.getmaskarray(layers).argmin(0)[None], 0)[0]


def count_input_layers(calc, *arguments):
    """Returns the number of layers of the input s that a job computes with."""
    explanation = calc.run(*arguments, "--explain", "-o", "explained.tif").stdout
    return int(re.search(r"s: (\d+) layer", explanation)[1])


@pytest.fixture
def corners(rng):
    """The corners of 30 tiles of 70 x 80 cells, which overlap or leave gaps, in random order."""
    lattice = np.indices((5, 6)).reshape(2, -1).T * (64, 76) + rng.integers(0, 12, (30, 2))
    return rng.permutation(lattice - lattice.min(axis=0))


@pytest.mark.parametrize(("dtype", "nodata"), [("int16", -1), ("uint8", None), ("float32", None)])
def test_reductions_over_tiles(calc, rng, corners, dtype, nodata):
    tiles = [add_nodata(rng, rng.integers(0, 9, (70, 80)).astype(dtype)) for _ in corners]
    s = write_tiles("s", tiles, corners, nodata)
    q = write_tiles("q", [rng.integers(0, 2, (70, 80), "uint8") for _ in corners], corners)
    clear = np.ma.masked_where(q.filled(1) == 1, s)
    table = {
        "mosaic(s)": select_first_valid(s),
        "mosaic(where(q == 0, s, nodata))": select_first_valid(clear),
        "max(s)": s.max(0),
        "count(s)": s.count(0),
        "count(maximum(s, 3) ** 0)": s.count(0),
        "sum(2 * s + q) - min(q)": (2 * s.astype(int) + q).sum(0) - q.min(0),
        "median(mask(s, q))": np.ma.median(clear, 0),
    }
    arguments = ["s=s*.tif", "q=q*.tif", "--extent", "union"]
    assert_expressions_equal(calc, table, *arguments)
    assert count_input_layers(calc, "+".join(table), *arguments) == 4


@pytest.mark.parametrize(
    ("expression", "compute_expected"),
    [
        ("argmax(s)", lambda s: np.ma.array(s.argmax(0), mask=s.count(0) == 0)),
        ("max_n(s, 5)", lambda s: np.ma.masked_all(s.shape[1:])),
        ("sum(undefined(s))", lambda s: len(s) - s.count(0)),
        ("mean(coalesce(s, 0))", lambda s: s.filled(0).mean(0)),
        ("v = s + 1; max(v) + v[3]", lambda s: s.max(0) + s[3] + 2),
        ("max(shift(s, 0, 0)[::2])", lambda s: s[::2].max(0)),
    ],
)
def test_other_uses_of_tiles_keep_each_layer(calc, rng, corners, expression, compute_expected):
    s = write_tiles("s", [rng.integers(0, 99, (70, 80), "int16") for _ in corners], corners)
    actual = compute_raster(calc, expression, "s=s*.tif", "--extent", "union")
    assert_rasters_equal(actual, compute_expected(s), rtol=1e-6)


def test_a_mosaic_of_colour_tiles_agrees_with_gdal(calc, rng):
    corners = np.indices((3, 4)).reshape(2, -1).T * (100, 90)
    colours = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]
    tiles = [rng.integers(0, 256, (3, 100, 90), "uint8") for _ in corners]
    write_tiles("s", tiles, corners, colorinterp=colours)
    run_gdal("gdalbuildvrt", "expected.vrt", *(f"s{index:03}.tif" for index in range(12)))
    assert_rasters_equal(compute_raster(calc, "mosaic(s)", "s=s*.tif"), read_raster("expected.vrt"))
    names = ("transform", "dtypes", "colorinterp", "nodata")
    assert read_properties("out.tif", *names) == read_properties("expected.vrt", *names)
    assert count_input_layers(calc, "max(band(s, 2))", "s=s*.tif", "--extent", "union") == 3


def test_tiles_of_different_types_and_scales(calc, rng):
    corners = [(0, 8 * index) for index in range(12)]
    tiles = [rng.integers(1, 99, (5, 10)).astype(["uint8", "int16"][i % 2]) for i in range(12)]
    s = write_tiles("s", tiles, corners).astype(float)
    write_raster("s000.tif", tiles[0], scales=[0.5])
    s[0] *= 0.5
    assert_rasters_equal(compute_raster(calc, "mosaic(s)", "s=s*.tif"), select_first_valid(s))


def test_another_input_may_have_the_grid_of_the_mosaic(calc, rng):
    tiles = [rng.integers(0, 99, (20, 30), "uint8") for _ in range(2)]
    a, b = write_tiles("s", tiles, [(0, 0), (10, 20)])
    dem = write_raster("dem.tif", rng.integers(0, 99, (30, 50), "int16"))
    actual = compute_raster(calc, "mosaic(b, a) - dem", "a=s000.tif", "b=s001.tif", "dem=dem.tif")
    assert_rasters_equal(actual, select_first_valid(np.ma.stack([b, a])) - dem)


def test_tiles_in_two_zones_are_warped(calc, rng):
    for index, (crs, west) in enumerate([(32633, 769_000), (32634, 230_000)] * 3):
        transform = Affine(10, 0, west, 0, -10, 4_000_000 - 900 * (index // 2))
        cells = rng.integers(1, 999, (90, 120), "uint16")
        write_raster(f"s{index}.tif", cells, 0, crs=crs, transform=transform)
    actual = compute_raster(calc, "mosaic(s)", "s=s?.tif", "--target-crs", "EPSG:4326")
    layers = np.ma.stack([run_gdalwarp_onto("out.tif", f"s{i}.tif", "near") for i in range(6)])
    assert_rasters_equal(actual, select_first_valid(layers))
    assert np.ptp(layers.count(axis=(1, 2))) < 50


def test_tiles_across_the_antimeridian(calc):
    for index, west in enumerate([160, 170, -180, -170]):
        transform = Affine(1, 0, west, 0, -1, 10)
        write_raster(
            f"s{index}.tif", np.full((2, 10), index, "uint8"), crs=4326, transform=transform
        )
    assert compute_raster(calc, "mosaic(s)", "s=s?.tif").tolist() == [[*np.arange(40) // 10]] * 2
    actual = compute_raster(calc, "mosaic(s)", "s=s?.tif", "--bounds", -175, 8, 185, 10)
    assert actual[0].tolist() == [2] * 5 + [3] * 10 + [None] * 320 + [0] * 10 + [1] * 10 + [2] * 5
