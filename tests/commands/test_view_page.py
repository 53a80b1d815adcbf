"""Tests the map's page in headless Chromium. $TESSAR_SCREENSHOTS names a screenshot directory."""

import io
import os
import shutil
import threading
from contextlib import contextmanager
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from conftest import require
from maps import serve_map, to_degrees, to_map_point
from rasters import assert_rasters_equal, read_properties, read_raster, write_raster

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    """A headless Chromium that resolves no host except 127.0.0.1."""
    require(shutil.which("chromium"), "chromium is not installed")
    with sync_playwright() as driver:
        quiet = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def open_map(calc, browser, request):
    """A context manager that opens the page, and checks for script errors and foreign requests."""

    @contextmanager
    def open_page(*arguments, other_origins=()):
        with (
            serve_map(calc, *arguments) as client,
            browser.new_context(viewport={"width": 1200, "height": 800}) as context,
        ):
            page, errors, addresses = context.new_page(), [], []
            page.on("pageerror", lambda error: errors.append(error))
            page.on("request", lambda request: addresses.append(request.url))
            page.goto(client.address)
            wait_until_ready(page)
            yield page
            if directory := os.environ.get("TESSAR_SCREENSHOTS"):
                page.screenshot(path=f"{directory}/{request.node.name}.png")
            assert not errors
            assert not page.locator("img[src=x]").count()
            assert all(
                address.startswith((client.address, *other_origins)) for address in addresses
            )

    return open_page


def wait_until_ready(page):
    page.wait_for_selector("body[data-state=ready]")


def show_expression(page, expression):
    """Enters `expression` in the web map's expression field, and submits it."""
    page.fill("#expression", expression)
    page.press("#expression", "Enter")


def get_pixel(page, point):
    """Converts a map point to screen pixels, using the position of the last tile."""
    return page.evaluate(
        """([u, v]) => {
          const tile = [...document.querySelectorAll('canvas[data-tile]')].at(-1);
          const [z, x, y] = tile.dataset.tile.split('/').map(Number);
          const box = tile.getBoundingClientRect();
          return [box.left + (u * 2 ** z - x) * box.width, box.top + (v * 2 ** z - y) * box.height];
        }""",
        point,
    )


def get_colour(page, point):
    """Returns the RGB colour on screen at `point`, a result of `to_map_point`."""
    return (
        Image.open(io.BytesIO(page.screenshot()))
        .convert("RGB")
        .getpixel(tuple(get_pixel(page, point)))
    )


def click_cell(page, column, row):
    page.mouse.click(*get_pixel(page, to_map_point(column, row)))


def test_expressions_colours_and_the_legend(open_map):
    write_raster("a.tif", np.repeat([[10, 20, 30]], 700, 1).repeat(1500, 0).astype("int16"))
    with open_map("a=a.tif") as page:
        page.select_option("#ramp", "Grey")
        assert [get_colour(page, to_map_point(x, 700))[0] for x in (300, 1000, 1800)] == [
            0,
            128,
            255,
        ]
        assert (page.input_value("#low"), page.input_value("#high")) == ("10", "30")
        page.fill("#high", "20")
        assert get_colour(page, to_map_point(1000, 700)) == (255, 255, 255)
        expect(page.locator("#scale")).to_have_text("Overview, 1:2")

        show_expression(page, f"slop(a) # {MARKUP}")
        expect(page.locator("#error")).to_contain_text("did you mean 'slope'")
        show_expression(page, "-focal_mean(a, square(2))")
        expect(page.locator("#scale")).to_contain_text("Approximate: focal_mean")
        wait_until_ready(page)
        expect(page.locator("#error")).to_be_hidden()
        assert get_colour(page, to_map_point(300, 700)) == (255, 255, 255)
        page.click(".leaflet-control-zoom-in")
        expect(page.locator("#scale")).to_be_hidden()


def test_a_cell_and_its_curve_over_time(open_map):
    for month in range(1, 7):
        write_raster(
            f"t_2024-{month:02}-01.tif",
            (np.indices((20, 30))[1] + 100 * month**2).astype("float32"),
        )
    with open_map("t=t_*.tif") as page:
        click_cell(page, 7.5, 4.5)
        expect(page.locator("#place")).to_have_text("Row 4, column 7")
        expect(page.locator("#value")).to_have_text("107")
        expect(page.locator("#curve circle title")).to_have_text(
            [f"2024-{m:02}-01: {100 * m * m + 7}" for m in range(1, 7)]
        )
        page.select_option("#layer", label="2024-03-01")
        expect(page.locator("#value")).to_have_text("907")


def test_a_polygon_its_matches_and_its_job(calc, open_map, rng):
    cells = write_raster("a.tif", rng.integers(0, 100, (40, 50)).astype("uint8"))
    wells = {MARKUP: (15, 15), "Inside": (25, 12), "Outside": (40, 30)}
    Path("wells.csv").write_text(
        "name,lon,lat\n"
        + "".join("{},{},{}\n".format(name, *to_degrees(*cell)) for name, cell in wells.items())
    )
    calc.run("index", "wells.csv", "a.tif", "-o", "c.db")
    with open_map("a + 1", "a=c.db") as page:
        page.click("#draw")
        for corner in ((10, 10), (30, 10), (30, 20)):
            click_cell(page, *corner)
        page.mouse.dblclick(*get_pixel(page, to_map_point(10, 20)))
        expected = cells[10:20, 10:30] + 1
        expect(page.locator("#statistics")).to_contain_text(
            f"count200min{expected.min()}mean{expected.mean():g}"
        )
        expect(page.locator("#matches")).to_contain_text("3 in the catalogue")
        expect(page.locator("#matches")).to_contain_text(MARKUP)
        expect(page.locator("#matches")).not_to_contain_text("Outside")
        expect(page.locator(".match")).to_have_count(2)

        page.click("#run")
        with page.expect_download() as download:
            page.click("#download")
        download.value.save_as("result.tif")
        np.testing.assert_array_equal(read_raster("result.tif").compressed(), expected.ravel())
        assert read_properties("result.tif", "crs") == read_properties("a.tif", "crs")


