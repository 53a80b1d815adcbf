"""Tests grids with uneven or two-dimensional coordinates wherever a position is needed."""

import numpy as np
import pytest
import shapely
from scipy.interpolate import RegularGridInterpolator

from earth import (
    Grid,
    compute_zonal_columns,
    find_covered_cells,
    generate_star,
    make_degree_grid,
    transform_points,
    write_geolocated,
    write_layer,
)
from rasters import Affine, assert_rasters_equal, compute_raster

# A curvilinear grid that is regular in this projection, and lies across the antimeridian.
CURVED = Grid("EPSG:3413", Affine(5e4, 1e4, -35e5, 5e3, -5e4, 33e5), (40, 50))
GAUSSIAN_LATITUDES = np.degrees(np.arcsin(np.polynomial.legendre.leggauss(24)[0]))
UNEVEN_LATITUDES = GAUSSIAN_LATITUDES + 2 * np.sin(np.radians(2 * GAUSSIAN_LATITUDES)) ** 3
LONGITUDES = np.arange(48) * 7.5


@pytest.fixture
def uneven(calc, rng):
    """Writes a global grid with uneven latitudes as a.nc. Returns its cells and coordinates."""
    cells = rng.random((24, 48))
    write_geolocated("a.nc", cells, LONGITUDES, UNEVEN_LATITUDES)
    return cells, *np.meshgrid(LONGITUDES, UNEVEN_LATITUDES)


@pytest.fixture
def curvilinear(calc, rng):
    """Writes the grid CURVED as a.nc. Returns its cells, longitudes and latitudes."""
    cells = rng.random(CURVED.shape)
    centres = transform_points(CURVED.crs, "EPSG:4326", *CURVED.compute_centres())
    write_geolocated("a.nc", cells, *centres)
    return cells, *centres


@pytest.mark.parametrize("kind", ["uneven", "curvilinear"])
def test_zones_points_and_clips(calc, rng, request, kind):
    cells, x, y = request.getfixturevalue(kind)
    zones = [generate_star(rng, (centre, 62), 25) for centre in (-178, 170, 185)]
    zones.append(shapely.box(-180, -90, 180, 90))
    point = shapely.Point(x[20, 30] + 0.01, y[20, 30] - 0.01)
    write_layer("z.csv", "EPSG:4326", [*zones, point])
    masks = [find_covered_cells(zone, "EPSG:4326", x, y) for zone in zones]
    counts, sums = compute_zonal_columns(calc, "a", "a=a.nc:v", "--zones", "z.csv")
    assert list(counts) == [*(mask.sum() for mask in masks), 1]
    np.testing.assert_allclose(sums, [*(cells[mask].sum() for mask in masks), cells[20, 30]])
    write_layer("clip.csv", "EPSG:4326", zones[:1])
    total = calc.run("global_sum(a)", "a=a.nc:v", "--clip", "clip.csv").stdout
    assert float(total) == pytest.approx(sums[0])


def test_area_and_box_of_a_global_grid(calc, uneven):
    cells, x, y = uneven
    write_geolocated("b.nc", cells, LONGITUDES, GAUSSIAN_LATITUDES)
    for name in ("a.nc:v", "b.nc:v"):
        area = calc.run("global_sum(cell_area())", f"a={name}").stdout
        assert float(area) == pytest.approx(5.10065622e14, rel=1e-6), name
    total = calc.run("global_sum(a)", "a=a.nc:v", "--projwin", -16, 90, 16, 0).stdout
    assert float(total) == pytest.approx(cells[(y > 0) & ((x < 16) | (x > 344))].sum())


def test_cell_area_of_a_curvilinear_grid(calc, curvilinear):
    CURVED.write("regular.tif", curvilinear[0])
    actual, expected = (
        float(calc.run("global_sum(a * cell_area())", f"a={name}").stdout)
        for name in ("a.nc:v", "regular.tif")
    )
    assert actual == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("method", "scipy_method"), [("near", "nearest"), ("bilinear", "linear")])
