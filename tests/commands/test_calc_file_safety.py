"""Outputs that are part of an input, stale sidecars, and inputs that change during a job."""

import os
import shutil
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from rasters import (
    GRID,
    assert_rasters_equal,
    no_georeferencing,
    rasterio,
    read_properties,
    read_raster,
    run_gdal,
    write_polygons,
    write_raster,
)
from stores import make_isolated_environment

pytestmark = no_georeferencing

CELLS = np.arange(12, dtype="uint8").reshape(3, 4)
WORLD_FILE = "10\n0\n0\n-10\n5\n5\n"


def write_vrt(path, source, shape=CELLS.shape):
    Path(path).write_text(
        f'<VRTDataset rasterXSize="{shape[1]}" rasterYSize="{shape[0]}">'
        '<VRTRasterBand dataType="Byte" band="1"><SimpleSource>'
        f'<SourceFilename relativeToVRT="1">{source}</SourceFilename><SourceBand>1</SourceBand>'
        "</SimpleSource></VRTRasterBand></VRTDataset>"
    )


@pytest.fixture
def input_files(calc):
    """Writes a.tif, e.dat, a kernel and an archive, and VRTs that lead to a.tif."""
    write_raster("a.tif", CELLS)
    write_raster("e.dat", CELLS, driver="ENVI")
    Path("nested").mkdir()
    write_vrt("nested/inner.vrt", "../a.tif")
    write_vrt("outer.vrt", "nested/inner.vrt")
    write_vrt("directory.vrt", "GTIFF_DIR:1:a.tif")
    Path("link.tif").symlink_to("a.tif")
    Path("kernel.csv").write_text("0,1,0\n1,1,1\n0,1,0\n")
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.write("a.tif")


@pytest.mark.parametrize(
    "line",
    [
        "a a=nested/inner.vrt -o a.tif",
        "a a=outer.vrt -o a.tif",
        "a a=outer.vrt -o link.tif",
        "a a=directory.vrt -o a.tif",
        "a a=vrt://a.tif?bands=1 -o a.tif",
        "a a=GTIFF_DIR:1:a.tif -o a.tif",
        "a a=/vsizip/in.zip/a.tif -o in.zip --format GTiff",
        "a a=e.dat -o e.img --format ENVI",
        "a a=e.dat -o e.bil",
        "a a=e.dat -o out.tif --report e.hdr",
        "convolve(a,'kernel.csv') a=a.tif -o out.tif --report kernel.csv",
        "-A outer.vrt --calc=A --outfile=a.tif",
    ],
)
def test_an_output_cannot_be_part_of_an_input(calc, input_files, line):
    assert "is an input as well" in calc.assert_exit_code(2, *line.split(), "--overwrite")


def test_an_output_cannot_be_part_of_a_block_directory_or_a_shapefile(calc, input_files):
    calc.run("split", "a.tif", "-o", "blocks")
    write_polygons("p.json", [([(0, 0), (3, 0), (3, 3)], {})])
    run_gdal("ogr2ogr", "z.shp", "p.json")
    for line in (
        "a a=blocks -o blocks/block_0000_0000.tif",
        "a a=blocks -o out.tif --report blocks/manifest.json",
        "a a=blocks/block_0000_0000.tif -o blocks/",
        "zonal a a=a.tif --zones z.shp -o z.dbf",
        "a a=a.tif --clip z.shp -o z.asc",
    ):
        assert "is an input as well" in calc.assert_exit_code(2, *line.split(), "--overwrite")


def test_an_image_cannot_replace_the_source_of_its_echo(sar):
    write_raster("e.tif", np.ones((8, 8), "complex64"))
    run_gdal("gdal_translate", "e.tif", "e.vrt")
    assert "is an input as well" in sar.assert_exit_code(2, "e.vrt", "-o", "e.tif", "--overwrite")


def test_a_sidecar_is_protected_among_many_inputs(calc):
    write_raster("a.png", CELLS, driver="PNG", crs=None, transform=None)
    for index in range(120):
        shutil.copy("a.png", f"s{index}.png")
    Path("s7.pgw").write_text(WORLD_FILE)
    arguments = ["max(s)", "s=s*.png", "-o", "out.tif", "--report", "s7.pgw", "--overwrite"]
    assert "is an input as well" in calc.assert_exit_code(2, *arguments)


def test_two_outputs_cannot_share_a_header(calc, input_files):
    outputs = ["-o", "p=x.dat", "-o", "q=x.bil"]
    assert "x.hdr" in calc.assert_exit_code(2, "p = a; q = a + 1", "a=a.tif", *outputs)


def test_the_gdal_calc_form_replaces_its_named_input(calc, input_files):
    calc.run("-A", "e.dat", "--calc=A+1", "--outfile=e.dat", "--overwrite")
    assert_rasters_equal(read_raster("e.dat"), CELLS + 1)


@pytest.mark.parametrize(
    ("output", "sidecar"),
    [
        ("old.tif", "old.tfw"),
        ("old.tif", "old.wld"),
        ("OLD.TIF", "OLD.TFW"),
        ("old.png", "old.pgw"),
        ("old.asc", "old.prj"),
        ("old.dat", "old.dat.hdr"),
    ],
)
def test_overwriting_removes_a_stale_sidecar(calc, output, sidecar):
    write_raster("a.tif", CELLS, crs=None, transform=None)
    Path(sidecar).write_text(WORLD_FILE)
    assert f"{sidecar} exists" in calc.assert_exit_code(1, "a", "a=a.tif", "-o", output)
    Path(output).write_text("an earlier result")
    calc.run("a", "a=a.tif", "-o", output, "--overwrite")
    assert not Path(sidecar).exists()


