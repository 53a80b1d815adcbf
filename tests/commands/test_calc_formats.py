"""Cases in which GDAL, with its defaults, would silently lose or change data."""

import json
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest

from rasters import (
    Affine,
    assert_rasters_equal,
    compute_raster,
    no_georeferencing,
    read_raster,
    write_raster,
)


def read_features(path):
    return json.loads(Path(path).read_text())["features"]


def test_datums_with_same_ellipsoid_are_distinct(calc):
    place = Affine(0.01, 0, 12, 0, -0.01, 42)
    for code in (4230, 4265):
        write_raster(f"{code}.tif", np.ones((4, 4), "uint8"), crs=f"EPSG:{code}", transform=place)
    assert "CRS" in calc.assert_exit_code(1, "a + b", "a=4230.tif", "b=4265.tif", "-o", "out.tif")


def test_interrupted_download_is_an_error(calc):
    table = b"lon,lat\n" + b"1.0,2.0\n" * 300_000

    class Server(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path == "/p.csv" else 404)
            self.send_header("Content-Length", len(table))
            self.end_headers()

        def do_GET(self):
            first, last = map(int, self.headers.get("Range", "bytes=1-1")[6:].split("-"))
            part = table[first : last + 1] if first == 0 else b""
            self.send_response(206 if part else 403)
            self.send_header("Content-Range", f"bytes={first}-{last}/{len(table)}")
            self.send_header("Content-Length", len(part))
            self.end_headers()
            self.wfile.write(part)

    with HTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"/vsicurl/http://127.0.0.1:{server.server_port}/p.csv"
        assert "cannot copy the" in calc.assert_exit_code(1, "index", address, "-o", "c.db")
        server.shutdown()


def test_codec_failure_on_worker_thread_is_an_error(calc):
    write_raster("a.tif", np.ones((1500, 1500), "uint8"))
    assert (
        "WEBP"
        in calc.assert_exit_code(
            1, "a", "a=a.tif", "-o", "out.tif", "--co", "COMPRESS=WEBP"
        ).upper()
    )


def test_rejects_truncated_envi_file(calc, sar):
    write_raster("a.dat", np.full((50, 50), 7, "complex64"), driver="ENVI")
    assert compute_raster(calc, "abs(a)", "a=a.dat").min() == 7
    Path("a.dat").write_bytes(Path("a.dat").read_bytes()[:15_000])
    assert "truncated" in calc.assert_exit_code(1, "global_min(abs(a))", "a=a.dat")
    assert "truncated" in sar.assert_echo_rejected(1, "a.dat")


def test_overwriting_geopackage_removes_stale_journal(calc):
    write_raster("a.tif", np.arange(12, dtype="uint8").reshape(3, 4))
    calc.run("a > 5", "a=a.tif", "-o", "p.gpkg")
    with closing(sqlite3.connect("p.gpkg")) as editor:
        editor.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes(text)")
        journal = Path("p.gpkg-wal").read_bytes()
    Path("p.gpkg-wal").write_bytes(journal)
    calc.run("a", "a=a.tif", "-o", "p.gpkg", "--overwrite")
    assert not Path("p.gpkg-wal").exists()
    with closing(sqlite3.connect("p.gpkg")) as reader:
        assert reader.execute("SELECT count(*) FROM p").fetchone() == (12,)


@no_georeferencing
@pytest.mark.parametrize("name", ["out.dat", "out.asc", "out.jp2", "out.nc"])
def test_signed_bytes_and_noise_keep_their_values(calc, rng, name):
    a = write_raster("a.tif", rng.integers(-100, 100, (200, 200), "int8"))
    calc.run("a", "a=a.tif", "-o", name)
    assert_rasters_equal(compute_raster(calc, "int16(a)", f"a={name}"), a)


def test_polygonize_distinguishes_adjacent_floats(calc):
    write_raster("a.tif", np.array([[2e6, 2e6 + 1, 0.0, -0.0, np.nan]], "float32"))
    calc.run("a", "a=a.tif", "-o", "p.geojson")
    assert sorted(feature["properties"]["value"] for feature in read_features("p.geojson")) == [
        0,
        2e6,
        2e6 + 1,
    ]


def test_geojson_is_reprojected_if_crs_has_no_code(calc):
    a = write_raster(
        "a.tif",
        np.array([[1, 2], [3, 4]], "uint8"),
        crs="+proj=aea +lat_1=30 +lat_2=44 +lon_0=7 +datum=WGS84",
    )
    calc.run("a", "a=a.tif", "-o", "p.geojson")
    assert_rasters_equal(compute_raster(calc, "p + 0 * a", "a=a.tif", "p=p.geojson:value"), a)


def test_shapefile_text_truncation_is_an_error(calc):
    Path("p.csv").write_text(f"lon,lat,name\n1,2,Łódź\n50,60,{'x' * 300}\n")
    calc.run("index", "p.csv", "-o", "c.db")
    assert "use .gpkg" in calc.assert_exit_code(1, "query", "c.db", "-o", "p.shp")
    calc.run("query", "c.db", "--within", "0,0,5,5", "-o", "p.shp")
    assert "Łódź".encode() in Path("p.dbf").read_bytes()


def test_statistic_is_written_in_full_precision(calc):
    write_raster("a.tif", np.array([[1e6 + 0.25, 1e6 + 0.3125]]))
    calc.run("global_mean(a)", "a=a.tif", "-o", "out.tif")
    assert read_raster("out.tif")[0, 0] == 1e6 + 0.28125


@pytest.mark.parametrize(
    "shape", [(1, 90_001), (7, 9000), (20, 9000), (70_001, 1), (5000, 32), (5000, 99)]
)
@pytest.mark.parametrize("options", [[], ["--co", "COMPRESS=DEFLATE"], ["--memory", "8M"]])
def test_a_thin_raster_is_not_padded_into_a_large_file(calc, rng, shape, options):
    a = write_raster("a.tif", rng.random(shape, "float32"))
    assert_rasters_equal(
        compute_raster(calc, "focal_max(a, square(0)) * 2", "a=a.tif", *options), a * 2
    )
    assert Path("out.tif").stat().st_size < 2 * a.nbytes
    assert_rasters_equal(compute_raster(calc, "a", "a=a.tif", "--co", "TILED=YES"), a)
