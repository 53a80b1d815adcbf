"""Tests the index and query commands against brute force."""

import csv
import json
import os
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import shapely

from ranks import make_mpi_environment, run_mpirun, wait_until
from rasters import run_gdal

CENTRES = [(0, 0), (0, 51), (30, 0), (180, -17), (-180, 0), (45, 45), (100, 84)]


def write_points(path, points, first=0):
    """Writes (longitude, latitude) `points` as CSV, with IDs that count from `first`."""
    rows = (f"{first + i},{x!r},{y!r}\n" for i, (x, y) in enumerate(np.asarray(points).tolist()))
    Path(path).write_text("id,lon,lat\n" + "".join(rows))


def generate_points(rng, count=6000):
    """Returns clusters at CENTRES and uniform points. Some lie on integer degrees."""
    points = np.concatenate(
        [rng.normal(centre, 2, (count, 2)) for centre in CENTRES]
        + [rng.uniform((-180, -90), (180, 90), (count, 2))]
    )
    points[::7] = points[::7].round()
    points[:, 0] += 360 * np.select([points[:, 0] > 180, points[:, 0] < -180], [-1, 1], 0)
    return points.clip((-180, -90), (180, 90))


def query_rows(calc, *arguments):
    """Runs raster-calc query, and returns its CSV rows as dicts."""
    return list(csv.DictReader(calc.run("query", *arguments).stdout.splitlines(keepends=True)))


def query_ids(calc, *arguments):
    return sorted(int(row["id"]) for row in query_rows(calc, *arguments))


def find_inside(shape, points):
    """Returns the indices of the `points` in `shape`, with longitudes taken modulo 360."""
    hits = [
        shapely.intersects_xy(shape, points[:, 0] + turn, points[:, 1]) for turn in (-360, 0, 360)
    ]
    return np.flatnonzero(np.any(hits, axis=0)).tolist()


def make_star(rng, centre, size):
    """Returns a ring of 24 vertices at random distances of up to `size` from `centre`."""
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    ring = centre + size * rng.uniform(0.4, 1, (24, 1)) * np.stack(
        [np.cos(angles), np.sin(angles)], 1
    )
    return ring.round(3)


def wrap_longitudes(shape):
    """Returns the Shapely geometry `shape` with its longitudes wrapped into [-180, 180)."""
    return shapely.transform(
        shape, lambda xy: np.stack([((xy[:, 0] + 180) % 360 - 180).round(3), xy[:, 1]], 1)
    )


@pytest.fixture
def points(calc, rng):
    """Indexes random points into c.db, and returns their coordinates."""
    points = generate_points(rng)
    write_points("points.csv", points)
    calc.run("index", "points.csv", "-o", "c.db")
    return points


def test_random_polygons_match_brute_force(calc, rng, points):
    for centre in CENTRES:
        for size in (0.3, 5):
            shape = shapely.MultiPolygon(
                [
                    shapely.Polygon(
                        make_star(rng, centre, size), [make_star(rng, centre, size / 3)]
                    ),
                    shapely.Polygon(make_star(rng, np.subtract(centre, (0, 2.2 * size)), size)),
                ]
            )
            expected = find_inside(shape, points)
            assert expected
            assert query_ids(calc, "c.db", "--within", shape.wkt) == expected
            assert (
                query_ids(calc, "c.db", "--within", shapely.to_geojson(wrap_longitudes(shape)))
                == expected
            )


