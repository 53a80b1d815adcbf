"""Compares distances, buffers, sieves, fills and cost distances with independent references."""

from pathlib import Path

import numpy as np
import pyproj
import pytest
from rasterio import features, fill
from scipy import ndimage
from skimage.graph import MCP_Geometric

from ranks import make_mpi_environment
from rasters import (
    Affine,
    add_nodata,
    assert_expressions_equal,
    assert_rasters_equal,
    compute_raster,
    no_georeferencing,
    read_raster,
    write_raster,
)
from test_manual import run_examples

SHAPE = (300, 530)
GEOD = pyproj.Geod(ellps="WGS84")


def make_targets(rng, shape=SHAPE):
    """Returns 0 with scattered cells and one disc of other values, and some NoData."""
    cells = (rng.random(shape) < 3e-4) * rng.integers(1, 9, shape)
    rows, columns = np.indices(shape)
    cells[np.hypot(rows - 250, columns - 256) < 20] = 3
    cells[:, 400:] = 0
    return add_nodata(rng, cells.astype("uint8"), 0.05)


def compute_geodesic_distances(is_target, transform, crs):
    """Returns each cell's distance to the nearest target on WGS 84, by brute force."""
    rows, columns = np.indices(is_target.shape) + 0.5
    to_degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    lon, lat = to_degrees.transform(*(transform * (columns, rows)))
    distances = [
        GEOD.inv(lon, lat, np.full_like(lon, x), np.full_like(lat, y))[2]
        for x, y in zip(lon[is_target], lat[is_target], strict=True)
    ]
    return np.min(distances, axis=0)


@pytest.mark.parametrize(
    ("transform", "crs", "sampling"),
    [
        (Affine(10, 0, 5e5, 0, -10, 4e6), "EPSG:32633", (10, 10)),
        (
            Affine.translation(5e5, 4e6) * Affine.rotation(30) * Affine.scale(7, 25),
            "EPSG:32633",
            (25, 7),
        ),
        (Affine(30, 0, 1e6, 0, -30, 2e5), "EPSG:2263", (30 * 1200 / 3937,) * 2),
    ],
    ids=["square", "rotated", "feet"],
)
def test_distances_equal_the_exact_transform(calc, rng, device, transform, crs, sampling):
    cells = write_raster("v.tif", make_targets(rng), 255, transform=transform, crs=crs)
    exact = ndimage.distance_transform_edt(cells.filled(0) == 0, sampling)
    table = {
        "distance(v)": exact,
        "distance(v, max=333)": np.where(exact <= 333, exact, np.nan),
        "distance(v, '3.001 km')": np.where(exact <= 3001, exact, np.nan),
        "buffer(v, '70 m')": exact <= 70.000001,
        "buffer(v, 0)": exact == 0,
        "buffer(v, '5 cells')": ndimage.distance_transform_edt(cells.filled(0) == 0) <= 5,
        "focal_max(buffer(v, 31))": ndimage.maximum_filter(exact <= 31, 3),
        "distance(v > 100)": np.full(SHAPE, np.nan),
        "buffer(v > 100, '100 km')": np.zeros(SHAPE),
    }
    assert_expressions_equal(calc, table, "v=v.tif", *device, rtol=2e-7)


@pytest.mark.parametrize(
    ("transform", "crs", "limit", "rtol"),
    [
        (Affine(0.01, 0, 10, 0, -0.004, 61), "EPSG:4326", 2e4, 1e-6),
        (Affine(1.2, 0, 0, 0, -2, 90), "EPSG:4326", 2e6, 2e-3),
        (Affine(1, 0, -150, 0, 1, -80), "EPSG:4326", 2e6, 2e-3),
        (Affine(2000, 0, 1e6, 0, -2000, 9e6), "EPSG:3857", 2e4, 1e-5),
        (Affine(500, 0, 1e5, 0, -500, 2e5), "EPSG:3413", 1e4, 1e-3),
    ],
    ids=["degrees", "global", "most-longitudes", "mercator", "polar"],
)
def test_distances_are_ground_metres(calc, rng, device, transform, crs, limit, rtol):
    is_target = np.zeros((90, 300), bool)
    is_target[rng.integers(0, 90, 12), rng.integers(0, 200, 12)] = is_target[40, 1] = True
    write_raster("v.tif", is_target.astype("uint8"), transform=transform, crs=crs)
    exact = compute_geodesic_distances(is_target, transform, crs)
    calc.run(
        f"d = distance(v); b = buffer(v, {limit})",
        "v=v.tif",
        *device,
        "-o",
        "d=d.tif",
        "-o",
        "b=b.tif",
    )
    assert_rasters_equal(read_raster("d.tif"), exact, rtol)
    is_decided = abs(exact / limit - 1) > rtol
    np.testing.assert_array_equal(read_raster("b.tif")[is_decided], (exact <= limit)[is_decided])


