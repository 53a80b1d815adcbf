"""Small rasters as masked arrays, through rasterio."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio

from conftest import capture_output, require

Affine = rasterio.Affine

UTM = "EPSG:32633"
GRID = Affine(10, 0, 500_000, 0, -10, 4_000_000)
no_georeferencing = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def write_raster(path, cells, nodata=None, **options):
    """Writes and returns `cells`. Masked cells become `nodata`, or else go in a mask band."""
    cells = np.ma.array(cells, ndmin=3)
    keys = ("scales", "offsets", "descriptions", "colorinterp")
    properties = {key: options.pop(key) for key in keys if key in options}
    count, height, width = cells.shape
    options = {"driver": "GTiff", "crs": UTM, "transform": GRID, "dtype": cells.dtype} | options
    Path(path).parent.mkdir(exist_ok=True, parents=True)
    size = {"count": count, "height": height, "width": width}
    with rasterio.open(path, "w", nodata=nodata, **size, **options) as file:
        for key, value in properties.items():
            setattr(file, key, value)
        file.write(cells.data if nodata is None else cells.filled(nodata))
        if nodata is None and np.ma.is_masked(cells):
            file.write_mask(~cells.mask[0])
    return cells[0] if count == 1 else cells


def read_raster(path):
    """Returns a file's cells as a masked array: 2-D for one band, or else 3-D."""
    with rasterio.open(path) as file:
        cells = file.read(masked=True)
    return cells[0] if len(cells) == 1 else cells


def read_properties(path, *names):
    """Returns the rasterio dataset attributes `names`: one value, or a list of several."""
    with rasterio.open(path) as file:
        values = [getattr(file, name) for name in names]
    return values[0] if len(values) == 1 else values


def make_row(values, dtype):
    """Returns a raster of one row, masked where a value is None."""
    cells = np.array([[0 if value is None else value for value in values]], dtype)
    return np.ma.array(cells, mask=[[value is None for value in values]])


def add_nodata(rng, cells, fraction=0.2):
    """Returns `cells` with a random `fraction` of them masked."""
    return np.ma.array(cells, mask=rng.random(cells.shape) < fraction)


def assert_rasters_equal(actual, expected, rtol=0, atol=0, label=""):
    """Asserts equal NoData masks and equal valid cells. An expected NaN stands for NoData."""
    expected = np.ma.array(expected)
    invalid = np.ma.getmaskarray(expected) | np.isnan(expected.data)
    assert actual.shape == expected.shape, label
    np.testing.assert_array_equal(np.ma.getmaskarray(actual), invalid, f"validity of {label}")
    pair = actual.data[~invalid], expected.data[~invalid]
    if rtol or atol:
        np.testing.assert_allclose(*pair, rtol, atol, err_msg=label)
    else:
        np.testing.assert_array_equal(*pair, label)


def compute_raster(calc, *arguments, **options):
    """Runs raster-calc with the output out.tif, and returns that file's cells."""
    calc.run(*arguments, "-o", "out.tif", "--overwrite", **options)
    return read_raster("out.tif")


def assert_expressions_equal(calc, table, *arguments, rtol=0, atol=0):
    """Computes each expression of `table` in one job, and compares it with its expected cells."""
    script = "\n".join(f"r{i} = {expression}" for i, expression in enumerate(table))
    outputs = [argument for i in range(len(table)) for argument in ("-o", f"r{i}=r{i}.tif")]
    calc.run(script, *arguments, *outputs, "--overwrite")
    failures = []
    for i, (expression, expected) in enumerate(table.items()):
        try:
            assert_rasters_equal(read_raster(f"r{i}.tif"), expected, rtol, atol, expression)
        except AssertionError as failure:
            failures.append(str(failure))
    assert not failures, "\n".join(failures)


def run_gdal(program, *arguments):
    """Runs one of GDAL's programs, and returns its standard output."""
    require(shutil.which(program), f"{program} is not installed")
    return capture_output(program, *arguments)


def run_gdalwarp_onto(grid_path, path, method, *options):
    """Returns the raster `path` as gdalwarp resamples it exactly onto the grid of `grid_path`."""
    crs, bounds, (height, width) = read_properties(grid_path, "crs", "bounds", "shape")
    grid = ["-t_srs", crs, "-te", *bounds, "-ts", width, height]
    output = ["-ot", "Float64", "-dstnodata", "nan", "-overwrite", path, "gdalwarp.tif"]
    run_gdal("gdalwarp", "-et", 0, "-r", method, *grid, *options, *output)
    return read_raster("gdalwarp.tif")


def make_control_points(shape, west=15.0):
    """Returns the control points, in WGS 84, of a rotated and bent swath of about 10 m cells."""
    return [
        rasterio.control.GroundControlPoint(
            row,
            column,
            west + 1.1e-4 * column - 2e-5 * row + 1e-4 * np.sin(column / 90 + row / 70),
            36 - 2e-5 * column - 9e-5 * row,
        )
        for row in np.linspace(0, shape[0], 5)
        for column in np.linspace(0, shape[1], 7)
    ]


def write_polygons(path, features, grid=GRID):
    """Writes (ring of (column, row), fields) pairs as GeoJSON in UTM. Returns the geometries."""
    collection = {
        "type": "FeatureCollection",
        "crs": {"type": "name", "properties": {"name": UTM}},
        "features": [
            {
                "type": "Feature",
                "properties": fields,
                "geometry": {
                    "type": "Polygon",
                    "coordinates": [[grid * point for point in [*ring, ring[0]]]],
                },
            }
            for ring, fields in features
        ],
    }
    Path(path).write_text(json.dumps(collection))
    return [feature["geometry"] for feature in collection["features"]]
