"""Tests that a geometry selects the same cells in any CRS, across seams and around poles."""

import numpy as np
import pyproj
import pytest
import shapely

from earth import (
    Grid,
    compute_zonal_columns,
    find_covered_cells,
    generate_star,
    make_degree_grid,
    transform_points,
    write_layer,
)
from rasters import UTM, Affine, compute_raster, no_georeferencing, write_raster

GEOSTATIONARY = "+proj=geos +h=35785831 +lon_0=140 +datum=WGS84"
GRIDS = {
    "-180 to 180": make_degree_grid(-180, 90, 3, (60, 120)),
    "0 to 360, with rows on the poles": make_degree_grid(-1.5, 91.5, 3, (61, 120)),
    "across the antimeridian": make_degree_grid(160, 75, 0.5, (50, 80)),
    "UTM at the antimeridian": Grid("EPSG:32660", Affine(1e4, 0, 3e5, 0, -1e4, 72e5), (60, 70)),
    "around the pole": Grid("EPSG:3413", Affine(1e5, 0, -405e4, 0, -1e5, 405e4), (81, 81)),
    "global Mercator": Grid("EPSG:3857", Affine(4e5, 0, -2e7, 0, -4e5, 16e6), (80, 100)),
    "Mercator beyond 180": Grid("EPSG:3857", Affine(5e4, 0, 18e6, 0, -5e4, 11e6), (70, 80)),
    "geostationary": Grid(GEOSTATIONARY, Affine(14e4, 0, -56e5, 0, -14e4, 56e5), (80, 80)),
    "sinusoidal": Grid("ESRI:54008", Affine(1e5, 0, 6e6, 0, -1e5, 8e6), (30, 70)),
    "rotated": Grid("EPSG:4326", Affine(0.4, 0.1, 165, 0.1, -0.4, 70), (50, 70)),
}
LAYER_CRSS = ["EPSG:4326", "EPSG:3995", "EPSG:32601", "EPSG:3832"]


def generate_zones(rng, crs):
    """Returns polygons in `crs`: small and large, near the antimeridian and around the pole."""
    is_geographic = pyproj.CRS(crs).is_geographic
    zones = []
    for degrees in (1.5, 4, 9, 20):
        longitude, latitude = rng.uniform((174, 58), (186, 66))
        if is_geographic:
            zones.append(generate_star(rng, (longitude - 360 * rng.integers(2), latitude), degrees))
        else:
            centre = transform_points("EPSG:4326", crs, longitude, latitude)
            zones.append(generate_star(rng, np.array(centre), degrees * 1e5))
    if is_geographic:
        split = shapely.MultiPolygon(
            [shapely.box(170.1, 55.2, 180, 64.3), shapely.box(-180, 55.2, -171.2, 64.3)]
        )
        boxes = [(-180, -90, 180, 90), (-180, 62.2, 180, 90), (-25.1, 30.2, 178.3, 82.1)]
        return [*zones, split, *(shapely.box(*box) for box in boxes)]
    if crs == "EPSG:3995":
        zones += [generate_star(rng, np.array([-2e5, 1e5]), radius) for radius in (2e6, 7e6)]
    return zones


@pytest.mark.parametrize("name", GRIDS)
def test_zones_and_vector_inputs_cover_the_cell_centres_inside_them(calc, rng, name):
    grid = GRIDS[name]
    cells = grid.write("a.tif", rng.integers(1, 1 << 20, grid.shape, "int32")).data
    x, y = grid.compute_centres()
    restored = transform_points(
        "EPSG:4326", grid.crs, *transform_points(grid.crs, "EPSG:4326", x, y)
    )
    is_on_earth = abs(restored[0] - x) < 1e3 if name == "sinusoidal" else True
    for crs in LAYER_CRSS:
        zones = generate_zones(rng, crs)
        write_layer("zones.csv", crs, zones)
        centres = transform_points(grid.crs, crs, x, y)
        masks = np.array([find_covered_cells(zone, crs, *centres) for zone in zones]) & is_on_earth
        counts, sums = compute_zonal_columns(calc, "a", "a=a.tif", "--zones", "zones.csv")
        # A zone without a cell centre falls back to fractional coverage.
        has_centres = masks.any(axis=(1, 2))
        assert has_centres.sum() >= 2, crs
        expected = np.array([masks.sum(axis=(1, 2)), (masks * cells).sum(axis=(1, 2))])
        np.testing.assert_array_equal(
            [counts[has_centres], sums[has_centres]], expected[:, has_centres], crs
        )
        selected = [1, 4, 6] if len(zones) > 6 else [1, len(zones) - 1]
        write_layer("some.csv", crs, [zones[index] for index in selected])
        actual = compute_raster(calc, "z", "z=some.csv", "a=a.tif")
        np.testing.assert_array_equal(actual, masks[selected].any(axis=0), crs)


