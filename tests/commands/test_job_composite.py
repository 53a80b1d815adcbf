"""The manual's composite from STAC items, compared with odc-stac, SciPy and xarray."""

from pathlib import Path

import numpy as np
import odc.stac
import pystac
from scipy import ndimage

from rasters import Affine, read_properties, read_raster, run_gdal, write_raster
from stac_items import make_item, make_page, write_json
from test_manual import run_examples

# The CRS and the north-western corner of two scenes that overlap at 18 degrees east.
TILES = [("EPSG:32633", 768_800, 4_000_400), ("EPSG:32634", 229_700, 4_000_400)]
DAYS = [f"2024-{month:02}-{day:02}" for month in (5, 6, 7, 8) for day in (3, 13, 23)]
CLOUD_CLASSES = [3, 8, 9, 10]
REFLECTANCE = {"raster:bands": [{"nodata": 0, "scale": 0.0001, "offset": -0.1}]}


def write_scene(rng, day, tile):
    """Writes the assets of one scene, and returns its item. Part of June is always cloudy."""
    crs, west, north = TILES[tile]
    assets = {}
    for band in ("red", "nir"):
        path = f"{day}_{tile}_{band}.tif"
        cells = rng.integers(1000, 6000, (160, 180), "uint16")
        write_raster(path, cells, 0, crs=crs, transform=Affine(10, 0, west, 0, -10, north))
        assets[band] = (path, REFLECTANCE)
    classes = np.where(rng.random((80, 90)) < 0.006, rng.choice(CLOUD_CLASSES, (80, 90)), 4)
    if day.startswith("2024-06"):
        classes[20:50, 20:70] = 9
    assets["scl"] = f"{day}_{tile}_scl.tif"
    transform = Affine(20, 0, west, 0, -20, north)
    write_raster(assets["scl"], classes.astype("uint8"), 0, crs=crs, transform=transform)
    return make_item(f"{day}T09:50:0{3 * tile}Z", assets)


def compute_expected(items):
    """Returns the filled monthly medians of `items` as a Dataset, and the unfilled ones."""
    scenes = odc.stac.load(
        [pystac.Item.from_dict(item, href=str(Path("items.json").resolve())) for item in items],
        crs="EPSG:32633",
        resolution=10,
        x=(769_000, 771_400),
        y=(3_999_000, 4_000_200),
        groupby="solar_day",
        nodata=0,
    )
    clouds = scenes["scl"].isin(CLOUD_CLASSES).to_numpy()
    distances = np.stack([ndimage.distance_transform_edt(~layer, 10) for layer in clouds])
    bands = scenes[["red", "nir"]]
    clear = bands.where((bands > 0) & (scenes["scl"].copy(data=distances) > 60)) * 1e-4 - 0.1
    medians = clear.resample(time="MS").median()
    return medians.interpolate_na("time"), medians


def test_monthly_medians_from_two_utm_zones(calc, rng):
    items = [write_scene(rng, day, tile) for day in DAYS for tile in (0, 1)]
    write_json("items.json", make_page([*items, write_scene(rng, "2024-09-02", 0)]))
    run_examples("stac.md", "## A composite")

    filled, medians = compute_expected(items)
    assert filled["red"].count() > medians["red"].count() + 5000
    assert "LAYOUT=COG" in run_gdal("gdalinfo", "monthly.tif")
    bands = dict(
        zip(read_properties("monthly.tif", "descriptions"), read_raster("monthly.tif"), strict=True)
    )
    assert len(bands) == 8
    for name in ("red", "nir"):
        for layer in filled[name]:
            actual = bands[f"{name}, {layer.time.dt.strftime('%Y-%m-%d').item()}"].filled(np.nan)
            # GDAL approximates the transformation, and so picks a few neighbouring cells.
            assert np.isclose(actual, layer, atol=1e-6, equal_nan=True).mean() > 0.99
