"""Tests the footprints of catalogued rasters, and their mosaics as an input."""

import csv
from pathlib import Path

import numpy as np
import pytest
import shapely

from earth import Grid, make_degree_grid, write_layer
from ranks import make_mpi_environment
from rasters import (
    GRID,
    Affine,
    add_nodata,
    assert_rasters_equal,
    compute_raster,
    read_properties,
    read_raster,
    run_gdal,
    write_polygons,
    write_raster,
)

DAYS = ["20240520", "20240610", "20240705"]


def query_file_names(calc, *arguments):
    """Queries the catalogue c.db, and returns the file names of the matching scenes."""
    rows = csv.DictReader(calc.run("query", "c.db", *arguments).stdout.splitlines())
    return [Path(row["path"]).name for row in rows]


@pytest.fixture
def daily_mosaics(calc, rng):
    """Indexes two overlapping tiles per day into c.db. Returns each day's mosaic of band B04."""
    mosaics = []
    for day in DAYS:
        tiles = np.ma.masked_all((2, 50, 140), "uint16")
        for tile, left in enumerate((0, 60)):
            for band in ("B08", "B04"):
                cells = add_nodata(rng, rng.integers(1, 9000, (50, 80)).astype("uint16"))
                write_raster(
                    f"scenes/T{tile}_{day}_{band}.tif",
                    cells,
                    0,
                    transform=GRID * Affine.translation(left, 0),
                )
            tiles[tile, :, left : left + 80] = cells
        mosaics.append(np.ma.where(tiles.mask[0], tiles[1], tiles[0]))
    calc.run("index", "scenes/*.tif", "-o", "c.db")
    return np.ma.stack(mosaics)


def test_scenes_of_one_time_are_one_layer(calc, daily_mosaics):
    assert_rasters_equal(compute_raster(calc, "s", "s=c.db:*_B04*"), daily_mosaics)
    assert read_properties("out.tif", "dtypes", "descriptions", "transform") == [
        ("uint16",) * 3,
        ("2024-05-20", "2024-06-10", "2024-07-05"),
        GRID,
    ]
    assert_rasters_equal(
        compute_raster(calc, "median(s)", "s=c.db:*_B04*", "--from", "2024-06"),
        np.ma.median(daily_mosaics[1:], 0),
    )
    assert_rasters_equal(
        compute_raster(calc, "count(n + r)", "n=c.db:*_B08*", "r=c.db:*_B04*")
        <= daily_mosaics.count(0),
        np.ones((50, 140), bool),
    )
    assert_rasters_equal(
        compute_raster(
            calc, "max(s)", "s=c.db:*_B04*", "--hosts", "localhost:2", env=make_mpi_environment(4)
        ),
        daily_mosaics.max(0),
    )


def test_only_the_scenes_in_the_area_are_opened(calc, daily_mosaics):
    for path in Path("scenes").glob("T0_*"):
        path.write_text("gone bad")
    write_polygons("farm.json", [([(100, 10), (130, 10), (130, 40), (100, 40)], {})])
    arguments = ["mean(s)", "s=c.db:*_B04*", "--to", "2024-06"]
    assert_rasters_equal(
        compute_raster(calc, *arguments, "--clip", "farm.json"),
        daily_mosaics[:2, 10:40, 100:130].mean(0),
    )
    write_raster(
        "grid.tif", np.zeros((30, 30), "uint8"), transform=GRID * Affine.translation(100, 10)
    )
    assert_rasters_equal(
        compute_raster(calc, *arguments, "g=grid.tif", "--like", "g"),
        daily_mosaics[:2, 10:40, 100:130].mean(0),
    )


def test_a_catalogue_moves_with_its_directory(calc, daily_mosaics):
    Path("moved").mkdir()
    for name in ("scenes", "c.db"):
        Path(name).rename(f"moved/{name}")
    assert_rasters_equal(compute_raster(calc, "s[0]", "s=moved/c.db:*_B04*"), daily_mosaics[0])


def test_invalid_scene_selections(calc, daily_mosaics):
    assert "select one with a pattern" in calc.assert_exit_code(2, "s", "s=c.db", "-o", "a.tif")
    assert "no such raster" in calc.assert_exit_code(1, "s", "s=c.db:*_B99*", "-o", "a.tif")
    assert "none of its 6" in calc.assert_exit_code(
        1, "s", "s=c.db:*_B04*", "--from", "2025", "-o", "a.tif"
    )
    assert "select" in calc.assert_exit_code(
        2, "s", "s=scenes/T0*B04.tif", "--from", "2024", "-o", "a.tif"
    )


