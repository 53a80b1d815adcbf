"""Alignment, warping, areas, vectors and georeferencing."""

import json
from pathlib import Path

import numpy as np
import pytest
from rasterio import features

from rasters import (
    GRID,
    UTM,
    Affine,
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
    write_polygons,
    write_raster,
)

translate = Affine.translation
TRIANGLE = [(3.2, 2.1), (30.7, 6.3), (12.4, 21.8)]
BOX = [(10.2, 10.2), (50, 10.2), (50, 15.7), (10.2, 15.7)]


@pytest.fixture
def a(calc, rng):
    """Writes a.tif, a random int16 raster with NoData, and returns its cells."""
    return write_raster("a.tif", add_nodata(rng, rng.integers(0, 99, (30, 40), np.int16)), -1)


@pytest.mark.parametrize(
    ("shape", "options", "expected_message"),
    [
        ((30, 41), {}, "41"),
        ((30, 40), {"transform": GRID * translate(2, 0)}, "--extent"),
        ((30, 40), {"transform": GRID * translate(0.02, 0)}, "--like"),
        ((30, 40), {"transform": GRID * Affine.scale(1.001)}, "--like"),
        ((30, 40), {"transform": GRID * Affine.rotation(1)}, "--like"),
        ((30, 40), {"crs": "EPSG:32634"}, "34N"),
    ],
)
def test_rejects_mismatched_grids(calc, a, shape, options, expected_message):
    write_raster("b.tif", np.ones(shape, np.uint8), **options)
    assert expected_message in calc.assert_exit_code(
        1, "a + b", "a=a.tif", "b=b.tif", "-o", "out.tif"
    )


@no_georeferencing
@pytest.mark.parametrize("missing", [{"crs": None}, {"crs": None, "transform": None}])
def test_input_without_georeferencing_inherits_it(calc, a, missing):
    write_raster("b.tif", a, -1, **missing)
    assert_rasters_equal(compute_raster(calc, "b + a", "b=b.tif", "a=a.tif"), a + a)
    assert read_properties("out.tif", "crs", "transform") == [UTM, GRID]


def test_extents(calc, rng, device):
    a = write_raster("a.tif", rng.integers(0, 256, (300, 400), np.uint8), tiled=True)
    b = write_raster("b.tif", a[::-1], transform=GRID * translate(-30, 50))
    both = np.ma.masked_all((2, 350, 430), int)
    both[0, :300, 30:], both[1, 50:, :400] = a, b
    arguments = ["a=a.tif", "b=b.tif", *device, "--extent"]
    table = {"a + b": both[0] + both[1], "max(a, b)": both.max(axis=0), "a": both[0]}
    assert_expressions_equal(calc, table, *arguments, "union")
    assert read_properties("r0.tif", "transform") == GRID * translate(-30, 0)
    assert_rasters_equal(
        compute_raster(calc, "a - b", *arguments, "intersect"), (both[0] - both[1])[50:300, 30:400]
    )
    assert read_properties("out.tif", "transform") == GRID * translate(0, 50)


@pytest.mark.parametrize("columns", [0.5, 100])
def test_no_intersection_of_a_half_shift_or_distant_grids(calc, a, columns):
    write_raster("b.tif", a, -1, transform=GRID * translate(columns, 0))
    calc.assert_exit_code(
        1, "a + b", "a=a.tif", "b=b.tif", "--extent", "intersect", "-o", "out.tif"
    )


@pytest.mark.parametrize("method", ["nearest", "bilinear", "average", "mode"])
@pytest.mark.parametrize(
    ("crs", "transform", "shape"),
    [
        (UTM, GRID * Affine.scale(2), (150, 300)),
        (UTM, GRID * translate(-7.3, -4.1) * Affine.scale(0.7), (450, 900)),
        ("EPSG:4326", Affine(3e-4, 0, 15.003, 0, -2e-4, 36.146), (120, 190)),
    ],
    ids=["coarse", "fine", "geographic"],
)
def test_like_agrees_with_gdalwarp(calc, rng, method, crs, transform, shape):
    write_raster("a.tif", np.zeros((300, 600), np.uint8), tiled=True)
    cells = add_nodata(rng, rng.integers(0, 5, shape, np.int16) * 10, 0.05)
    write_raster("b.tif", cells, -1, crs=crs, transform=transform)
    onto = [
        "-t_srs",
        UTM,
        "-te",
        *read_properties("a.tif", "bounds"),
        "-ts",
        600,
        300,
        "-ot",
        "Float32",
    ]
    kernel = method.replace("nearest", "near")
    run_gdal("gdalwarp", "-et", 0, "-r", kernel, *onto, "b.tif", "warped.tif")
    got = compute_raster(calc, "b", "a=a.tif", "b=b.tif", "--like", "a", "--resample", method)
    assert_rasters_equal(got, read_raster("warped.tif"), atol=1e-3)
    assert read_properties("out.tif", "crs", "transform") == [UTM, GRID]


