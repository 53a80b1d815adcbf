"""Rasters on a web server: the cells, and the number and size of the requests."""

from pathlib import Path

import numpy as np
import pytest

from rasters import add_nodata, assert_rasters_equal, compute_raster, write_raster
from stores import make_isolated_environment

ISOLATED = make_isolated_environment()


@pytest.fixture
def cog(web_server, rng):
    """Writes a.tif, a COG of 10 MB with a mask and 90 tiles, and returns its cells."""
    cells = add_nodata(rng, rng.random((2100, 1200), "float32"))
    return write_raster("a.tif", cells, driver="COG", blocksize=256, compress="ZSTD", level=1)


def test_a_cog_takes_under_ten_requests(calc, web_server, cog):
    for name in (f"{web_server.url}/a.tif", f"/vsicurl/{web_server.url}/a.tif?signature=a:b&c=d"):
        web_server.requests.clear()
        actual = compute_raster(calc, "a - global_min(a)", f"a={name}", env=ISOLATED)
        assert_rasters_equal(actual, cog - cog.min())
        assert len(web_server.requests) < 10, web_server.requests
        assert sum(size for _, size in web_server.requests) < Path("a.tif").stat().st_size


def test_a_window_downloads_little_more_than_its_tiles(calc, web_server, cog):
    arguments = ["a", f"a=/vsicurl/{web_server.url}/a.tif", "--window", 300, 500, 100, 300]
    assert_rasters_equal(compute_raster(calc, *arguments, env=ISOLATED), cog[500:800, 300:400])
    assert len(web_server.requests) < 10, web_server.requests
    assert sum(size for _, size in web_server.requests) < 4 * 256 * 256 * 4


@pytest.mark.usefixtures("cog")
def test_a_failed_request_is_an_error(calc, web_server):
    web_server.first_failing_offset = 5_000_000
    arguments = ["a", f"a=/vsicurl/{web_server.url}/a.tif", "-o", "out.tif"]
    assert "a.tif" in calc.assert_exit_code(1, *arguments, env=ISOLATED)


def test_sidecars_still_count(calc, web_server):
    write_raster("a.tif", np.array([[1, 2]], "uint8"))
    Path("a.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><NoDataValue>2</NoDataValue>'
        "</PAMRasterBand></PAMDataset>"
    )
    actual = compute_raster(calc, "a", f"a=/vsicurl/{web_server.url}/a.tif", env=ISOLATED)
    assert actual.tolist() == [[1, None]]
