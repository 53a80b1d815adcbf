"""The manual's worked examples, as they are printed there."""

import csv
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from conftest import RasterCalc, SarCsImage, require
from rasters import GRID, assert_rasters_equal, read_raster, write_polygons, write_raster

DOCS = Path(__file__).parents[2] / "docs"


def read_page(page):
    """Returns the text of the manual's file `page`, with continued lines joined."""
    require(DOCS.exists(), "the docs are not beside the tests")
    return (DOCS / page).read_text().replace("\\\n", "")


def run_examples(page, marker=""):
    """Runs the first example commands that follow the text `marker` in the manual's `page`."""
    text = read_page(page).partition(marker or "\n")[2]
    commands = {"raster-calc": RasterCalc(), "sar-cs-image": SarCsImage()}
    block = re.search(r"(^    (raster-calc|sar-cs-image) .*\n+)+", text, re.MULTILINE)[0]
    for name, *arguments in filter(None, map(shlex.split, block.splitlines())):
        commands[name].run(*arguments)


@pytest.fixture
def ndvi(calc, rng):
    """Writes the bands B5.tif and B4.tif, and returns their expected NDVI."""
    nir, red = (
        write_raster(f"B{band}.tif", rng.integers(1, 999, (40, 50), "uint16")) for band in (5, 4)
    )
    return (nir.astype("f4") - red) / (nir + red)


def test_the_readme(ndvi):
    run_examples("../README.md")
    assert_rasters_equal(read_raster("ndvi.tif"), ndvi)


def read_pixel(result, x, y):
    return abs(result["image"][abs(result["y"] - y).argmin(), abs(result["x"] - x).argmin()])


@pytest.mark.usefixtures("sar")
def test_a_rail():
    table = re.search(r"```csv\n(.*?)```", read_page("geometry.md"), re.DOTALL)[1]
    Path("posts.csv").write_text(table)
    run_examples("geometry.md", "## A rail")
    for x, y, amplitude in np.loadtxt("posts.csv", delimiter=",", skiprows=1):
        assert read_pixel(np.load("posts.npz"), x, y) == pytest.approx(amplitude, abs=0.02)


@pytest.mark.usefixtures("sar")
def test_an_angle_step_search():
    run_examples("imaging.md", "### Searches")
    result = np.load("scaled.npz")
    # The simulated rotation gives square pixels.
    assert np.ptp(result["cross_range"]) == pytest.approx(np.ptp(result["range"]), rel=0.03)


@pytest.mark.usefixtures("sar")
def test_a_list_of_scatterers():
    run_examples("scatterers.md")
    echo, again = np.load("ship.npy"), np.load("again.npy")
    assert 20 * np.log10(np.linalg.norm(again - echo) / np.linalg.norm(echo)) < -29.5


@pytest.mark.usefixtures("sar")
def test_a_turntable():
    run_examples("geometry.md", "## A turntable")
    for side in (-1, 1):
        assert read_pixel(np.load("aircraft.npz"), -5.6, 6.2 * side) == pytest.approx(1, abs=0.1)


@pytest.mark.usefixtures("sar")
def test_a_cphd_file():
    script, name = re.search(r"^    python (.*)", read_page("geometry.md"), re.MULTILINE)[1].split()
    subprocess.run([sys.executable, DOCS.parent / script, name], check=True)
    run_examples("geometry.md", "## A CPHD file")
    assert -3 < read_raster("scene_db.tif").max() < 0.1


def test_the_gdal_calc_form(ndvi):
    run_examples("peers.md")
    assert_rasters_equal(read_raster("ndvi.tif"), ndvi)


def test_r_mapcalcs_neighbour(calc):
    write_raster("dem.tif", np.array([[600, 400, 700, 900]], "int16"))
    run_examples("peers.md", "## From r.mapcalc")
    assert read_raster("rise.tif").tolist() == [[None, None, 300, 200]]


def test_python(ndvi):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", read_page("python.md"), re.DOTALL):
        exec(block, names)
    assert_rasters_equal(names["ndvi"], ndvi)
    assert 0 < names["bright"].mean() < 0.5
    assert read_raster("green.tif").any()
    assert float(names["slope"].median()) == pytest.approx(np.degrees(np.arctan(0.1)), 1e-3)