def test_tiles_of_other_types_and_zones(calc, rng):
    first = write_raster("a.tif", rng.integers(1, 99, (40, 40)).astype("int16"), -1, scales=[0.5])
    write_raster(
        "b_own.tif", np.full((40, 40), 7.25, "float32"), transform=GRID * Affine.translation(30, 0)
    )
    run_gdal("gdalwarp", "-t_srs", "EPSG:32634", "-dstnodata", "-5", "b_own.tif", "b.tif")
    calc.run("index", "a.tif", "b.tif", "-o", "c.db")
    cells = compute_raster(calc, "s", "s=c.db")
    column, row = map(round, ~read_properties("out.tif", "transform") * (GRID * (0, 0)))
    assert_rasters_equal(cells[row : row + 40, column : column + 40], first / 2)
    assert_rasters_equal(
        cells[row + 2 : row + 38, column + 40 : column + 68], np.full((36, 28), 7.25)
    )


def test_footprints(calc):
    cells = np.zeros((100, 100), "uint8")
    write_raster(
        "fiji.tif", cells, crs="EPSG:32760", transform=Affine(2000, 0, 750_000, 0, -2000, 8_200_000)
    )
    write_raster(
        "pole.tif",
        cells,
        crs="EPSG:3031",
        transform=Affine(10_000, 0, -500_000, 0, -10_000, 500_000),
    )
    write_raster("east.tif", cells, crs="EPSG:4326", transform=Affine(0.1, 0, 350, 0, -0.1, 55))
    write_raster(
        "turned.tif", cells, crs="EPSG:4326", transform=Affine(0.01, 0.01, 20, 0.01, -0.01, 0)
    )
    write_raster("globe.tif", cells, crs="EPSG:4326", transform=Affine(3.6, 0, -1.8, 0, -1.82, 91))
    write_raster(
        "oval.tif",
        cells,
        crs="ESRI:54009",
        transform=Affine(361_000, 0, -18_050_000, 0, -181_000, 9_050_000),
    )
    calc.run("index", "*.tif", "-o", "c.db")
    for box, names in {
        "179.8,-17.1,179.9,-17": ["fiji.tif"],
        "-179.9,-17.1,-179.8,-17": ["fiji.tif"],
        "100,-89,101,-88": ["pole.tif"],
        "-5,50,-4,51": ["east.tif"],
        "20.9,-0.1,21,0": ["turned.tif"],
        "20,0.8,20.1,0.9": [],
        "0,-17.1,1,-17": [],
    }.items():
        assert query_file_names(calc, "--within", box) == sorted([*names, "globe.tif", "oval.tif"])


def test_many_footprints_match_brute_force(calc, rng):
    corners, sides = rng.uniform(-6, 6, (400, 2)), 10 ** rng.uniform(-2, 0.7, 400)
    for i, ((x, y), side) in enumerate(zip(corners, sides, strict=True)):
        Path(f"{i:03}.vrt").write_text(
            f'<VRTDataset rasterXSize="1" rasterYSize="1"><SRS>EPSG:4326</SRS>'
            f"<GeoTransform>{x}, {side}, 0, {y + side}, 0, {-side}</GeoTransform>"
            '<VRTRasterBand band="1"/></VRTDataset>'
        )
    calc.run("index", "*.vrt", "-o", "c.db")
    for low in rng.uniform(-4, 4, (8, 2)):
        high = low + 10 ** rng.uniform(-3, 0.5)
        touch = ((corners <= high) & (corners + sides[:, None] >= low)).all(axis=1)
        assert query_file_names(calc, "--within", ",".join(map(str, [*low, *high]))) == [
            f"{i:03}.vrt" for i in np.flatnonzero(touch)
        ]


def test_real_rasters_and_blocks(calc, real_rasters):
    calc.run("split", real_rasters / "dem_mthood_utm.tif", "-o", "blocks", "--size", 64)
    year = f"{real_rasters}/bcsd_monthly_1999.nc:tas"
    calc.run(
        "index",
        real_rasters / "s1_grd_gcps.tif",
        real_rasters / "saomiguel_eudem.tif",
        real_rasters / "landcover_nlcd2011_zion.tif",
        year,
        "blocks",
        "-o",
        "c.db",
    )
    assert query_file_names(calc, "--within", real_rasters / "zones_zion.gpkg") == [
        "landcover_nlcd2011_zion.tif"
    ]
    assert query_file_names(calc, "--within", real_rasters / "saomiguel_zones.gpkg") == [
        "saomiguel_eudem.tif"
    ]
    assert query_file_names(calc, "--within", "-122,45,-121,46") == ["blocks"]
    point = read_properties(real_rasters / "s1_grd_gcps.tif", "gcps")[0][100]
    assert query_file_names(
        calc, "--within", f"{point.x},{point.y},{point.x + 0.01},{point.y + 0.01}"
    ) == ["s1_grd_gcps.tif"]
    summer = compute_raster(calc, "t[5:8]", f"t={year}")
    calc.run("t", "t=c.db:bcsd*", "--from", "1999-06", "--to", "1999-08", "-o", "summer.tif")
    assert_rasters_equal(read_raster("summer.tif"), summer)