def test_the_sidecar_of_another_dataset_stays(calc):
    write_raster("e.png", CELLS, driver="PNG", crs=None, transform=None)
    Path("e.wld").write_text(WORLD_FILE)
    calc.run("a", "a=e.png", "-o", "e.tif", "--overwrite")
    assert read_properties("e.png", "transform") == rasterio.Affine(10, 0, 0, 0, -10, 10)


def test_the_header_or_crs_of_another_dataset_stays(calc):
    write_raster("a.tif", CELLS)
    write_raster("scene.bsq", CELLS, driver="ENVI")
    write_raster("roads.asc", CELLS, driver="AAIGrid")
    calc.run("a", "a=a.tif", "-o", "scene.img", "--overwrite")
    assert Path("scene.hdr").exists()
    for output in ("scene.dat", "roads.shp"):
        message = calc.assert_exit_code(2, "a", "a=a.tif", "-o", output, "--overwrite")
        assert "another dataset" in message


def test_a_path_with_an_equals_sign(calc):
    write_raster("a.tif", CELLS)
    for directory in ("year=2024", "2024"):
        Path(directory).mkdir()
    calc.run("a + 1", "a=a.tif", "-o", "year=2024/x.tif")
    assert_rasters_equal(read_raster("year=2024/x.tif"), CELLS + 1)
    calc.run("year = a + 2; a", "a=a.tif", "-o", "year=2024/x.tif")
    assert_rasters_equal(read_raster("2024/x.tif"), CELLS + 2)


@contextmanager
def serve_raster(path, on_last_byte):
    """Serves the file `path` on loopback, and yields its GDAL path.

    `on_last_byte` is called when the end of the file is requested, which is during the computation.
    """

    class Handler(BaseHTTPRequestHandler):
        def send_headers(self, status, length, **headers):
            self.send_response(status if self.path == f"/{path}" else 404)
            headers["Last-Modified"] = self.date_time_string(Path(path).stat().st_mtime)
            for key, value in (headers | {"Content-Length": length}).items():
                self.send_header(key, value)
            self.end_headers()

        def do_HEAD(self):
            self.send_headers(200, Path(path).stat().st_size)

        def do_GET(self):
            contents = Path(path).read_bytes()
            first, last = map(int, self.headers.get("Range", "bytes=0-0")[6:].split("-"))
            if last >= len(contents) - 1:
                on_last_byte()
            part = contents[first : last + 1]
            extent = f"bytes {first}-{first + len(part) - 1}/{len(contents)}"
            self.send_headers(206, len(part), **{"Content-Range": extent})
            self.wfile.write(part)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"/vsicurl/http://127.0.0.1:{server.server_port}/{path}"
        server.shutdown()


def rename_over_input():
    shutil.copy("other.tif", "new.tif")
    Path("new.tif").replace("a.tif")


CHANGES = {
    "overwritten": lambda: shutil.copyfile("other.tif", "a.tif"),
    "truncated": lambda: os.truncate("a.tif", 9999),
    "renamed over": rename_over_input,
    "remote": lambda: os.utime("remote.tif", (1e9, 1e9)),
    "script": lambda: Path("script.txt").write_text("b"),
}


@pytest.mark.parametrize(
    ("change", "name"),
    [*((change, "a.tif") for change in CHANGES), ("overwritten", "a.vrt")],
)
def test_an_input_that_changes_during_the_job(calc, change, name):
    shape = (600, 700)
    for value, path in enumerate(["a.tif", "other.tif", "remote.tif"], 1):
        write_raster(path, np.full(shape, value, "uint8"), transform=GRID)
    write_vrt("a.vrt", "a.tif", shape)
    Path("script.txt").write_text("a + b")
    Path("old.tif").write_text("an earlier result")
    with serve_raster("remote.tif", CHANGES[change]) as address:
        arguments = ["-f", "script.txt", f"a={name}", f"b={address}", "-o", "old.tif"]
        result = calc.run_unchecked(*arguments, "--overwrite", env=make_isolated_environment())
    if change == "script":
        assert_rasters_equal(read_raster("old.tif"), np.full(shape, 4))
        return
    assert result.returncode == 1
    assert ("remote.tif" if change == "remote" else "a.tif") in result.stderr
    assert Path("old.tif").read_text() == "an earlier result"


def test_an_ascii_grid_that_is_truncated_during_the_job(calc):
    write_raster("a.asc", np.ones((3000, 300), "uint8"), driver="AAIGrid")
    write_raster("remote.tif", np.ones((3000, 300), "uint8"))
    with serve_raster("remote.tif", lambda: os.truncate("a.asc", 9999)) as address:
        arguments = ["a + global_max(b)", "a=a.asc", f"b={address}", "--window", 0, 2000, 300, 1000]
        result = calc.run_unchecked(*arguments, "-o", "out.tif", env=make_isolated_environment())
    assert result.returncode == 1
    assert "a.asc" in result.stderr