@pytest.mark.parametrize("west", [-180, 0])
def test_exact_coverage_of_a_disc_around_the_pole(calc, west):
    make_degree_grid(west, 90, 1, (180, 360)).write("a.tif", np.ones((180, 360), "uint8"))
    radii = [transform_points("EPSG:4326", "EPSG:3031", 90, y)[0] for y in (-80, -80.25)]
    write_layer("z.csv", "EPSG:3031", [shapely.Point(0, 0).buffer(r, 256) for r in radii])
    zones = "a", "a=a.tif", "--zones", "z.csv"
    assert list(compute_zonal_columns(calc, *zones)[0]) == [3600, 3600]
    counts, fractions = compute_zonal_columns(
        calc, *zones, "--coverage", "exact", statistics="count,valid_fraction"
    )
    np.testing.assert_allclose(counts, [3600, 3510], rtol=1e-4)
    assert list(fractions) == [1, 1]


def test_continental_boxes_contain_a_utm_scene(calc):
    write_raster("a.tif", np.ones((4, 4), "uint8"))
    boxes = [(-25, 30, 180, 82), (-180, -90, 180, 90), (10, 30, 20, 40), (-170, -60, -30, 70)]
    write_layer("z.csv", "EPSG:4326", [shapely.box(*box) for box in boxes])
    counts, fractions = compute_zonal_columns(
        calc, "a", "a=a.tif", "--zones", "z.csv", statistics="count,valid_fraction"
    )
    assert list(counts) == [16, 16, 16, 0]
    geodesic = pyproj.Geod(ellps="WGS84")
    areas = [geodesic.geometry_area_perimeter(shapely.box(*boxes[2]).segmentize(0.1))[0], 5.1e14]
    np.testing.assert_allclose(fractions[[2, 1]], 1600 / np.array(areas), rtol=0.02)


def test_a_ring_may_jump_across_the_antimeridian(calc):
    grid = GRIDS["-180 to 180"]
    grid.write("a.tif", np.ones(grid.shape, "uint8"))
    hexagon = [(168, 0), (174, -9), (-174, -9), (-168, 0), (-174, 9), (174, 9)]
    cap = [(longitude, 60 + longitude % 20 / 10) for longitude in range(-175, 180, 10)]
    unwrapped = shapely.Polygon([(x % 360, y) for x, y in hexagon])
    write_layer("z.csv", "EPSG:4326", [*map(shapely.Polygon, (hexagon, cap)), unwrapped])
    write_layer("box.csv", "EPSG:4326", [shapely.box(-168, 0, 168, 3)])
    counts, _ = compute_zonal_columns(calc, "a", "a=a.tif", "--zones", "z.csv")
    assert counts[0] == counts[2] == 36
    cap_polygon = shapely.Polygon([*cap, (185, cap[0][1]), (185, 90), (-175, 90)])
    assert counts[1] == find_covered_cells(cap_polygon, grid.crs, *grid.compute_centres()).sum()
    assert compute_zonal_columns(calc, "a", "a=a.tif", "--zones", "box.csv")[0] == [112]


