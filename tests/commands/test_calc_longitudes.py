"""Tests that a field gives the same results whichever longitude its grid starts at."""

import numpy as np
import pytest
import shapely
from rasterio.control import GroundControlPoint
from scipy import ndimage

from earth import (
    Grid,
    compute_zonal_columns,
    generate_star,
    make_degree_grid,
    transform_points,
    write_layer,
)
from rasters import Affine, assert_rasters_equal, compute_raster, read_properties, write_raster

STEP = 5
WESTS = (-180, 0, -330)


@pytest.fixture
def field(calc, rng):
    """Writes one global field as a0.tif, a1.tif and a2.tif, which start at each of WESTS."""
    cells = rng.random((36, 72))
    for index, west in enumerate(WESTS):
        rolled = np.roll(cells, (WESTS[0] - west) // STEP, axis=1)
        make_degree_grid(west, 90, STEP, cells.shape).write(f"a{index}.tif", rolled)
    return cells


def sample_field(field, longitudes, latitudes, order):
    """Interpolates `field` periodically, by nearest neighbour (order 0) or bilinearly (1)."""
    rows, columns = (90 - latitudes) / STEP - 0.5, (longitudes + 180) / STEP - 0.5
    return ndimage.map_coordinates(field, [np.clip(rows, 0, 35), columns], None, order, "grid-wrap")


@pytest.mark.parametrize("coverage", ["centre", "exact"])
def test_zonal_statistics(calc, rng, field, coverage):
    zones = [
        generate_star(rng, (x, rng.uniform(-40, 40)), 40) for x in (-180, -90, 0, 30, 180, 350)
    ]
    zones += [shapely.box(-17.5, 32.5, 17.5, 47.5), shapely.box(-180, -90, 180, 90)]
    zones += [shapely.Point(x, 42) for x in (-75, 180, -180, 360)]
    write_layer("z.csv", "EPSG:4326", zones)
    options = "--zones", "z.csv", "--coverage", coverage
    tables = [
        compute_zonal_columns(calc, "a", f"a=a{i}.tif", *options, statistics="sum,valid_fraction")
        for i in range(3)
    ]
    np.testing.assert_allclose(tables[1:], [tables[0]] * 2, rtol=1e-9)
    np.testing.assert_allclose(tables[0][0][-5:], [field.sum(), *field[9, [21, 0, 0, 36]]])
    np.testing.assert_allclose(tables[0][1], 1)


@pytest.mark.parametrize(("west", "east"), [(-20, 40), (170, 200), (-100, -80)])
def test_an_area_across_the_seam_is_one_area(calc, field, west, east):
    expected = np.roll(field, -(west + 180) // STEP, axis=1)[8:12, : (east - west) // STEP]
    write_layer("z.csv", "EPSG:4326", [shapely.box(west, 30, east, 50)])
    box = "--projwin", west, 50, east if east <= 180 else east - 360, 30
    for index in range(3):
        for area in (["--clip", "z.csv"], box):
            assert_rasters_equal(compute_raster(calc, "a", f"a=a{index}.tif", *area), expected)
            assert (read_properties("out.tif", "transform").c - west) % 360 == 0
    calc.run("a", "a=a1.tif", "--clip", "z.csv", "-o", "clipped.tif")
    assert read_properties("clipped.tif", "transform").c == (260 if west == -100 else west)


def test_a_regional_grid_across_the_antimeridian(calc, field):
    expected = np.roll(field, 2, axis=1)[10:14, :5]
    make_degree_grid(170, 40, STEP, (4, 5)).write("east.tif", expected)
    make_degree_grid(-190, 40, STEP, (4, 5)).write("west.tif", expected)
    assert not compute_raster(calc, "a - b", "a=east.tif", "b=west.tif").any()
    box = "--projwin", -180, 40, -170, 20
    assert_rasters_equal(compute_raster(calc, "a", "a=east.tif", *box), expected[:, 2:4])
    for first, second in (("a0", "east"), ("west", "a1")):
        inputs = f"a={first}.tif", f"b={second}.tif", "--extent"
        common = compute_raster(calc, "(a + b) / 2", *inputs, "intersect")
        assert_rasters_equal(common, expected)
        union = compute_raster(calc, "a - b", *inputs, "union")
        assert (union.shape, union.count(), union.any()) == (field.shape, expected.size, False)


def test_global_grids_that_start_at_different_longitudes_align(calc, field):
    actual = compute_raster(calc, "a + b - c", "a=a0.tif", "b=a1.tif", "c=a2.tif")
    assert_rasters_equal(actual, field)


TARGETS = {
    "global": make_degree_grid(-181, 88, 2, (88, 180)),
    "polar": Grid("EPSG:3413", Affine(1e5, 0, -3e6, 0, -1e5, 3e6), (60, 60)),
    "UTM": Grid("EPSG:32660", Affine(2e4, 0, 3e5, 0, -2e4, 6e6), (40, 50)),
}


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize(("method", "order"), [("nearest", 0), ("bilinear", 1)])
def test_warps_interpolate_across_the_seam(calc, field, name, method, order):
    target = TARGETS[name]
    target = target._replace(transform=target.transform * Affine.translation(0.01, 0.02))
    target.write("t.tif", np.zeros(target.shape, "uint8"))
    inputs = [f"a{index}=a{index}.tif" for index in range(3)]
    options = "t=t.tif", "--like", "t", "--resample", method
    actual = compute_raster(calc, "stack(a0, a1, a2)", *inputs, *options)
    centres = transform_points(target.crs, "EPSG:4326", *target.compute_centres())
    assert_rasters_equal(actual, np.stack([sample_field(field, *centres, order)] * 3), atol=1e-4)


@pytest.mark.parametrize(("method", "reduce"), [("average", np.mean), ("sum", np.sum)])
def test_aggregation_across_the_seam(calc, field, method, reduce):
    make_degree_grid(-190, 90, 20, (9, 18)).write("t.tif", np.zeros((9, 18), "uint8"))
    inputs = [f"a{index}=a{index}.tif" for index in range(3)]
    options = "t=t.tif", "--like", "t", "--resample", method
    actual = compute_raster(calc, "stack(a0, a1, a2)", *inputs, *options)
    expected = reduce(np.roll(field, 2, axis=1).reshape(9, 4, 18, 4), axis=(1, 3))
    assert_rasters_equal(actual, np.stack([expected] * 3), rtol=1e-6)


def test_sums_equal_those_of_the_overlapping_areas(calc, rng, field):
    def compute_overlaps(target_edges, source_edges):
        low = np.maximum(target_edges[:-1, None], source_edges[:-1])
        return np.clip(np.minimum(target_edges[1:, None], source_edges[1:]) - low, 0, None) / STEP

    for step in (2.5, 5, 10, 15, 20, 13.7):
        west, columns = rng.integers(-72, 72) * 2.5, rng.integers(3, 360 // step)
        make_degree_grid(west, 40, step, (4, columns)).write(
            "t.tif", np.ones((4, columns), "uint8")
        )
        actual = compute_raster(
            calc, "a", "a=a1.tif", "t=t.tif", "--like", "t", "--resample", "sum"
        )
        down = compute_overlaps(50 + step * np.arange(5), STEP * np.arange(37))
        across = compute_overlaps(180 + west + step * np.arange(columns + 1), STEP * np.arange(145))
        assert_rasters_equal(actual, down @ np.tile(field, 2) @ across.T, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_sums_preserve_the_total_in_another_crs(calc, rng, dtype):
    cells = (rng.random((40, 60)) * (1 + 2j if dtype == "complex128" else 1)).astype(dtype)
    cells[5:9, 7] = np.nan
    make_degree_grid(177, 52, 0.1, cells.shape).write("a.tif", cells)
    TARGETS["UTM"].write("t.tif", np.ones(TARGETS["UTM"].shape, "uint8"))
    actual = compute_raster(calc, "a", "a=a.tif", "t=t.tif", "--like", "t", "--resample", "sum")
    assert np.nansum(actual.data) == pytest.approx(np.nansum(cells), rel=1e-6)


@pytest.mark.parametrize("method", ["nearest", "bilinear", "average"])
def test_a_regional_source_reaches_both_ends_of_a_global_grid(calc, method):
    make_degree_grid(-180, 90, 5, (36, 72)).write("t.tif", np.zeros((36, 72), "uint8"))
    make_degree_grid(171, 19, 1, (8, 18)).write("a.tif", np.ones((8, 18), "float32"))
    points = [
        GroundControlPoint(row, column, (171 + column + 180) % 360 - 180, 19 - row)
        for row in (0, 4, 8)
        for column in (0, 7, 14, 18)
    ]
    write_raster("b.tif", np.ones((8, 18), "float32"), crs="EPSG:4326", gcps=points, transform=None)
    options = "t=t.tif", "--like", "t", "--resample", method
    actual = compute_raster(calc, "stack(a, b)", "a=a.tif", "b=b.tif", *options)
    expected = np.full((2, 36, 72), np.nan)
    expected[:, 14:16, [0, 1, 70, 71]] = 1
    assert_rasters_equal(actual, expected, atol=1e-6)


@pytest.mark.parametrize("connectivity", [4, 8])
def test_patches_continue_across_the_seam(calc, rng, connectivity):
    cells = (rng.random((600, 1200)) < 0.35).astype("uint8")
    cells[:, 600] = 0
    make_degree_grid(0, 90, 0.3, cells.shape).write("a.tif", cells)
    structure = ndimage.generate_binary_structure(2, connectivity // 4)
    labels = np.roll(ndimage.label(np.roll(cells, 600, axis=1), structure)[0], 600, axis=1)
    actual = compute_raster(calc, f"a * patch_size(a, {connectivity})", "a=a.tif")
    np.testing.assert_array_equal(actual, cells * np.bincount(labels.ravel())[labels])
