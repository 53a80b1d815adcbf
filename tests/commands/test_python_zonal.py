"""tessar.zonal, and geometries as `zones` and `clip`."""

import json
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

import tessar
from rasters import GRID, UTM, assert_rasters_equal, write_raster

pytestmark = pytest.mark.usefixtures("calc")

WINDOWS = [np.s_[2:9, 3:12], np.s_[5:20, 10:14]]
BOXES = [
    shapely.box(*GRID * (columns.start, rows.stop), *GRID * (columns.stop, rows.start))
    for rows, columns in WINDOWS
]


@pytest.fixture
def cells(rng):
    return write_raster("a.tif", rng.random((25, 30)))


def test_geometries_are_zones_in_the_grids_crs(cells):
    table = tessar.zonal("2 * a", a="a.tif", zones=[*BOXES, None], stats=["count", "mean"])
    expected = {
        "zone": [0, 1, 2],
        "count": [63, 60, 0],
        "mean": [*(2 * cells[window].mean() for window in WINDOWS), np.nan],
    }
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected))
    in_memory = tessar.zonal("2 * a", a=cells, transform=GRID, zones=BOXES, stats="count,mean")
    pd.testing.assert_frame_equal(in_memory, table[:2])


def test_a_geodataframe_brings_its_crs_and_ids(cells):
    frame = geopandas.GeoDataFrame({"name": ["=007", "b"]}, ["p", "q"], geometry=BOXES, crs=UTM)
    frame = frame.to_crs(4326)
    table = tessar.zonal("a", a="a.tif", zones=frame, id="name", stats="max")
    assert table.to_dict("list") == {
        "name": ["=007", "b"],
        "max": [cells[window].max() for window in WINDOWS],
    }
    assert tessar.zonal("a", a="a.tif", zones=frame.geometry).zone.tolist() == ["p", "q"]
    Path("zones.geojson").write_text(json.dumps(frame.__geo_interface__))
    from_file = tessar.zonal("a", a="a.tif", zones="zones.geojson", id="name", stats="max")
    pd.testing.assert_frame_equal(from_file, table)
    with pytest.raises(tessar.UsageError, match="no column 'nmae'"):
        tessar.zonal("a", a="a.tif", zones=frame, id="nmae")


def test_arrays_of_zones_and_weights_match_pandas(rng):
    stack, weights, zones = rng.random((2, 6, 7)), rng.random((6, 7)), rng.integers(3, 6, (6, 7))
    table = tessar.zonal(
        "s", s=stack, zones=zones, weights=weights, stats="sum", times="2024-01-01/1day"
    )
    sums = pd.DataFrame((stack * weights).reshape(2, -1).T).groupby(zones.ravel()).sum()
    np.testing.assert_allclose(table.pivot_table("sum", "zone", "time"), sums)
    assert table.time.dt.day.tolist() == [1, 2] * 3


def test_labelled_zones_are_warped_onto_the_grid(cells):
    array = tessar.open("a.tif")
    zones = (array[:24] * 0 + (array.x > array.x[9])).coarsen(y=2, x=2).mean()
    table = tessar.zonal("a", a=array, zones=zones, stats="sum")
    np.testing.assert_allclose(table["sum"], [cells[:24, :10].sum(), cells[:24, 10:].sum()])


@pytest.mark.parametrize(
    "convert",
    [lambda box: box, shapely.geometry.mapping, lambda box: geopandas.GeoSeries(box, crs=UTM)],
)
def test_a_geometry_clips(cells, convert):
    clipped = tessar.calc("a", a="a.tif", clip=convert(BOXES[0]))
    assert_rasters_equal(clipped, cells[WINDOWS[0]])
    array = tessar.open("a.tif")
    assert tessar.calc("a", a=array, clip=convert(BOXES[0])).equals(
        array[WINDOWS[0]].drop_vars("spatial_ref")
    )
