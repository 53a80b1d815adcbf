"""Tests that a job beyond each limit is rejected with little memory, and that large jobs run."""

import re
import resource
from pathlib import Path

import numpy as np
import pytest

from conftest import SANITIZED
from rasters import GRID, UTM, rasterio, write_raster

pytestmark = pytest.mark.skipif(SANITIZED, reason="a sanitizer needs unlimited memory")


def limit_memory():
    """Limits the calling process's data memory to 1.5 GiB."""
    resource.setrlimit(resource.RLIMIT_DATA, (3 << 29, 3 << 29))


def assert_names_limit(message, limit):
    """Asserts that the last line of `message` has `limit`. Earlier lines may quote the script."""
    assert re.search(rf"(?<![\d.]){limit}(?!\d)", message.splitlines()[-1]), message


def make_doubling_script(times):
    """Returns a script whose stack `s` has 2 ** (times + 1) layers."""
    return "s = stack(a, a)\n" + "s = stack(s, s)\n" * times


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("(" * 600 + "a" + ")" * 600, "500"),
        ("a" + " + a" * 300_000, "1 MiB"),
        (make_doubling_script(40) + "s", "500000"),
        (make_doubling_script(15) + "majority(s)", "30000"),
        ("focal_mean(a, square(2001))", "2000"),
        ("gaussian(a, 1e9)", "500"),
        ("shift(a, 1e12)", "2000"),
        ("a = shift(a, 2000) + 1\n" * 6 + "a", "10000"),
        ("a = focal_max(a)\n" * 600 + "a", "500"),
        ("frost(a, square(26))", "25"),
    ],
    ids=[
        "nesting",
        "length",
        "layers",
        "steps",
        "radius",
        "sigma",
        "shift",
        "reach",
        "chain",
        "frost",
    ],
)
def test_a_script_beyond_a_limit(calc, script, cause):
    write_raster("a.tif", np.ones((9, 9), "f4"))
    Path("script").write_text(script)
    arguments = ["-f", "script", "a=a.tif", "-o", "out.tif"]
    assert_names_limit(calc.assert_exit_code(2, *arguments, preexec_fn=limit_memory), cause)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--oversample 17", "16"),
        ("--upsample 65", "64"),
        ("--atoms 5000x1 --keep 10000x2", "4096"),
        ("--frames 2:1", "10000"),
    ],
)
def test_an_option_beyond_a_limit(sar, options, cause):
    np.save("echo.npy", np.ones((12_000, 2), "c8"))
    message = sar.assert_exit_code(
        2, "echo.npy", *options.split(), "-o", "o.npy", preexec_fn=limit_memory
    )
    assert_names_limit(message, cause)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [((2**20 + 1, 1), "1048576"), ((2**15, 2**15), "needs 16 GiB of memory, and the limit is 1.")],
)
def test_an_echo_beyond_a_limit(sar, tmp_path_factory, shape, cause):
    echo = tmp_path_factory.mktemp("holes") / "echo.npy"
    np.lib.format.open_memmap(echo, "w+", "c8", shape)
    assert cause in sar.assert_exit_code(1, echo, "-o", "o.npy", preexec_fn=limit_memory)


def test_a_cell_count_above_32_bits(calc):
    side = 66_000
    profile = {"width": side, "height": side, "count": 1, "dtype": "uint8", "nodata": 0}
    options = {"crs": UTM, "transform": GRID, "tiled": True, "sparse_ok": True}
    corner = ((side - 2, side), (side - 3, side))
    with rasterio.open("a.tif", "w", **profile, **options) as file:
        file.write(np.full((2, 3), 9, "u1"), 1, window=corner)
    arguments = [
        "uint8(coalesce(a, 1))",
        "a=a.tif",
        "-o",
        "o.tif",
        "--co=COMPRESS=DEFLATE",
        "--stats",
    ]
    output = calc.run(*arguments, "--memory=64M", preexec_fn=limit_memory).stdout
    assert f"valid {side**2} of {side**2} (100.00%), min 1, max 9, mean 1.00000001" in output
    with rasterio.open("o.tif") as file:
        assert file.read(1, window=((side - 3, side), (side - 3, side))).sum() == 6 * 9 + 3