def test_buffers_of_a_stack_take_one_pass_and_see_beyond_the_window(calc, rng):
    layers = write_raster("s.tif", (rng.random((5, 60, 70)) < 0.01).astype("uint8"))
    expected = np.array([ndimage.distance_transform_edt(layer.data == 0) <= 6 for layer in layers])
    arguments = ["buffer(s, '60m')", "s=s.tif", "--window", 20, 10, 30, 25]
    assert_rasters_equal(compute_raster(calc, *arguments), expected[:, 10:35, 20:50])
    assert "halo    6 x 6 cells" in calc.run(*arguments, "--explain").stdout


@no_georeferencing
@pytest.mark.parametrize(
    ("expression", "options", "cause"),
    [
        ("buffer(v, '60 parsecs')", {}, "is not a length"),
        ("buffer(v, -1)", {}, "at least 0"),
        ("distance(v, '3 cells')", {}, "gives metres"),
        ("buffer(v, '60 m')", {"transform": None, "crs": None}, "no cell size"),
        ("distance(v)", {"transform": Affine(10, 5, 5e5, 0, -10, 4e6)}, "sheared"),
        (
            "distance(v)",
            {"transform": Affine(500, 0, 8e6, 0, -500, 5e6), "crs": "ESRI:54008"},
            "stretches",
        ),
        ("sieve(v, 2.5)", {}, "must be an integer"),
        ("sieve(v, 2, 6)", {}, "4 or 8"),
        ("fill_nodata(v, -1)", {}, "at least 0"),
    ],
)
def test_invalid_arguments_name_their_cause(calc, expression, options, cause):
    write_raster("v.tif", np.ones((4, 5), "uint8"), **options)
    assert cause in calc.assert_exit_code(2, expression, "v=v.tif", "-o", "o.tif")


@pytest.mark.parametrize("smoothing", [0, 1.5, 6])
def test_sieve_equals_gdal(calc, rng, smoothing):
    noise = ndimage.gaussian_filter(rng.normal(size=SHAPE), smoothing)
    classes = np.digitize(noise / noise.std(), [-1, -0.3, 0.3, 1]).astype("uint8")
    cells = write_raster("v.tif", add_nodata(rng, classes, 0.1), 255)
    table = {
        f"sieve(v, {size}, {connectivity})": np.ma.array(
            features.sieve(classes, size, mask=~cells.mask, connectivity=connectivity),
            mask=cells.mask,
        )
        for size in (2, 12, 900)
        for connectivity in (4, 8)
    }
    table["sieve(v / 2 - 1, 12)"] = table["sieve(v, 12, 4)"] / 2 - 1
    table["sieve(coalesce(v, 255), 12)"] = features.sieve(cells.filled(255), 12)
    assert_expressions_equal(calc, table, "v=v.tif")


def test_sieve_keeps_booleans_and_joins_patches_across_the_antimeridian(calc):
    cells = np.zeros((18, 36), "uint8")
    cells[4, :2] = cells[4, -2:] = cells[9, 5:8] = 1
    write_raster("v.tif", cells, transform=Affine(10, 0, -180, 0, -10, 90), crs="EPSG:4326")
    cells[9] = 0
    assert_rasters_equal(compute_raster(calc, "~sieve(v > 0, 4)", "v=v.tif"), 1 - cells)


def fill_cell(cells, row, column, max_distance):
    """Returns the means that the nearest valid cells in the four quadrants can give, as bounds."""
    down, right = np.nonzero(~cells.mask)
    values = cells.data[down, right]
    down, right = down - row, right - column
    distances = np.hypot(down, right)
    terms = []
    for _ in range(4):
        is_inside = (down < 0) & (right <= 0) & (distances <= max_distance)
        if is_inside.any():
            nearest = values[is_inside & (distances == distances[is_inside].min())]
            terms.append([1 / distances[is_inside].min(), nearest.min(), nearest.max()])
        down, right = right, -down
    weights, *bounds = np.transpose(terms) if terms else np.full((3, 1), np.nan)
    return [np.average(bound, weights=weights) for bound in bounds]