@pytest.mark.parametrize("method", ["bilinear", "cubic", "average"])
def test_warped_cells_do_not_depend_on_the_tiles(calc, rng, method):
    cells = np.zeros((300, 600), np.uint8)
    write_raster("tiled.tif", cells, tiled=True), write_raster("striped.tif", cells)
    transform = Affine(7e-5, 0, 15.003, 0, -6e-5, 36.146)
    write_raster("b.tif", rng.random((350, 700), np.float32), crs="EPSG:4326", transform=transform)
    arguments = ["b", "b=b.tif", "--like", "a", "--resample", method]
    full_extent = compute_raster(calc, *arguments, "a=tiled.tif")
    assert_rasters_equal(
        compute_raster(calc, *arguments, "a=striped.tif", "--threads", 1), full_extent
    )
    assert_rasters_equal(
        compute_raster(calc, *arguments, "a=tiled.tif", "--window", 20, 9, 99, 50),
        full_extent[9:59, 20:119],
    )


def test_each_input_has_its_own_resampling(calc, a):
    write_raster("coarse.tif", np.zeros((15, 20), np.uint8), transform=GRID * Affine.scale(2))
    blocks = a.reshape(15, 2, 20, 2).swapaxes(1, 2).reshape(15, 20, 4)
    table = {"p": blocks.mean(axis=2), "q": blocks.max(axis=2)}
    inputs = ["c=coarse.tif", "p=a.tif", "q=a.tif", "--like", "c", "--resample", "average"]
    assert_expressions_equal(calc, table, *inputs, "--input", "q:resample=max", rtol=1e-6)


@pytest.mark.parametrize("kind", ["plain", "mask", "nan", "signed", "int64"])
def test_warping_keeps_validity(calc, a, rng, kind):
    b = rng.integers(0, 3, (10, 10), np.uint8)
    b, nodata = {
        "plain": (b, None),
        "mask": (add_nodata(rng, b), None),
        "nan": (np.where(b == 1, np.nan, b), None),
        "signed": (add_nodata(rng, b.astype(np.int8) - 1), -128),
        "int64": (b.astype(np.int64) + 2**60, None),
    }[kind]
    write_raster("b.tif", b, nodata, transform=GRID * translate(4, 2) * Affine.scale(2))
    expected = np.ma.masked_all(a.shape, b.dtype)
    expected[2:22, 4:24] = b.repeat(2, axis=0).repeat(2, axis=1)
    assert_rasters_equal(compute_raster(calc, "b", "a=a.tif", "b=b.tif", "--like", "a"), expected)


@pytest.mark.parametrize("align", [["--like", "a"], ["--extent", "union"]])
def test_tiles_outside_an_input_are_nodata(calc, rng, align):
    write_raster("a.tif", np.zeros((700, 900), np.uint8), tiled=True)
    s = np.ma.masked_all((2, 700, 900), np.int16)
    for i, (top, left) in enumerate([(5, 9), (400, 500)]):
        cells = rng.integers(0, 99, (40, 50), np.int16)
        write_raster(f"s{i}.tif", cells, transform=GRID * translate(left, top), scales=[i + 1])
        s[i, top : top + 40, left : left + 50] = cells * (i + 1)
    assert_rasters_equal(
        compute_raster(calc, "a + s", "a=a.tif", "s=s?.tif", *align, "--threads", 1), s
    )


def test_smooth_resampling_skips_undeclared_nan(calc):
    write_raster("a.tif", np.zeros((1, 1), np.uint8), transform=GRID * Affine.scale(2))
    write_raster("b.tif", np.array([[1, np.nan], [2, 6]], np.float32))
    got = compute_raster(calc, "b", "a=a.tif", "b=b.tif", "--like", "a", "--resample", "average")
    assert got.tolist() == [[3]]


@pytest.mark.parametrize(
    "area",
    [
        ["--window", 5, 7, 20, 11],
        ["--projwin", 500_050, 3_999_930, 500_250, 3_999_820],
        ["--projwin", 500_058, 3_999_922, 500_242, 3_999_828],
    ],
)
def test_area_options_select_a_window(calc, a, area):
    rows, columns = np.mgrid[7:18, 5:25]
    part = a[7:18, 5:25]
    table = {
        "a - global_sum(a)": part.astype(int) - part.sum(),
        "row()": rows,
        "col()": columns,
        "x()": 500_005 + 10 * columns,
        "y()": 3_999_995 - 10 * rows,
    }
    assert_expressions_equal(calc, table, "a=a.tif", *area)
    assert read_properties("r0.tif", "transform") == GRID * translate(5, 7)