def test_warps_uneven_latitudes(calc, uneven, method, scipy_method):
    target = make_degree_grid(-180.1, 80, 2, (80, 180))
    target.write("t.tif", np.zeros(target.shape, "uint8"))
    actual = compute_raster(calc, "a", "a=a.nc:v", "t=t.tif", "--like", "t", "--resample", method)
    axes = UNEVEN_LATITUDES, [*LONGITUDES, 360]
    interpolate = RegularGridInterpolator(axes, uneven[0][:, [*range(48), 0]], scipy_method)
    x, y = target.compute_centres()
    assert_rasters_equal(actual, interpolate((y, x % 360)), atol=1e-6)


@pytest.mark.parametrize("method", ["nearest", "bilinear"])
def test_warps_a_curvilinear_grid_like_its_regular_twin(calc, curvilinear, method):
    CURVED.write("regular.tif", curvilinear[0])
    target = make_degree_grid(140, 85, 0.25, (180, 320))
    target.write("t.tif", np.zeros(target.shape, "uint8"))
    options = "t=t.tif", "--like", "t", "--resample", method
    actual, expected = compute_raster(calc, "stack(a, b)", "a=a.nc:v", "b=regular.tif", *options)
    assert expected.count() > 10_000
    # The two differ only within a thousandth of a cell of the cells' borders.
    assert np.mean(abs(actual.filled(9) - expected.filled(9)) > 0.01) < 0.001


def test_warps_onto_a_curvilinear_grid(calc, curvilinear):
    source = make_degree_grid(-180, 90, 1, (180, 360))
    source.write("latitude.tif", source.compute_centres()[1])
    options = "b=latitude.tif", "--like", "a", "--resample", "bilinear"
    total = calc.run("global_sum(a * b)", "a=a.nc:v", *options).stdout
    assert float(total) == pytest.approx(np.sum(curvilinear[0] * curvilinear[2]))


def test_refusals_name_the_coordinates(calc, curvilinear):
    cells, x, y = curvilinear
    write_geolocated("moved.nc", cells, x + 1, y)
    write_geolocated("same.nc", cells, x, y)
    CURVED._replace(crs="EPSG:4326").write("b.tif", cells)
    assert float(calc.run("global_max(a - b)", "a=a.nc:v", "b=same.nc:v").stdout) == 0
    assert "arrays differ" in calc.assert_exit_code(
        1, "global_max(a - b)", "a=a.nc:v", "b=moved.nc:v"
    )
    for status, *arguments in (
        (1, "global_max(a - b)", "b=b.tif"),
        (2, "global_max(a - b)", "b=b.tif", "--like", "b", "--resample", "average"),
        (2, "global_max(slope(a))"),
        (2, "global_max(a * x())"),
        (2, "global_max(a)", "--projwin", 170, 70, 180, 60),
    ):
        message = calc.assert_exit_code(status, arguments[0], "a=a.nc:v", *arguments[1:])
        assert "two-dimensional coordinates" in message


@pytest.mark.parametrize("kind", ["uneven", "curvilinear"])
def test_catalogue_footprints(calc, request, kind):
    request.getfixturevalue(kind)
    calc.run("index", "a.nc:v", "-o", "c.db")
    assert "a.nc" in calc.run("query", "c.db", "--within=-179,60,-178,61").stdout
    is_found = "a.nc" in calc.run("query", "c.db", "--within=10,-30,11,-29").stdout
    assert is_found == (kind == "uneven")


def test_a_single_row_of_coordinates_has_no_cell_area(calc):
    write_geolocated("a.nc", np.ones((1, 3)), [10, 11, 13], [40])
    assert "single row" in calc.assert_exit_code(2, "global_sum(a * cell_area())", "a=a.nc:v")


def test_rounded_coordinates_agree(calc, uneven):
    write_geolocated("b.nc", uneven[0], LONGITUDES, UNEVEN_LATITUDES.round(3))
    assert float(calc.run("global_max(a - b)", "a=a.nc:v", "b=b.nc:v").stdout) == 0


def test_coordinate_arrays_agree_in_either_longitude_convention(calc, curvilinear):
    cells, x, y = curvilinear
    write_geolocated("b.nc", cells, x % 360, y)
    assert float(calc.run("global_max(a - b)", "a=a.nc:v", "b=b.nc:v").stdout) == 0
