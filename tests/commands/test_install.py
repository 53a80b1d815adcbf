"""Uses the result of `cmake --install` from outside the source tree."""

import shutil
import subprocess

import numpy as np
import pytest

from conftest import BIN, CHECKOUT, capture_output, require
from rasters import write_raster


@pytest.fixture(scope="module")
def prefix(release_build, tmp_path_factory):
    """Installs the build, moves the installation to test relocation, and returns its path."""
    directory = tmp_path_factory.mktemp("install")
    capture_output("cmake", "--install", BIN.parent, "--prefix", directory / "first")
    return (directory / "first").rename(directory / "moved")


def test_the_example_builds_and_runs(prefix, calc, rng):
    shutil.copytree(CHECKOUT / "examples" / "ndvi", "ndvi")
    capture_output(
        "cmake", "-S", "ndvi", "-B", "built", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}"
    )
    capture_output("cmake", "--build", "built")
    nir, red = (
        write_raster(name, rng.integers(1, 999, (40, 50), "uint16")).astype("f4")
        for name in ("n.tif", "r.tif")
    )
    green, peak = (
        float(line.split()[1])
        for line in capture_output("built/ndvi", "n.tif", "r.tif").splitlines()
    )
    assert green == pytest.approx(((nir - red) / (nir + red) > 0.4).mean(), 1e-4)
    program = prefix / "bin" / "sar-cs-image"
    capture_output(program, "simulate", "--size", "128x128", "--snr", "20", "-o", "echo.tif")
    capture_output(
        program, "echo.tif", "--keep", "70%", "-o", "image.npy", "--preview", "image.png"
    )
    assert peak == pytest.approx(abs(np.load("image.npy")).max(), 1e-4)
    assert (
        float(capture_output(prefix / "bin" / "raster-calc", "global_max(a)", "a=n.tif"))
        == nir.max()
    )


def test_each_subcommand_has_a_man_page(prefix):
    require(shutil.which("help2man"), "help2man is not installed")
    pages = {
        page.stem: page.read_text().replace("\\", "") for page in prefix.glob("share/man/man1/*")
    }
    assert {"raster-calc", "raster-calc-view", "sar-cs-image", "sar-cs-image-sweep"} < pages.keys()
    assert "--zones" in pages["raster-calc-zonal"]


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("raster-calc zo", "zonal"),
        ("raster-calc zonal --cov", "--coverage"),
        ("sar-cs-image e.npy --ke", "--keep --keystone"),
        ("sar-cs-image simulate --ke", ""),
    ],
)
def test_completion(prefix, command_line, expected):
    script = """source "$0/share/bash-completion/completions/$1"; PATH=$0/bin:$PATH
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _tessar "$1"; echo "${COMPREPLY[*]}" """
    assert (
        capture_output("bash", "-c", script, prefix, *command_line.split(), cwd=prefix).strip()
        == expected
    )


def test_missing_libraries_are_named_with_their_command(prefix, tmp_path):
    hidden = ["-DCMAKE_DISABLE_FIND_PACKAGE_GDAL=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_TBB=ON"]
    arguments = [
        "cmake",
        "-S",
        CHECKOUT,
        "-B",
        tmp_path,
        "-G",
        "Ninja",
        "-DTESSAR_CUDA=OFF",
        *hidden,
    ]
    result = subprocess.run(arguments, capture_output=True, text=True)
    assert result.returncode != 0
    assert "sudo apt-get install libgdal-dev libtbb-dev\n" in result.stderr