@pytest.mark.parametrize("crs", [None, "EPSG:4326"])
def test_clip(calc, a, crs):
    inside = features.rasterize(write_polygons("p.json", [(TRIANGLE, {})]), a.shape, transform=GRID)
    if crs:
        run_gdal("ogr2ogr", "-t_srs", crs, "p.gpkg", "p.json")
    part = np.ma.masked_where(inside == 0, a)[2:22, 3:31]
    table = {"a": part, "defined(a)": np.ma.array(~part.mask, mask=inside[2:22, 3:31] == 0)}
    table["row()"] = np.ma.array(np.mgrid[2:22, 3:31][0], mask=inside[2:22, 3:31] == 0)
    table["a - global_sum(a)"] = part.astype(int) - part.sum()
    assert_expressions_equal(calc, table, "a=a.tif", "--clip", "p.gpkg" if crs else "p.json")
    assert read_properties("r0.tif", "transform") == GRID * translate(3, 2)


def test_clip_excludes_entire_tiles(calc, rng):
    a = write_raster("a.tif", rng.integers(0, 256, (700, 900), np.uint8), tiled=True)
    corners = [(0, 0), (90, 0), (0, 70)], [(900, 700), (810, 700), (900, 630)]
    polygons = write_polygons("p.json", [(np.add(ring, 0.1), {}) for ring in corners])
    part = np.ma.masked_where(features.rasterize(polygons, a.shape, transform=GRID) == 0, a)
    table = {"a": part, "a * 0 + global_count(a)": part.astype(int) * 0 + part.count()}
    assert_expressions_equal(calc, table, "a=a.tif", "--clip", "p.json", "--threads", 1)


def test_rejects_clip_outside_raster(calc, a):
    write_polygons("p.json", [(TRIANGLE, {})], GRID * translate(500, 0))
    assert "p.json" in calc.assert_exit_code(1, "a", "a=a.tif", "--clip", "p.json", "-o", "out.tif")


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326"])
def test_vectors_agree_with_gdal_rasterize(calc, crs):
    write_raster("a.tif", np.zeros((600, 800), np.uint8), tiled=True)
    fields = [{"code": 0, "depth": 2.5, "kind": "wood"}, {"code": -7, "depth": 0.1, "kind": "lake"}]
    write_polygons("p.json", zip([TRIANGLE, BOX], fields, strict=True), GRID * Affine.scale(20.1))
    run_gdal("ogr2ogr", "-t_srs", crs, "-nln", "plots", "p.gpkg", "p.json")
    write_raster("rasterized.tif", np.ma.masked_all((600, 800), np.int16), 99)
    # gdal_rasterize transforms only the vertices, so it needs short edges to follow the polygons.
    run_gdal("ogr2ogr", "-segmentize", 1e-4 if crs != UTM else 1e4, "dense.gpkg", "p.gpkg")
    run_gdal("gdal_rasterize", "-a", "code", "dense.gpkg", "rasterized.tif")
    rasterized = read_raster("rasterized.tif")
    table = {
        "a + v": ~rasterized.mask,
        "i": rasterized,
        "d": np.ma.where(rasterized == 0, 2.5, 0.1),
        "k": np.ma.where(rasterized == 0, 2, 1),
    }
    assert_expressions_equal(
        calc, table, "v=p.gpkg", "i=p.gpkg:code", "d=p.gpkg:plots:depth", "k=p.gpkg:kind", "a=a.tif"
    )
    assert "depth" in calc.run_unchecked("a + v", "a=a.tif", "v=p.gpkg:dept", "--stats").stderr


