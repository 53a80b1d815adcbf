"""Tests raster-calc on real rasters that other software wrote."""

import numpy as np
import pytest

from rasters import (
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

FILES = """
    dem_hydrosheds.tif dem_mthood_utm.tif dem_srtm_zion_geographic.tif flowdir_hydrosheds.asc
    landcover_nlcd2011_zion.tif landsat7_olinda_6band.tif landsat8_B4_red.tif landsat8_B5_nir.tif
    ortho_alpha.tif s1_db_20150309.tif s1_db_20170309.tif s1_db_20171210.tif s1_grd_gcps.tif
    s1_rtc_gamma0_vv.tif s1_slc_cint16.tif saomiguel_corine2018.tif saomiguel_eudem.tif south_up.tif
"""


def get_control_points(path):
    """Returns the CRS of a raster's ground control points, and each (row, column, x, y, z)."""
    points, crs = read_properties(path, "gcps")
    return crs, [(p.row, p.col, p.x, p.y, p.z) for p in points]


@pytest.mark.parametrize("name", FILES.split())
def test_a_file_passes_through(calc, real_rasters, name):
    path = real_rasters / name
    expected = read_raster(path)
    if name == "ortho_alpha.tif":
        expected = expected[:3]
    if name == "s1_slc_cint16.tif":
        expected = np.ma.masked_equal(expected.data, 0)  # GDAL's mask tests the real part alone.
    assert_rasters_equal(compute_raster(calc, "a", f"a={path}"), expected)
    assert read_properties("out.tif", "crs", "transform") == read_properties(
        path, "crs", "transform"
    )
    assert get_control_points("out.tif") == get_control_points(path)


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("bcsd_monthly_1999.nc", "pr"),
        ("bcsd_monthly_1999.nc", "tas"),
        ("era5_packed_timeseries.nc", "u"),
        ("era5_packed_timeseries.nc", "v"),
    ],
)
def test_a_netcdf_variable_passes_through(calc, real_rasters, name, variable):
    source = f"netcdf:{real_rasters / name}:{variable}"
    scales, offsets, transform = read_properties(source, "scales", "offsets", "transform")
    actual = compute_raster(calc, "a", f"a={real_rasters / name}:{variable}")
    assert_rasters_equal(
        actual, read_raster(source).astype(float) * scales[0] + offsets[0], atol=1e-5
    )
    assert read_properties("out.tif", "crs") == "EPSG:4326"
    assert read_properties("out.tif", "transform").almost_equals(transform)


def test_landsat_ndvi(calc, real_rasters, device):
    nir, red = real_rasters / "landsat8_B5_nir.tif", real_rasters / "landsat8_B4_red.tif"
    actual = compute_raster(calc, "(nir - red) / (nir + red)", f"nir={nir}", f"red={red}", *device)
    nir, red = read_raster(nir).astype(np.float32), read_raster(red).astype(np.float32)
    assert_rasters_equal(actual, (nir - red) / (nir + red))
    assert actual.mean(dtype=float) == pytest.approx(0.02528, abs=5e-6)


@pytest.mark.parametrize(
    ("name", "fraction"),
    [("ortho_alpha.tif", 0.113), ("s1_slc_cint16.tif", 0.209), ("saomiguel_corine2018.tif", 0)],
)
def test_the_fraction_of_invalid_cells(calc, real_rasters, name, fraction):
    printed = calc.run("global_mean(undefined(a[0]))", f"a={real_rasters / name}").stdout
    assert float(printed) == pytest.approx(fraction, abs=5e-4)


def test_scenes_with_different_extents_are_rejected(calc, real_rasters):
    message = calc.assert_exit_code(1, "mean(s)", f"s={real_rasters}/s1_db_*.tif", "-o", "out.tif")
    assert "s1_db_20171210.tif" in message
    assert "--extent" in message


def test_land_cover_warps_onto_a_dem_and_keeps_its_palette(calc, real_rasters):
    dem = real_rasters / "dem_srtm_zion_geographic.tif"
    cover = real_rasters / "landcover_nlcd2011_zion.tif"
    crs, bounds, width, height = read_properties(dem, "crs", "bounds", "width", "height")
    run_gdal(
        "gdalwarp", "-et", 0, "-t_srs", crs, "-te", *bounds, "-ts", width, height, cover, "w.tif"
    )
    actual = compute_raster(
        calc, "where(dem > 2000, c, nodata)", f"dem={dem}", f"c={cover}", "--like", "dem"
    )
    assert_rasters_equal(
        actual, np.ma.where(read_raster(dem) > 2000, read_raster("w.tif"), np.ma.masked)
    )
    with rasterio.open(cover) as source, rasterio.open("out.tif") as output:
        assert [output.colormap(1)[i] for i in range(1, 9)] == [
            source.colormap(1)[i] for i in range(1, 9)
        ]


@pytest.mark.parametrize(
    ("dem", "zones"),
    [
        ("dem_srtm_zion_geographic.tif", "zones_zion.gpkg"),
        ("saomiguel_eudem.tif", "saomiguel_zones.gpkg"),
    ],
)
def test_the_mean_height_in_polygons(calc, real_rasters, dem, zones):
    dem, zones = real_rasters / dem, real_rasters / zones
    heights, (crs, transform) = read_raster(dem), read_properties(dem, "crs", "transform")
    write_raster("inside.tif", np.zeros(heights.shape, np.uint8), crs=crs, transform=transform)
    run_gdal("gdal_rasterize", "-burn", 1, zones, "inside.tif")
    expected = pytest.approx(heights[read_raster("inside.tif") == 1].astype(float).mean())
    assert float(calc.run("global_mean(d)", f"d={dem}", "--clip", zones).stdout) == expected
    masked = calc.run("global_mean(inverse_mask(d, z))", f"d={dem}", f"z={zones}")
    assert float(masked.stdout) == expected
