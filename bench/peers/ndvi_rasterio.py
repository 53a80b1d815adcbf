"""Writes the NDVI of NIR and RED to OUTPUT block by block, with the inputs' storage options."""

import sys

import numpy as np
import rasterio


def main(nir_path: str, red_path: str, output: str) -> None:
    with rasterio.open(nir_path) as nir, rasterio.open(red_path) as red:
        profile = nir.profile | {"dtype": "float32", "nodata": np.nan}
        # Strips are read several at a time, and tiles one by one.
        rows, columns = nir.block_shapes[0]
        rows = max(rows, 256 * 256 // columns)
        with rasterio.open(output, "w", **profile) as ndvi, np.errstate(invalid="ignore"):
            for row in range(0, nir.height, rows):
                for column in range(0, nir.width, columns):
                    bottom, right = min(row + rows, nir.height), min(column + columns, nir.width)
                    window = ((row, bottom), (column, right))
                    a = nir.read(1, window=window).astype(np.float32)
                    b = red.read(1, window=window).astype(np.float32)
                    cells = (a - b) / (a + b)
                    cells[(a == 0) | (b == 0)] = np.nan
                    ndvi.write(cells, 1, window=window)


if __name__ == "__main__":
    main(*sys.argv[1:])