@pytest.mark.parametrize("name", ["out.geojson", "out.gpkg", "out.shp"])
@pytest.mark.parametrize(("expression", "factor"), [("a // 40", 1), ("a // 40 * 0.25", 0.25)])
def test_polygons_cover_the_valid_cells(calc, a, name, expression, factor):
    calc.run(expression, "a=a.tif", "-o", name)
    if name != "out.geojson":
        run_gdal("ogr2ogr", "-t_srs", UTM, "out.geojson", name)
    polygons = json.loads(Path("out.geojson").read_text())["features"]
    shapes = [(feature["geometry"], feature["properties"]["value"]) for feature in polygons]
    rasterized = features.rasterize(shapes, a.shape, -1, transform=GRID, dtype="float32")
    assert_rasters_equal(np.ma.masked_equal(rasterized, -1), a // 40 * factor)
    assert len(polygons) == len(list(features.shapes(a.data // 40, ~a.mask)))


def test_a_rotated_grid(calc):
    rotated = GRID * Affine.rotation(30) * Affine.scale(1, 2)
    write_raster("a.tif", np.ones((6, 7), np.uint8), transform=rotated)
    rows, columns = np.mgrid[1:5, 2:6]
    x, y = rotated * (columns + 0.5, rows + 0.5)
    table = {"a * x()": x, "y()": y, "cell_area()": np.full((4, 4), 200)}
    assert_expressions_equal(calc, table, "a=a.tif", "--window", 2, 1, 4, 4, rtol=1e-12)
    assert read_properties("r0.tif", "transform").almost_equals(rotated * translate(2, 1))


@no_georeferencing
def test_control_points_and_rpcs_follow_a_window(calc):
    point = rasterio.control.GroundControlPoint
    points = [point(r, c, 15 + c / 99, 36 - r / 99, r) for r in (0, 20) for c in (0, 30)]
    terms = ("line_num_coeff", "line_den_coeff", "samp_num_coeff", "samp_den_coeff")
    axes = ("height", "lat", "long", "line", "samp")
    rpcs = rasterio.rpc.RPC(
        **{term: np.linspace(1, 2, 20).tolist() for term in terms},
        **{f"{axis}_{part}": 12.0 for axis in axes for part in ("off", "scale")},
    )
    cells = np.ones((20, 30), np.uint8)
    write_raster("a.tif", cells, crs="EPSG:4326", transform=None, gcps=points, rpcs=rpcs)
    compute_raster(calc, "a", "a=a.tif", "--window", 5, 3, 10, 10)
    (kept, crs), model = read_properties("out.tif", "gcps", "rpcs")
    assert crs == "EPSG:4326"
    assert [(p.row + 3, p.col + 5, p.x, p.y, p.z) for p in kept] == [
        (p.row, p.col, p.x, p.y, p.z) for p in points
    ]
    assert (model.line_off, model.samp_off, model.lat_off) == (9, 7, 12)
    assert model.samp_den_coeff == pytest.approx(rpcs.samp_den_coeff)


def compute_area_from_equator(latitude):
    """Returns the WGS 84 area up to `latitude`, in square metres per radian of longitude."""
    e, sine = 0.08181919084262149, np.sin(latitude)
    return 6378137**2 * (1 - e**2) / 2 * (sine / (1 - (e * sine) ** 2) + np.arctanh(e * sine) / e)


@pytest.mark.parametrize("step", [-1, 1])
def test_cell_area_in_degrees(calc, step):
    transform = Affine(2, 0, -180, 0, step, -90 * step)
    write_raster("a.tif", np.ones((180, 3), np.uint8), crs="EPSG:4326", transform=transform)
    bands = np.diff(compute_area_from_equator(np.radians(np.arange(-90, 91)))) * np.radians(2)
    assert_rasters_equal(
        compute_raster(calc, "a * cell_area()", "a=a.tif"), np.tile(bands[:, None], 3), rtol=1e-9
    )


def test_cell_area_on_web_mercator(calc):
    transform = Affine(1000, 0, 1e6, 0, -1000, 8.4e6)
    write_raster("a.tif", np.ones((300, 3), np.uint8), crs="EPSG:3857", transform=transform)
    edges = np.arctan(np.sinh((8.4e6 - 1000 * np.arange(301)) / 6378137))
    bands = -np.diff(compute_area_from_equator(edges)) * 1000 / 6378137
    assert_rasters_equal(
        compute_raster(calc, "a * cell_area()", "a=a.tif"), np.tile(bands[:, None], 3), rtol=1e-4
    )


@pytest.mark.parametrize(
    ("crs", "transform", "area"),
    [(UTM, GRID, 100), ("EPSG:2263", Affine(10, 0, 1e6, 0, -10, 2e5), (12000 / 3937) ** 2)],
)
def test_cell_area_is_constant_for_low_distortion_projection(calc, crs, transform, area):
    write_raster("a.tif", make_row([1], np.uint8), crs=crs, transform=transform)
    assert_rasters_equal(compute_raster(calc, "a * cell_area()", "a=a.tif"), [[area]], rtol=1e-12)


def test_crs_override(calc, a):
    compute_raster(calc, "a", "a=a.tif", "--input", "a:crs=EPSG:32733")
    assert read_properties("out.tif", "crs", "transform") == ["EPSG:32733", GRID]


def test_polygon_with_many_vertices_matches_gdal_in_every_tile(calc, rng):
    write_raster("a.tif", np.ones((1100, 1300), "u1"), tiled=True)
    angles = np.linspace(0, 2 * np.pi, 9000, endpoint=False)
    coast = 600 + 550j + rng.uniform(300, 700, angles.size) * np.exp(1j * angles)
    shapes = write_polygons("coast.json", [(list(zip(coast.real, coast.imag, strict=True)), {})])
    inside = features.rasterize(shapes, (1100, 1300), transform=GRID)
    np.testing.assert_array_equal(compute_raster(calc, "a * v", "a=a.tif", "v=coast.json"), inside)