def test_a_catalogue(calc):
    Path("archive").mkdir()
    for level, name in enumerate(("20240501_B04", "20240601_B04", "20240601_B08", "20240701_B04")):
        write_raster(f"archive/S_{name}.tif", np.full((20, 30), level, "uint8"))
    write_polygons("farm.geojson", [([(2, 3), (12, 3), (12, 9), (2, 9)], {})])
    Path("wells.csv").write_text("name,lon,lat\nLisbon,-9.1,38.7\n")
    run_examples("catalogue.md")
    assert Path("found.csv").read_text().count("archive/S_") == 3
    assert_rasters_equal(read_raster("red.tif"), np.ma.array(np.full((6, 10), 2)))


def test_links_have_targets():
    read_page("python.md")
    for page in (*DOCS.glob("*.md"), DOCS.parent / "README.md"):
        for link in re.findall(r'(?:\]\(|src=")([\w./#-]+)[)"]', page.read_text()):
            name, _, anchor = link.partition("#")
            target = page.parent / (name or page.name)
            assert target.exists(), (page, link)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]


def test_a_flood_map_and_its_hectares(calc, rng):
    power = np.ones((200, 300))
    power[40:100, 30:130] = power[150:190, 200:280] = power[10:13, 250:253] = 0.02
    write_raster("vv.tif", (power * rng.gamma(8, 1 / 8, power.shape)).astype("float32"))
    # The second dark patch lies on a slope, and the third is too small.
    write_raster("dem.tif", np.maximum(0, np.indices(power.shape, "float32")[0] - 130) * GRID.a)
    Path("flood.txt").write_text("0 235 230 215\n1 0 80 255\n")
    boxes = {"West": (0, 80), "East": (80, 300)}
    write_polygons(
        "d.json",
        [([(a, 0), (b, 0), (b, 200), (a, 200)], {"name": name}) for name, (a, b) in boxes.items()],
    )
    subprocess.run(["ogr2ogr", "districts.gpkg", "d.json"], check=True)
    run_examples("zones.md", "## A flood map")
    rows = csv.DictReader(Path("hectares.csv").read_text().splitlines())
    assert {row["name"]: float(row["sum"]) for row in rows} == pytest.approx(
        {"West": 30, "East": 30}, rel=0.07
    )
    assert not read_raster("flood.tif")[:30].any()


def test_a_seasonal_composite(calc, rng):
    layers = {}
    for day in ("20230610", "20230720", "20230815", "20231101", "20240705", "20240806"):
        red = write_raster(f"L_{day}_B4.TIF", rng.integers(1, 999, (20, 30)).astype("uint16"))
        qa = write_raster(f"L_{day}_QA_PIXEL.TIF", rng.choice([64, 72], (20, 30)).astype("uint16"))
        layers[day] = np.ma.array(red, mask=qa == 72)
    run_examples("time.md", "A seasonal composite")
    summers = [
        [cells for day, cells in layers.items() if day.startswith(f"{year}0")]
        for year in (2023, 2024)
    ]
    assert_rasters_equal(
        read_raster("summers.tif"),
        np.ma.stack([np.ma.median(np.ma.stack(one), 0) for one in summers]),
    )
    assert_rasters_equal(
        read_raster("summer.tif"), np.ma.median(np.ma.stack(summers[0] + summers[1]), 0)
    )


def test_the_architecture_table_matches_cmake():
    documented = {
        directory: set(re.findall(r"`(.+?)`", uses))
        for directory, uses in re.findall(
            r"^\| `([\w/]+)` \|.*\|(.*)\|$", read_page("development.md"), re.MULTILINE
        )
    }
    declared = {}
    for source_directory in ("api", "apps", "bench", "cuda", "host", "kernels"):
        for path in (DOCS.parent / source_directory).rglob("CMakeLists.txt"):
            for name, arguments in re.findall(
                r"tessar_add_library\((\S+)([^)]*)", path.read_text()
            ):
                uses = re.split("PUBLIC|PRIVATE", arguments.partition("USES")[2])[0]
                declared[str((path.parent / name).relative_to(DOCS.parent))] = set(uses.split())
    assert documented == declared
