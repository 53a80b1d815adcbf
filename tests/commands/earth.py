"""Grids and vector layers in several CRSs, and the cells that a polygon covers by brute force."""

import csv
import io
from pathlib import Path
from typing import NamedTuple

import netCDF4
import numpy as np
import pyproj
import shapely

from rasters import Affine, write_raster


class Grid(NamedTuple):
    crs: str
    transform: Affine
    shape: tuple

    def compute_centres(self):
        """Returns the x and y of every cell's centre."""
        rows, columns = np.indices(self.shape) + 0.5
        return self.transform * (columns, rows)

    def write(self, path, cells):
        return write_raster(path, cells, crs=self.crs, transform=self.transform)


def make_degree_grid(west, north, step, shape):
    return Grid("EPSG:4326", Affine(step, 0, west, 0, -step, north), shape)


def transform_points(source_crs, target_crs, x, y):
    return pyproj.Transformer.from_crs(source_crs, target_crs, always_xy=True).transform(x, y)


def write_layer(path, crs, geometries):
    """Writes Shapely `geometries` as a CSV layer, with a .prj file unless `crs` is None."""
    rows = (f'{index},"{shapely.to_wkt(shape, -1)}"\n' for index, shape in enumerate(geometries))
    Path(path).write_text("id,WKT\n" + "".join(rows))
    if crs:
        Path(path).with_suffix(".prj").write_text(pyproj.CRS(crs).to_wkt("WKT1_GDAL"))


def find_covered_cells(polygon, crs, x, y):
    """Returns whether `polygon`, which is in `crs`, contains each point (x, y) of that CRS."""
    shifts = (-720, -360, 0, 360, 720) if pyproj.CRS(crs).is_geographic else (0,)
    return np.any([shapely.intersects_xy(polygon, x + shift, y) for shift in shifts], axis=0)


def generate_star(rng, centre, radius):
    """Returns a random concave polygon about `centre`, with a hole."""
    angles = (np.arange(9) + rng.random(9) * 0.8) / 9 * 2 * np.pi
    offsets = radius * rng.uniform(0.5, 1, (9, 1)) * np.stack([np.cos(angles), np.sin(angles)], 1)
    return shapely.Polygon(centre + offsets, [centre + offsets / 5 + radius / 10])


def compute_zonal_columns(calc, *arguments, statistics="count,sum"):
    """Runs raster-calc zonal, and returns one array for each of the `statistics`."""
    table = calc.run("zonal", *arguments, "--stats", statistics).stdout
    rows = list(csv.DictReader(io.StringIO(table)))
    return [np.array([float(row[name] or "nan") for row in rows]) for name in statistics.split(",")]


def write_geolocated(path, cells, longitudes, latitudes):
    """Writes `cells` as the NetCDF variable v, with one- or two-dimensional coordinates."""
    has_axes = np.ndim(longitudes) == 1
    dimensions = ("lat", "lon") if has_axes else ("y", "x")
    with netCDF4.Dataset(path, "w") as file:
        for name, size in zip(dimensions, cells.shape, strict=True):
            file.createDimension(name, size)
        for name, values, unit in (("lon", longitudes, "east"), ("lat", latitudes, "north")):
            variable = file.createVariable(name, "f8", (name,) if has_axes else dimensions)
            variable.units = f"degrees_{unit}"
            variable[:] = values
        variable = file.createVariable("v", cells.dtype, dimensions)
        if not has_axes:
            variable.coordinates = "lon lat"
        variable[:] = cells