def test_invalid_polygons_are_repaired_and_slivers_get_the_cells_they_cross(calc):
    cells = np.arange(64, dtype="uint8").reshape(8, 8)
    Grid(UTM, Affine(1, 0, 0, 0, -1, 8), (8, 8)).write("a.tif", cells)
    bowtie = shapely.Polygon([(0.2, 0.3), (6.2, 6.3), (6.2, 0.3), (0.2, 6.3)])
    overlapping = shapely.MultiPolygon([shapely.box(0, 0, 2.5, 2.5), shapely.box(1, 1, 2.5, 4)])
    line = shapely.Polygon([(0.5, 7.5), (5.5, 7.5), (2.5, 7.5)])
    sliver = shapely.Polygon([(0.2, 0.2), (0.2, 3.8), (0.2 + 1e-9, 3.8)])
    write_layer("z.csv", UTM, [bowtie, overlapping, line, sliver])
    counts, sums = compute_zonal_columns(
        calc, "a", "a=a.tif", "--zones", "z.csv", "--coverage", "exact"
    )
    np.testing.assert_allclose(counts, [18, 8.5, 6, 4])
    assert list(sums[2:]) == [cells[0, :6].sum(), cells[4:, 0].sum()]


def test_lines_and_points_cross_the_seam(calc):
    shapes = [shapely.LineString([(-14, 4), (14, 4)]), shapely.MultiPoint([(-75, 45), (0, -90)])]
    write_layer("z.csv", "EPSG:4326", shapes)
    write_layer("pacific.csv", "EPSG:3832", [shapely.LineString([(18e5, 5e5), (50e5, 5e5)])])
    for west in (0, -180):
        make_degree_grid(west, 90, 10, (18, 36)).write("a.tif", np.ones((18, 36), "uint8"))
        cells = compute_raster(calc, "z or p", "z=z.csv", "p=pacific.csv", "a=a.tif")
        found = {(row, (column + west // 10) % 36) for row, column in np.argwhere(cells)}
        assert found == {(4, 28), (17, 0), *((8, c) for c in (34, 35, 0, 1, 16, 17, 18, 19))}


def test_a_repeated_meridian_counts_once_in_a_zone(calc):
    make_degree_grid(-185, 90, 10, (18, 37)).write("a.tif", np.ones((18, 37), "uint8"))
    write_layer("z.csv", "EPSG:4326", [shapely.box(-180, 0, 180, 10), shapely.box(172, 0, 188, 10)])
    assert list(compute_zonal_columns(calc, "a", "a=a.tif", "--zones", "z.csv")[0]) == [36, 1]
    assert compute_raster(calc, "z", "z=z.csv", "a=a.tif")[8].all()


@no_georeferencing
def test_a_layer_with_a_crs_is_not_taken_as_columns_and_rows(calc):
    write_raster("a.tif", np.ones((8, 8), "uint8"), crs=None, transform=None)
    write_layer("degrees.csv", "EPSG:4326", [shapely.box(1, 1, 3, 3)])
    write_layer("cells.csv", None, [shapely.box(1, 1, 3, 3)])
    for arguments in (["zonal", "a", "--zones"], ["global_count(a)", "--clip"]):
        message = calc.assert_exit_code(2, *arguments, "degrees.csv", "a=a.tif")
        assert "the raster has no georeferencing" in message
    assert compute_zonal_columns(calc, "a", "a=a.tif", "--zones", "cells.csv")[0] == [4]


def test_rejects_metres_that_are_labelled_as_degrees(calc):
    write_raster("a.tif", np.ones((4, 4), "uint8"))
    write_layer("z.csv", "EPSG:4326", [shapely.box(500_000, 3_999_980, 500_020, 4_000_000)])
    message = calc.assert_exit_code(1, "zonal", "a", "a=a.tif", "--zones", "z.csv")
    assert "not longitudes and latitudes" in message


def test_a_local_grid_without_a_crs_is_not_periodic(calc):
    grid = Grid(None, Affine(10, 0, 0, 0, -10, 150), (15, 100))
    grid.write("a.tif", grid.compute_centres()[0])
    write_layer("z.csv", "EPSG:4326", [shapely.box(500, 20, 600, 60)])
    counts, sums = compute_zonal_columns(calc, "a", "a=a.tif", "--zones", "z.csv")
    assert (counts[0], sums[0]) == (40, 40 * 550)