def test_fill_nodata_weights_the_nearest_cell_of_each_quadrant(calc, rng):
    is_nodata = ndimage.gaussian_filter(rng.normal(size=SHAPE), 7) > 0.005
    cells = write_raster("v.tif", np.ma.array(rng.random(SHAPE), mask=is_nodata), -1)
    filled = compute_raster(calc, "fill_nodata(v, 9)", "v=v.tif").filled(np.nan)
    np.testing.assert_array_equal(filled[~is_nodata], cells.compressed())
    np.testing.assert_array_equal(np.isnan(filled), ndimage.distance_transform_edt(is_nodata) > 9)
    for row, column in rng.choice(np.argwhere(is_nodata & ~np.isnan(filled)), 150):
        low, high = fill_cell(cells, row, column, 9)
        assert low - 1e-12 <= filled[row, column] <= high + 1e-12


def test_fill_nodata_restores_a_plane_as_well_as_gdal(calc):
    plane = np.tensordot([3, -2], np.indices(SHAPE), 1).astype("int16")
    cells = np.ma.array(plane)
    cells[200:280, 230:300] = cells[5, 5] = np.ma.masked
    write_raster("v.tif", cells, -9999)
    errors = abs(compute_raster(calc, "fill_nodata(v)", "v=v.tif").filled(np.nan) - plane)
    gdal_errors = abs(fill.fillnodata(cells.astype("float32").filled(0), ~cells.mask) - plane)
    assert errors[5, 5] == 0
    assert errors.mean() < 1.1 * gdal_errors.mean()


@pytest.mark.parametrize("is_maze", [False, True])
def test_cost_distance_equals_scikit_image(calc, rng, is_maze):
    cost = add_nodata(rng, np.exp(rng.normal(size=SHAPE)), 0.02 if is_maze else 0.3)
    cost[100, :] = 0
    if is_maze:
        cost[10::40, 4:] = cost[30::40, :-4] = np.ma.masked
    sources = np.zeros(SHAPE, "uint8")
    sources[[3, 255], [3, 256]] = cost[[3, 255], [3, 256]] = 1
    transform = Affine(10, 0, 5e5, 0, -25, 4e6)
    write_raster("cost.tif", cost, -1, transform=transform)
    write_raster("sources.tif", sources, 0, transform=transform)
    totals, _ = MCP_Geometric(cost.filled(np.inf), sampling=(25, 10)).find_costs(
        np.argwhere(sources)
    )
    actual = compute_raster(
        calc, "cost_distance(cost, sources)", "cost=cost.tif", "sources=sources.tif"
    )
    assert_rasters_equal(actual, np.ma.masked_invalid(totals), 1e-12)


def test_cost_distance_crosses_the_antimeridian_and_rejects_negative_costs(calc):
    transform = Affine(1.2, 0, -180, 0, -1, 1.5)
    write_raster("v.tif", np.ones((3, 300), "float32"), transform=transform, crs="EPSG:4326")
    totals = compute_raster(calc, "cost_distance(v, row() == 1 and col() == 2)", "v=v.tif")
    steps = np.minimum(abs(np.arange(300) - 2), 302 - np.arange(300))
    np.testing.assert_allclose(totals[1], steps * GEOD.inv(0, 0, 1.2, 0)[2], 1e-6)
    expression = "cost_distance(where(col() == 280, -v, v), col() == 0)"
    assert "row 0, column 280" in calc.assert_exit_code(1, expression, "v=v.tif", "-o", "o.tif")


def test_results_do_not_depend_on_memory_or_ranks(calc, rng):
    write_raster("v.tif", make_targets(rng, (700, 900)), 255, tiled=True)
    script = (
        "d = distance(v); stack(d, distance(v, 200), sieve(d > 150, 300), "
        "fill_nodata(where(d < 90, d, nodata)), cost_distance(d + 1, v))"
    )
    cells = compute_raster(calc, script, "v=v.tif")
    assert_rasters_equal(compute_raster(calc, script, "v=v.tif", "--memory", "12M"), cells)
    environment = make_mpi_environment(4)
    assert_rasters_equal(
        compute_raster(calc, script, "v=v.tif", "--hosts", "localhost:3", env=environment), cells
    )
    assert not list(Path().glob(".*"))


def test_the_manuals_examples(calc, rng):
    roads, clouds = np.zeros((2, 40, 50), "uint8")
    roads[:, 3] = clouds[20, 20] = 1
    dem = add_nodata(rng, np.full(roads.shape, 7, "float32"))
    for name, cells in {"roads": roads, "clouds": clouds, "red": roads, "classes": clouds}.items():
        write_raster(f"{name}.tif", cells)
    write_raster("dem.tif", dem, -1)
    run_examples("distances.md")
    expected = 10.0 * abs(np.indices(roads.shape)[1] - 3)
    assert_rasters_equal(read_raster("to_road.tif"), expected)
    assert_rasters_equal(read_raster("effort.tif"), expected, atol=0.01)
    assert read_raster("clear.tif").mask.sum() == 113
    assert not read_raster("sieved.tif").any()