@pytest.mark.parametrize(
    ("argument_text", "polygon"),
    [
        ("-2,-1,1,2", shapely.box(-2, -1, 1, 2)),
        ("178,-18,-179,-15", shapely.box(178, -18, 181, -15)),
        ("-120,-30,120,30", shapely.box(-120, -30, 120, 30)),
        (shapely.box(-180, -90, 180, 90).wkt, shapely.box(-180, -90, 180, 90)),
        (shapely.box(-180, -3, 31, 0).wkt, shapely.box(-180, -3, 31, 0)),
        ("POLYGON((359 -1, 2 -1, 2 1, 359 1, 359 -1))", shapely.box(-1, -1, 2, 1)),
        ("POLYGON((0 83, 90 83, 180 83, -90 83, 0 83))", shapely.box(-180, 83, 180, 90)),
        ("POLYGON((0 -70, -120 -70, 120 -70, 0 -70))", shapely.box(-180, -90, 180, -70)),
        (
            "POLYGON((0 80, 120 80, -120 80, 0 80), (0 85, -120 85, 120 85, 0 85))",
            shapely.box(-180, 80, 180, 85),
        ),
        (
            "POLYGON((-2 -2, 2 2, 2 -2, -2 2, -2 -2))",
            shapely.from_wkt("MULTIPOLYGON(((-2 -2, 0 0, -2 2, -2 -2)), ((2 2, 0 0, 2 -2, 2 2)))"),
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_borders_poles_and_the_antimeridian(calc, points, argument_text, polygon):
    assert query_ids(calc, "c.db", "--within", argument_text) == find_inside(polygon, points)


def test_only_the_border_is_tested(calc, points):
    arguments = [
        "query",
        "c.db",
        "--within",
        "-3.1,-3.1,3.1,3.1",
        "--explain",
        "--report",
        "r.json",
    ]
    assert "scanned" in calc.run(*arguments).stdout
    (counts,) = json.loads(Path("r.json").read_text())["catalogues"]
    assert counts["kept"] == len(find_inside(shapely.box(-3.1, -3.1, 3.1, 3.1), points))
    assert counts["tested"] < counts["kept"] / 2
    assert counts["scanned"] < 1.2 * counts["kept"]


def test_nearest(calc, points):
    def to_unit_vectors(degrees):
        x, y = np.radians(degrees).T
        return np.stack([np.cos(x) * np.cos(y), np.sin(x) * np.cos(y), np.sin(y)], -1)

    for centre in [*CENTRES, (-179.99, -17.2), (10, -89.5), (-100, 20)]:
        chords = np.linalg.norm(to_unit_vectors(points) - to_unit_vectors(np.array(centre)), axis=1)
        metres = 2 * 6371008.8 * np.arcsin(chords / 2)
        rows = query_rows(calc, "c.db", "--nearest", "{},{}".format(*centre), "-k", 300)
        found = [float(row["distance_m"]) for row in rows]
        np.testing.assert_allclose(found, np.sort(metres)[:300], atol=0.01)
        np.testing.assert_allclose(found, metres[[int(row["id"]) for row in rows]], atol=0.01)
    (row,) = query_rows(calc, "c.db", "--nearest", "0,0", "--within", "20,-5,40,5")
    assert 20 <= float(row["lon"]) < 26


CLEAN = (
    "name,code,depth,longitude,latitude\n"
    'São Bento,007,-1.5,-9.15,38.71\n"Pier ""A"", east",12,2,-9.1,38.7\n#3,,,-9,38.5\n'
)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffWells of 2024;;;;\r\n\r\nname;code;depth;longitude;latitude\r\n"
        "São Bento;007;-1,5;-9,15;38,71\r\n"
        ';;;;\r\n"Pier ""A"", east";12;2;-9,1;38,7\r\n#3;;;-9;38,5\r\n',
        "name\tcode\tdepth\tlongitude\tlatitude\n\t\tm\tdegrees_east\tdegrees_north\n"
        'São Bento\t007\t-1.5\t\u22129.15\t38.71\nPier "A", east\t12\t2\t-9.1\t38.7\n'
        "#3\t\t\t-9\t+38.5\nLost\t1\t1\tNA\t\n",
    ],
)
def test_table_dialects(calc, text):
    for name, content in (("clean", CLEAN), ("own", text)):
        Path(f"{name}.csv").write_text(content, newline="")
        calc.run("index", f"{name}.csv", "-o", f"{name}.db")
    assert query_rows(calc, "own.db") == query_rows(calc, "clean.db")
    assert sorted(query_rows(calc, "own.db"), key=str) == sorted(
        csv.DictReader(CLEAN.splitlines()), key=str
    )


@pytest.mark.parametrize(
    "header",
    [
        "Latitude,Longitude",
        "LAT,lng",
        "lat (deg),Long (deg)",
        "y,x",
        "decimalLatitude,decimalLongitude",
    ],
)
def test_headers(calc, header):
    Path("a.csv").write_text(f"{header},id\n38,-9,1\n-9,38,2\n")
    calc.run("index", "a.csv", "-o", "c.db")
    assert query_ids(calc, "c.db", "--within", "-10,37,-8,39") == [1]


@pytest.mark.parametrize(
    ("text", "status", "cause"),
    [
        ("a,b\n1,2\n", 2, "--columns"),
        ("lon,lat\n1,2\nabout 3,4\n", 1, "line 3: 'about 3'"),
        ("x,y\n500000,4000000\n", 1, "--crs"),
        ("lon,lat\n1,2\n1,5,2,5\n", 1, "line 3: the row has 4 fields"),
        ('lon,lat,name\n1,2,"open\n3,4,b\n', 1, "quote"),
    ],
)
def test_a_bad_table_changes_nothing(calc, points, text, status, cause):
    write_points("more.csv", [(1, 2)])
    Path("bad.csv").write_text(text)
    assert cause in calc.assert_exit_code(status, "index", "more.csv", "bad.csv", "-o", "c.db")
    assert cause in calc.assert_exit_code(status, "index", "bad.csv", "-o", "new.db")


def test_columns_dates_and_other_formats(calc):
    Path("a.csv").write_text(
        'E,N,Date,Time,note,k\n500000,4000000,13/06/2024,23:30,"=1+1\nmore",3\n500100,4000000,01/07/2024,00:10,b,-4\n500200,4000000,,,c,\n'
    )
    calc.run("index", "a.csv", "--columns", "E,N", "--crs", "EPSG:32633", "-o", "c.db")
    result = calc.run("query", "c.db", "--to", "2024-06")
    assert [row["note"] for row in csv.DictReader(result.stdout.splitlines(keepends=True))] == [
        "'=1+1\nmore"
    ]
    assert "1 row without a date" in result.stderr
    assert [row["k"] for row in query_rows(calc, "c.db", "--from", "2024-07-01T00:05")] == ["-4"]

    calc.run("query", "c.db", "-o", "all.gpkg")
    run_gdal("ogr2ogr", "-t_srs", "EPSG:3857", "moved.gpkg", "all.gpkg")
    calc.run("index", "moved.gpkg", "-o", "d.db")
    calc.run("query", "d.db", "--nearest", "15,36.14472", "-o", "one.geojson")
    (feature,) = json.loads(Path("one.geojson").read_text())["features"]
    assert feature["geometry"]["coordinates"] == pytest.approx([15, 36.144718], abs=1e-6)
    assert (feature["properties"]["note"], feature["properties"]["k"]) == ("=1+1\nmore", 3)


def test_reindexing_adds_updates_and_prunes(calc):
    write_points("a.csv", [(1, 1), (2, 2)])
    write_points("b.csv", [(3, 3)], 10)
    calc.run("index", "a.csv", "-o", "c.db")
    assert "1 file had not changed" in calc.run("index", "./a.csv", "b.csv", "-o", "c.db").stderr
    assert {row["id"]: row["source"] for row in query_rows(calc, "c.db")} == {
        "0": "a.csv",
        "1": "a.csv",
        "10": "b.csv",
    }
    write_points("a.csv", [(5, 5)], 20)
    calc.run("index", "*.csv", "-o", "c.db")
    assert query_ids(calc, "c.db") == [10, 20]
    Path("b.csv").unlink()
    calc.run("index", "--prune", "-o", "c.db")
    assert query_ids(calc, "c.db") == [20]


@pytest.mark.parametrize("sent_signal", [signal.SIGKILL, signal.SIGINT])
def test_a_crash_loses_nothing(calc, rng, points, sent_signal):
    size = Path("c.db").stat().st_size
    write_points("points.csv", generate_points(rng, 60_000))
    with subprocess.Popen([calc.program, "index", "points.csv", "-o", "c.db"]) as process:
        wait_until(lambda: Path("c.db").stat().st_size > size)
        process.send_signal(sent_signal)
    assert process.returncode == -sent_signal
    assert query_ids(calc, "c.db", "--within", "-2,-1,1,2") == find_inside(
        shapely.box(-2, -1, 1, 2), points
    )
    assert query_ids(calc, "c.db") == list(range(len(points)))


def test_other_files_and_later_formats_are_not_modified(calc):
    write_points("a.csv", [(1, 1)])
    with closing(sqlite3.connect("other.db")) as other:
        other.execute("CREATE TABLE precious(x)")
    assert "--overwrite" in calc.assert_exit_code(1, "index", "a.csv", "-o", "other.db")
    assert "not a catalogue" in calc.assert_exit_code(1, "query", "other.db")
    calc.run("index", "a.csv", "-o", "c.db")
    assert "no polygon" in calc.assert_exit_code(2, "query", "c.db", "--within", "POINT(1 2)")
    assert "existing file" in calc.assert_exit_code(2, "query", "c.db", "--within", "farm.gpkg")
    with closing(sqlite3.connect("c.db")) as catalogue:
        assert catalogue.execute("PRAGMA user_version").fetchone() == (1,)
        catalogue.execute("PRAGMA user_version = 2")
    assert "version 2" in calc.assert_exit_code(1, "index", "a.csv", "-o", "c.db")


def test_a_catalogue_of_format_version_1_opens_and_updates(calc):
    """Tessar 0.1 wrote the dumped catalogue, from two dated points and one dated raster."""
    with closing(sqlite3.connect("c.db")) as database:
        database.executescript(Path(__file__).with_name("catalogue_version_1.sql").read_text())
    rows = query_rows(calc, "c.db", "--within", "14,36,16,37", "--from", "2024-06")
    assert [(row["path"], row["name"], row["depth"]) for row in rows] == [
        ("s_20240601.tif", "", ""),
        ("", "north", "12.5"),
    ]
    assert query_rows(calc, "c.db", "--nearest", "-9,38")[0]["name"] == "Lisbon"
    write_points("more.csv", [(1, 1)])
    calc.run("index", "more.csv", "-o", "c.db")
    assert len(query_rows(calc, "c.db")) == 4


def test_each_rank_searches_the_catalogues_that_it_has(calc, rng):
    points = generate_points(rng, 900)
    for number, name in enumerate("abc"):
        Path(name).mkdir()
        write_points(f"{name}/points.csv", points[number * 2400 :][:2400], number * 2400)
        calc.run("index", f"{name}/points.csv", "-o", f"{name}/{name}.db")
    arguments = [calc.program, "query", "a.db", "b.db", "c.db", "--within", "-1,-20,181,1"]
    ranks = [["-n", 1, "--wdir", os.path.realpath(name), *arguments] for name in "abc"]
    result = run_mpirun(*ranks, env=make_mpi_environment(4))
    found = sorted(int(row["id"]) for row in csv.DictReader(result.stdout.splitlines()))
    assert found == find_inside(shapely.box(-1, -20, 181, 1), points), result.stderr
    assert (
        "c.db: no rank has such a file"
        in run_mpirun(*ranks[:2], env=make_mpi_environment(4)).stderr
    )


def test_a_csv_query_does_not_load_gdal(calc, points):
    Path("area.geojson").write_text(shapely.to_geojson(shapely.box(0, 0, 1, 1)))
    arguments = ["query", "c.db", "--within", "area.geojson", "-o"]
    traced = os.environ | {"LD_DEBUG": "files"}
    assert "libgdal" not in calc.run(*arguments, "a.csv", env=traced).stderr
    assert "libgdal" in calc.run(*arguments, "a.gpkg", env=traced).stderr


def test_one_bad_date_leaves_the_others_dated(calc):
    dates = ("2024-06-01", "06/15/2024", "06/16/2024", "unknown")
    Path("p.csv").write_text("lon,lat,date\n" + "".join(f"1,2,{date}\n" for date in dates))
    assert "'unknown' is not a date" in calc.run("index", "p.csv", "-o", "c.db").stderr
    assert len(query_rows(calc, "c.db", "--from", "2024")) == 3


def test_columns_may_be_named_in_any_script(calc):
    Path("a.csv").write_text("id,经度,纬度\n7,116.4,39.9\n")
    calc.run("index", "a.csv", "--columns", "经度,纬度", "-o", "a.db")
    assert "116.4" in calc.run("query", "a.db", "--within", "116,39,117,40").stdout
