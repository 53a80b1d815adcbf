"""Tests the web map's responses, access control and request limits."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from rasterio import warp

from maps import serve_map, to_map_point
from rasters import GRID, UTM, add_nodata, compute_raster, write_raster


def get_tile(zoom, column, row):
    """Returns the request fields of the tile that contains the cell (column, row)."""
    x, y = (int(part * 2**zoom) for part in to_map_point(column, row))
    return {"z": zoom, "x": x, "y": y, "layer": 0}


def compute_tile_cells(tile):
    """Returns the raster's (column, row) at each pixel of `tile`."""
    down, across = np.indices((256, 256)) + 0.5
    half = np.pi * 6378137
    x = ((tile["x"] + across / 256) / 2 ** tile["z"] * 2 - 1) * half
    y = (1 - (tile["y"] + down / 256) / 2 ** tile["z"] * 2) * half
    return np.reshape(
        ~GRID * np.array(warp.transform("EPSG:3857", UTM, x.ravel(), y.ravel())), (2, 256, 256)
    )


@pytest.fixture
def client(calc, rng):
    """Serves a random a.tif with raster-calc view, and yields its MapClient."""
    write_raster("a.tif", add_nodata(rng, rng.random((900, 1100), "float32"), 0.05), -1, tiled=True)
    with serve_map(calc, "a=a.tif") as client:
        yield client


@pytest.mark.parametrize(
    "expression", ["a * 2", "focal_mean(a, circle(9)) - global_mean(a)", "patch_size(a > 0.5)"]
)
def test_full_resolution_tiles_equal_the_job_output(calc, client, expression):
    cells = np.pad(
        compute_raster(calc, expression, "a=a.tif").astype("f4").filled(np.nan),
        999,
        constant_values=np.nan,
    )
    description = client.fetch_result("describe", expression=expression, layer=0)
    assert bool(description["approximate"]) == (expression != "a * 2")
    for tile in (get_tile(description["frame"]["exact_zoom"], 0, 0), get_tile(16, 512, 256)):
        position = compute_tile_cells(tile)
        clear = (abs(position - position.round()) > 0.01).all(axis=0)
        column, row = np.floor(position).astype(int) + 999
        np.testing.assert_array_equal(
            client.fetch_result("tile", expression=expression, **tile)[clear],
            cells[row, column][clear],
        )


def test_overview_tiles_are_georeferenced(client):
    tile = get_tile(10, 500, 500)
    column, row = compute_tile_cells(tile)
    pixels = client.fetch_result("tile", expression="x() + 0 * coalesce(a, 0)", **tile)
    inside = (column > 0) & (column < 1090) & (row > 0) & (row < 890)
    assert inside.sum() > 1000
    assert abs(pixels - (GRID * (column, row))[0])[inside].max() <= 41
    assert np.isnan(pixels[(column < 0) | (row > 900)]).all()


def test_fifty_clients_at_once(client):
    requests = [
        {
            "expression": f"focal_max(a, square({1 + i % 6}))",
            **get_tile(14, 100 + 200 * (i % 5), 400),
        }
        for i in range(50)
    ]
    expected = [client.fetch_result("tile", **fields) for fields in requests[:30]]
    with ThreadPoolExecutor(50) as pool:
        tiles = list(pool.map(lambda fields: client.fetch_result("tile", **fields), requests))
    np.testing.assert_array_equal(tiles, expected + expected[:20])


def test_wrong_tokens_hosts_and_origins_are_rejected(client):
    root, host = client.parts.path, client.parts.netloc
    assert client.send_request("GET", root, headers={"Origin": f"http://{host}"})[0] == 200
    assert client.send_request("GET", root, headers={"Host": "localhost:8000"})[0] == 200
    for path in ("/", "/app.js", root[:-2] + "/", f"/{'0' * 32}/", root[:-1]):
        assert client.send_request("GET", path)[0] == 403
        assert client.send_request("POST", path + "start", "{}")[0] == 403
    for headers in (
        {"Host": "maps.example"},
        {"Host": "localhost.example"},
        {"Origin": "http://maps.example"},
        {"Origin": "null"},
    ):
        assert client.send_request("POST", root + "start", "{}", headers)[0] == 403


def test_only_the_inputs_are_read(client):
    Path("kernel.csv").write_text("1,2,3\n4,5,6\n7,8,9\n")
    for name in ("a.tif", "../kernel.csv", "%2e%2e/kernel.csv", os.path.realpath("kernel.csv")):
        assert client.send_request("GET", client.parts.path + name)[0] == 404
    for endpoint in ("describe", "run"):
        status, body = client.post_json(endpoint, expression="convolve(a, 'kernel.csv')", layer=0)
        assert (status, "cannot name a file" in json.loads(body)["error"]) == (400, True)


def test_requests_are_limited(calc, client):
    path = client.parts.path + "describe"
    for headers in (
        {"Content-Length": "300000"},
        {"Transfer-Encoding": "chunked"},
        {"Content-Encoding": "gzip"},
    ):
        assert client.send_request("POST", path, None, headers)[0] == 413
    for body in (
        "[" * 5000,
        "{}",
        '{"expression": "a", "layer": 1}',
        '{"expression": "a", "layer": "x"}',
        "7",
    ):
        assert client.send_request("POST", path, body)[0] == 400
    assert client.post_json("tile", expression="a", layer=0, z=99, x=0, y=0)[0] == 400
    client.fetch_result("start", page=5, turn=2)
    assert client.post_json("describe", expression="a", layer=0, page=5, turn=1)[0] == 503
    with serve_map(calc, "a=a.tif", "--timeout", "1s") as short_timeout:
        status, body = short_timeout.post_json(
            "cell",
            expression="global_mean(focal_median(focal_median(a, circle(150)), circle(150)))",
            place=to_map_point(5, 5),
        )
        assert (status, "--timeout" in json.loads(body)["error"]) == (503, True)


def test_the_server_removes_its_files_and_does_not_share_its_port(calc, client, tmp_path):
    assert "cannot listen" in calc.assert_exit_code(
        1, "view", "a=a.tif", "--port", client.parts.port
    )
    assert "no such file" in calc.assert_exit_code(1, "view", "a=b.tif")
    Path("temporary").mkdir()
    with serve_map(
        calc, "a=a.tif", env=os.environ | {"TMPDIR": str(tmp_path / "temporary")}
    ) as other:
        other.fetch_result("run", expression="focal_median(a, circle(60))")
        assert list(Path("temporary").iterdir())
    assert not list(Path("temporary").iterdir())
