"""Writes the cloud-masked monthly medians of the STAC file ITEMS to OUTPUT, with LIBRARY."""

import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pystac
import rasterio
import xarray as xr

from timing import measure_best_time, record_skipped, record_timing

CHUNK_SIDE = 1024


def load_assets(library: str, items: list[dict[str, Any]]) -> xr.Dataset:
    """Returns the lazy assets `red` and `scl` of `items` at 10 m, as stored."""
    assets: xr.Dataset
    if library == "odc-stac":
        chunks = {"x": CHUNK_SIDE, "y": CHUNK_SIDE}
        parsed = map(pystac.Item.from_dict, items)
        assets = importlib.import_module("odc.stac").load(parsed, resolution=10, chunks=chunks)
    else:
        options = {"dtype": "float32", "fill_value": np.float32("nan"), "rescale": False}
        stack = importlib.import_module("stackstac").stack(
            items,
            resolution=10,
            chunksize=CHUNK_SIDE,
            properties=False,
            band_coords=False,
            **options,
        )
        assets = stack.to_dataset("band")
    return assets


def main(result: str, library: str, path: str, output: str) -> None:
    def run_peer() -> None:
        items = json.loads(Path(path).read_text())["features"]
        fields = items[0]["assets"]["red"]
        encoding = fields["raster:bands"][0]
        assets = load_assets(library, items)
        is_clear = (assets["scl"] == 4) & (assets["red"] != encoding["nodata"])
        medians = assets["red"].astype("float32").where(is_clear).resample(time="MS").median()
        cells = (medians * encoding["scale"] + encoding["offset"]).to_numpy()
        count, height, width = cells.shape
        transform = rasterio.Affine(*fields["proj:transform"])
        with rasterio.open(
            output, "w", "GTiff", width, height, count, "EPSG:32633", transform, cells.dtype
        ) as file:
            file.write(cells)

    if importlib.util.find_spec(library.replace("-", ".")) is None:
        record_skipped(Path(result), library, "not installed")
        return
    _, seconds, repeat_seconds = measure_best_time(run_peer)
    record_timing(Path(result), library, seconds, repeat_seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