def test_the_finest_scene_gives_the_grid_and_undated_ones_are_named(calc, rng):
    write_raster("S_20240101.tif", np.zeros((5, 5), "uint8"), transform=GRID * GRID.scale(2))
    fine = write_raster("S_20240201.tif", rng.integers(0, 99, (10, 10), "uint8"))
    write_raster("undated.tif", fine)
    calc.run("index", "*.tif", "-o", "c.db")
    messages = calc.run("max(s)", "s=c.db", "--from", "2024", "-o", "out.tif").stderr
    assert_rasters_equal(read_raster("out.tif"), fine)
    assert "skipped 1 scene without a date" in messages


def test_a_lists_scale_and_offset_survive_indexing(calc):
    write_raster("b4.tif", np.full((8, 8), 1800, "uint16"))
    calc.run("index", "b4.tif", "-o", "c.db")
    for offset, expected in ((-0.1, 0.08), (0, 0.18)):
        Path("list.csv").write_text(f"path,time,scale,offset\nb4.tif,2024-01-05,0.0001,{offset}\n")
        calc.run("index", "b4.tif", "list.csv", "-o", "c.db")
        Path("found.csv").write_text(calc.run("query", "c.db").stdout)
        for name in ("c.db", "found.csv"):
            np.testing.assert_allclose(compute_raster(calc, "r", f"r={name}"), expected, rtol=1e-6)
    assert compute_raster(calc, "r", "r=c.db", "--input", "r:scale=2").max() == 3600


@pytest.mark.parametrize("name", ["list.csv", "c.db"])
@pytest.mark.parametrize(
    ("scenes", "layer_count", "max_count"),
    [
        ([(0, "10:17:01"), (6, "10:17:05")], 1, 1),
        ([(6, "10:21:00"), (0, "10:17:01"), (3, "11:58:00")], 2, 2),
        ([(0, "10:00:00"), (6, "10:00:00"), (6, "10:05:00"), (0, "10:05:00")], 2, 2),
        ([(0, "10:00:00"), (0, "10:01:00"), (0, "10:02:00")], 3, 3),
    ],
)
def test_scenes_of_one_overpass_are_one_layer(calc, name, scenes, layer_count, max_count):
    rows = ["path,time"]
    for index, (left, time) in enumerate(scenes):
        transform = GRID * Affine.translation(left, 0)
        write_raster(f"t{index}.tif", np.ones((8, 8), "uint8"), transform=transform)
        rows.append(f"t{index}.tif,2024-01-05T{time}Z")
    Path("list.csv").write_text("\n".join(rows))
    calc.run("index", "list.csv", "-o", "c.db")
    layers = np.ma.array(compute_raster(calc, "s", f"s={name}"), ndmin=3)
    assert layers.shape == (layer_count, 8, 8 + max(left for left, _ in scenes))
    assert layers.count(axis=0).max() == max_count


def test_scenes_across_the_antimeridian_and_around_a_pole(calc):
    for name, west in (("east", 176), ("west", -180)):
        make_degree_grid(west, -76, 1, (4, 4)).write(f"{name}.tif", np.ones((4, 4), "uint8"))
    calc.run("index", "east.tif", "west.tif", "-o", "c.db")
    assert compute_raster(calc, "s", "s=c.db").shape == (4, 8)
    write_layer("disc.csv", "EPSG:3031", [shapely.Point(0, 0).buffer(1.31e6)])
    assert calc.run("global_count(s)", "s=c.db", "--clip", "disc.csv").stdout.split() == ["16"]
    assert query_file_names(calc, "--within", "disc.csv") == ["east.tif", "west.tif"]

    polar = Grid("EPSG:3031", Affine(1e5, 0, -15e5, 0, -1e5, 15e5), (30, 30))
    polar.write("polar.tif", np.ones(polar.shape, "uint8"))
    make_degree_grid(0, 90, 1, (180, 360)).write("world.tif", np.zeros((180, 360), "uint8"))
    calc.run("index", "polar.tif", "-o", "c.db")
    assert (
        compute_raster(calc, "s", "s=c.db", "w=world.tif", "--like", "w")[-12:].count() == 12 * 360
    )
