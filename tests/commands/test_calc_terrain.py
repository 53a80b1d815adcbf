"""Terrain against planes, published vectors and gdaldem."""

import numpy as np
import pytest

from conftest import DATA
from rasters import (
    Affine,
    add_nodata,
    assert_rasters_equal,
    compute_raster,
    rasterio,
    read_raster,
    run_gdal,
    write_raster,
)

EAST, NORTH = 0.3, -0.4
SLOPE = np.degrees(np.arctan(0.5))
ASPECT = np.degrees(np.arctan2(-EAST, -NORTH)) % 360
SLOPE_AND_ASPECT = "stack(slope(dem), aspect(dem))"


def make_plane(grid, crs, shape=(8, 9)):
    """Returns the heights, in metres, of an inclined plane centred on the grid."""
    from rasterio import warp

    rows, columns = np.indices(shape) + 0.5
    x, y = grid * (columns.ravel(), rows.ravel())
    if crs in ("EPSG:4326", "EPSG:3857"):
        (longitude,), (latitude,) = warp.transform(crs, "EPSG:4326", [x.mean()], [y.mean()])
        local = f"+proj=aeqd +lon_0={longitude} +lat_0={latitude} +datum=WGS84"
        x, y = map(np.array, warp.transform(crs, local, x, y))
    metres = rasterio.CRS.from_user_input(crs).linear_units_factor[1] if crs == "EPSG:2263" else 1
    return (metres * (EAST * (x - x.mean()) + NORTH * (y - y.mean()))).reshape(shape)


@pytest.mark.parametrize(
    ("grid", "crs", "degrees"),
    [
        (Affine(10, 0, 5e5, 0, -10, 4e6), "EPSG:32633", 1e-9),
        (Affine(10, 0, 5e5, 0, 10, 4e6), "EPSG:32633", 1e-9),
        (Affine(10, 0, 5e5, 0, -25, 4e6), "EPSG:32633", 1e-9),
        (Affine(8, 3, 5e5, 4, -12, 4e6), "EPSG:32633", 1e-9),
        (Affine(30, 0, 1e6, 0, -30, 2e5), "EPSG:2263", 1e-9),
        (Affine(1e-4, 0, 10, 0, -1e-4, 60), "EPSG:4326", 2e-3),
        (Affine(20, 0, 1e6, 0, -20, 8.4e6), "EPSG:3857", 0.1),
    ],
    ids=["metric", "south-up", "oblong", "rotated", "feet", "60-north", "mercator"],
)
def test_plane_has_constant_slope_on_any_grid(calc, grid, crs, degrees):
    write_raster("dem.tif", make_plane(grid, crs), transform=grid, crs=crs)
    slope, aspect = compute_raster(calc, SLOPE_AND_ASPECT, "dem=dem.tif")
    assert_rasters_equal(slope, np.full(slope.shape, SLOPE), atol=degrees)
    assert_rasters_equal(aspect, np.full(slope.shape, ASPECT), atol=degrees)


def test_plane_has_constant_slope_next_to_nodata(calc, rng, device):
    grid = Affine(10, 0, 5e5, 0, -10, 4e6)
    dem = write_raster(
        "dem.tif", add_nodata(rng, make_plane(grid, "EPSG:32633", (30, 30)), 0.1), -9999
    )
    slope = compute_raster(calc, "slope(dem)", "dem=dem.tif", *device)
    # A few cells have no two valid cells side by side along one of the axes.
    assert 0.99 * dem.count() < slope.count() <= dem.count()
    np.testing.assert_allclose(slope.compressed(), SLOPE)
    assert_rasters_equal(
        compute_raster(calc, "curvature(dem)", "dem=dem.tif", *device), dem * 0, atol=1e-12
    )


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("slope(dem)", 74.49864),
        ("slope(dem, 'percent', z=0.5)", 50 * np.tan(np.radians(74.49864))),
        ("aspect(dem)", 326.30994),
        ("hillshade(dem)", 219),
        ("hillshade(dem, multidirectional=True)", 195),
        ("tri(dem)", 9.16515),
        ("tpi(dem)", 0),
        ("roughness(dem)", 10),
        ("curvature(dem)", 0),
        ("curvature(dem * dem)", 100 - 4 - 9 - 36 - 81),
    ],
)
def test_gdaldem_test_vector(calc, expression, expected):
    heights = np.array([[1, 2, 4], [3, 5, 6], [4, 9, 11]], np.int16)
    write_raster("dem.tif", heights, transform=Affine(1, 0, 5e5, 0, -1, 4e6))
    assert compute_raster(calc, expression, "dem=dem.tif")[1, 1] == pytest.approx(
        expected, rel=1e-5
    )


def test_flat_ground(calc):
    write_raster("dem.tif", np.full((3, 4), 9, np.int16))
    assert compute_raster(calc, "aspect(dem)", "dem=dem.tif").count() == 0
    shades = compute_raster(
        calc, "stack(hillshade(dem), hillshade(dem, 0, 45, 1, True))", "dem=dem.tif"
    )
    assert (shades == 181).all()


def test_degree_grid_without_a_crs_is_rejected(calc):
    write_raster("dem.tif", np.ones((3, 3)), crs=None, transform=Affine(1e-3, 0, 10, 0, -1e-3, 60))
    assert "crs=" in calc.assert_exit_code(2, "slope(dem)", "dem=dem.tif", "-o", "out.tif")


@pytest.mark.parametrize(
    ("expression", "mode", "tolerance"),
    [
        ("slope(dem)", "slope", 1e-4),
        ("slope(dem, 'percent')", "slope -p", 1e-3),
        ("aspect(dem)", "aspect", 1e-3),
        ("hillshade(dem)", "hillshade", 1),
        ("hillshade(dem, 100, 30, 2)", "hillshade -az 100 -alt 30 -z 2", 1),
        ("hillshade(dem, multidirectional=True)", "hillshade -multidirectional", 1),
        ("tri(dem)", "TRI", 1e-4),
        ("tpi(dem)", "TPI", 1e-4),
        ("roughness(dem)", "roughness", 0),
    ],
)
def test_mount_hood_agrees_with_gdaldem(calc, expression, mode, tolerance):
    dem = DATA / "raster" / "dem_mthood_utm.tif"
    if not dem.exists():
        pytest.skip("the real rasters are not at $TESSAR_TEST_DATA")
    run_gdal("gdaldem", *mode.split(), dem, "peer.tif")
    actual, expected = compute_raster(calc, expression, f"dem={dem}"), read_raster("peer.tif")
    assert expected.count() > 700_000
    assert not (actual.mask & ~expected.mask).any()
    difference = np.abs(actual.astype(float) - expected).compressed()
    assert difference.max() <= tolerance
    assert (difference >= 1).mean() < 1e-3
