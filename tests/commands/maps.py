"""Starts raster-calc view, and sends it the requests that its page sends."""

import http.client
import json
import math
import signal
import subprocess
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import numpy as np
from rasterio import warp

from rasters import GRID, UTM


class MapClient:
    """An HTTP client of the raster-calc view server at the URL `address`."""

    def __init__(self, address):
        self.address, self.parts = address, urlsplit(address)

    def send_request(self, method, path, body=None, headers=None):
        """Returns the HTTP status and the response body."""
        with closing(http.client.HTTPConnection(self.parts.netloc, timeout=60)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read()

    def post_json(self, endpoint, **fields):
        return self.send_request("POST", self.parts.path + endpoint, json.dumps(fields))

    def fetch_result(self, endpoint, **fields):
        """Posts a request that must succeed, and returns a tile's pixels or the parsed JSON."""
        status, body = self.post_json(endpoint, **fields)
        assert status == 200, body
        return (
            np.frombuffer(body, "f4").reshape(256, 256) if endpoint == "tile" else json.loads(body)
        )


@contextmanager
def serve_map(calc, *arguments, **options):
    """Starts raster-calc view, yields a MapClient, and checks that SIGINT stops it cleanly."""
    with subprocess.Popen(
        [calc.program, "view", *map(str, arguments)], stdout=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            yield MapClient(address)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


def to_degrees(column, row):
    """Returns [longitude, latitude] of a position in cells on the test grid GRID."""
    x, y = GRID * (column, row)
    return [values[0] for values in warp.transform(UTM, "EPSG:4326", [x], [y])]


def to_map_point(column, row):
    """Converts a position in cells on GRID to Web Mercator, scaled from 0 to 1 across the world."""
    longitude, latitude = to_degrees(column, row)
    return [longitude / 360 + 0.5, 0.5 - math.asinh(math.tan(math.radians(latitude))) / 2 / math.pi]
