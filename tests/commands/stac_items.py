"""STAC items for generated rasters. They refer to no host but the test's own server."""

import json
from pathlib import Path

import rasterio
from rasterio.warp import transform_bounds

COG_TYPE = "image/tiff; application=geotiff; profile=cloud-optimized"


def make_item(time, assets, properties=None, version="1.0.0"):
    """Returns an item at `time`. `assets` maps each key to a path, or to a path and its fields."""
    entries = {}
    for key, asset in assets.items():
        path, fields = asset if isinstance(asset, tuple) else (asset, {})
        with rasterio.open(path) as file:
            west, south, east, north = transform_bounds(file.crs, "EPSG:4326", *file.bounds)
            code = file.crs.to_epsg()
            entries[key] = {
                "href": str(path),
                "type": COG_TYPE,
                "proj:shape": list(file.shape),
                "proj:transform": list(file.transform)[:6],
                **fields,
            }
    crs = {"proj:epsg": code} if version == "1.0.0" else {"proj:code": f"EPSG:{code}"}
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    return {
        "type": "Feature",
        "stac_version": version,
        "id": Path(path).stem,
        "bbox": [west, south, east, north],
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": {"datetime": time, **crs, **(properties or {})},
        "links": [],
        "assets": entries,
    }


def make_page(items, **members):
    """Returns an item collection."""
    return {"type": "FeatureCollection", "features": items, **members}


def write_json(path, document):
    Path(path).parent.mkdir(exist_ok=True, parents=True)
    Path(path).write_text(json.dumps(document))