def test_a_long_job_shows_progress_and_can_be_cancelled(open_map):
    Path("big.vrt").write_text(
        '<VRTDataset rasterXSize="60000" rasterYSize="60000"><VRTRasterBand band="1"/></VRTDataset>'
    )
    with open_map("sin(row() * col() + a) > 0", "a=big.vrt") as page:
        page.click("#run")
        expect(page.locator("#progress")).not_to_have_js_property("value", 0)
        page.click("#cancel")
        expect(page.locator("#state")).to_have_text("cancelled")
        expect(page.locator("#download")).to_be_hidden()


def test_classes_keep_their_palette(calc, open_map):
    write_raster("a.tif", np.repeat([[1, 2]], 10, 1).repeat(10, 0).astype("uint8"))
    Path("colours.txt").write_text("1 0 80 255\n2 200 30 0\n")
    calc.run("a", "a=a.tif", "--color-table", "colours.txt", "-o", "classes.tif")
    assert_rasters_equal(read_raster("classes.tif"), read_raster("a.tif"))
    with open_map("classes.tif") as page:
        expect(page.locator("#classes li")).to_have_text(["1", "2"])
        assert get_colour(page, to_map_point(15, 5)) == (200, 30, 0)


def test_tide_ports(calc, open_map):
    times = (datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(300))
    Path("Quay.csv").write_text(
        "time,level_m\n"
        + "".join(
            f"{time},{2 * np.cos(i / 12.42 * 2 * np.pi):.4f}\n" for i, time in enumerate(times)
        )
    )
    calc.run("tide", "Quay.csv", "-o", "levels.csv", "--curves", "curves.csv")
    Path("ports.csv").write_text(f"name,lon,lat\nQuay,-9.1,38.7\n{MARKUP},-9.3,38.6\n")
    with open_map(
        "--ports", "ports.csv", "--levels", "levels.csv", "--curves", "curves.csv"
    ) as page:
        page.locator(".port").last.click()
        expect(page.locator("#place")).to_have_text(MARKUP)
        page.locator(".port").first.click()
        expect(page.locator("#value")).to_contain_text("1.7")
        expect(page.locator("#curve")).to_contain_text("2024-01-03 00:00")
        assert page.get_attribute("#curve path", "d").count("L") == 48 * 6


def test_a_radar_image_shows_in_decibels_on_its_own_axes(sar, open_map):
    sar.run("simulate", "--target", "aircraft", "--snr", 30, "-o", "echo.npy")
    sar.run(
        "echo.npy",
        "--start-frequency=34.745GHz",
        "--frequency-step=2MHz",
        "--angle-step=0.00327404",
        "-o",
        "image.tif",
    )
    peak = 20 * np.log10(abs(read_raster("image.tif")).max())
    with open_map("z=image.tif") as page:
        expect(page.locator("#unit")).to_have_text("dB")
        assert [float(page.input_value(end)) for end in ("#low", "#high")] == pytest.approx(
            [peak - 50, peak], abs=0.01
        )
        expect(page.locator("#axes")).to_contain_text("cross-range (m)")


def test_a_base_map_is_fetched_only_on_request(open_map):
    request_headers = []

    class Tiles(BaseHTTPRequestHandler):
        def do_GET(self):
            request_headers.append(str(self.headers))
            self.send_response(200)
            self.end_headers()
            Image.new("RGB", (256, 256), (10, 200, 90)).save(self.wfile, "PNG")

    write_raster("a.tif", np.ma.masked_less(np.indices((20, 20))[1], 10).astype("uint8"), 255)
    with HTTPServer(("127.0.0.1", 0), Tiles) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{server.server_port}/"
        with open_map(
            "a=a.tif", "--base-map", origin + "{z}/{x}/{y}.png", other_origins=[origin]
        ) as page:
            expect(page.locator("img.leaflet-tile:not(.leaflet-tile-loaded)")).to_have_count(0)
            assert get_colour(page, to_map_point(5, 10)) == (10, 200, 90)
            token = page.url.split("/")[3]
        server.shutdown()
    assert request_headers
    assert token not in "".join(request_headers)


def test_three_layers_are_shown_in_colour(open_map):
    stripes = np.eye(3, dtype="float32").repeat(10, 1)[:, None].repeat(20, 1)
    write_raster("a.tif", stripes * np.float32([1, 50, 900])[:, None, None])
    with open_map("stack(a[0], a[1], a[2]) + 0", "a=a.tif") as page:
        colours = [get_colour(page, to_map_point(x, 10)) for x in (5, 15, 25)]
        assert colours == [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
        click_cell(page, 15.5, 4.5)
        expect(page.locator("#value")).to_have_text("0, 50, 0")
        page.select_option("#layer", label="2")
        expect(page.locator("#value")).to_have_text("50")
        expect(page.locator("#high")).to_have_value("50")


def test_a_new_expression_drops_the_cells_value(open_map):
    write_raster("a.tif", np.full((20, 30), 7, "int16"))
    write_raster("b.tif", np.full((9, 9), 8, "int16"))
    with open_map("a=a.tif", "b=b.tif") as page:
        click_cell(page, 7.5, 4.5)
        expect(page.locator("#value")).to_have_text("7")
        show_expression(page, "a + 2")
        expect(page.locator("#value")).to_have_text("9")
        show_expression(page, "b")
        expect(page.locator("#value")).to_contain_text("Click the map")
