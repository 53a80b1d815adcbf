"""The examples of the manual's page on grids, against GDAL's programs."""

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from rasters import (
    GRID,
    Affine,
    assert_rasters_equal,
    make_control_points,
    no_georeferencing,
    read_properties,
    read_raster,
    run_gdal,
    run_gdalwarp_onto,
    write_raster,
)
from test_manual import run_examples


def test_a_reprojected_dem(calc, rng):
    write_raster("dem.tif", ndimage.gaussian_filter(rng.random((80, 90), "float32"), 4))
    run_examples("grids.md")
    assert read_properties("dem_laea.tif", "crs", "res") == ["EPSG:3035", (25, 25)]
    expected = run_gdalwarp_onto("dem_laea.tif", "dem.tif", "bilinear")
    assert_rasters_equal(read_raster("dem_laea.tif"), expected, atol=5e-3)


@no_georeferencing
def test_a_flood_map_from_sentinel_1(calc, rng):
    water = np.zeros((240, 320), bool)
    water[40:130, 30:200] = water[190:197, 250:257] = True
    water[80:85, 100:105] = False  # This island and the second lake are under 50 cells.
    power = np.where(water, 400, 20_000) * rng.gamma(4.4, 1 / 4.4, water.shape)
    amplitude = np.sqrt(power).astype("uint16")
    amplitude[:, :6] = 0
    points = make_control_points(water.shape)
    write_raster("s1_grd_vv.tif", amplitude, crs="EPSG:4326", transform=None, gcps=points)
    run_examples("grids.md", "## A flood map")
    actual = read_raster("flood.tif")

    calc.run(
        "lee(vv ** 2, looks=4.4)", "vv=s1_grd_vv.tif", "--input", "vv:nodata=0", "-o", "lee.tif"
    )
    geocoded = run_gdalwarp_onto(
        "flood.tif", "lee.tif", "bilinear", "-tps", "-wo", "XSCALE=1", "-wo", "YSCALE=1"
    )
    decibels = 10 * np.ma.log10(geocoded)
    dark = (decibels < threshold_otsu(decibels.compressed())).astype("uint8")
    write_raster("dark.tif", dark, 255, transform=read_properties("flood.tif", "transform"))
    run_gdal("gdal_sieve.py", "-q", "-st", 50, "-4", "dark.tif", "sieved.tif")
    expected = read_raster("sieved.tif")
    assert np.mean(actual.filled(2) != expected.filled(2)) < 1e-3
    assert ndimage.label(dark.filled(0))[1] > ndimage.label(actual.filled(0))[1] == 1
    assert ndimage.label(actual.filled(1) == 0)[1] == 1
    assert 0.9 < actual.sum() / water.sum() < 1.1


def test_a_mosaic(calc, rng):
    cells = rng.integers(0, 256, (20, 90), "uint8")
    for index, tile in enumerate(np.hsplit(cells, 3)):
        write_raster(f"tiles/{index}.tif", tile, transform=GRID * Affine.translation(30 * index, 0))
    run_examples("grids.md", "## Mosaics")
    assert_rasters_equal(read_raster("mosaic.tif"), cells)
