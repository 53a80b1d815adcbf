"""Checks that the built binaries, and a wheel made from them, run on other machines."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from conftest import BIN, CHECKOUT, capture_output
from rasters import write_raster

BUILD = BIN.parent
SYSTEM_LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
# The newest symbol versions of Debian 12's C++ runtime, which is GCC 12's.
MAX_VERSIONS = {"GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13), "GCC": (12, 0, 0)}

pytestmark = pytest.mark.usefixtures("release_build")


@pytest.fixture(scope="module")
def binaries():
    """The paths of the built programs, shared libraries and Python extension modules."""
    patterns = ("bin/*", "lib/*.so", "lib/tessar/*", "python/tessar/*.so")
    paths = [path for pattern in patterns for path in BUILD.glob(pattern)]
    assert {"sar-cs-image", "calc.so", "libtessar.so"} < {path.name for path in paths}
    return paths


def test_no_binary_searches_the_current_directory(binaries):
    for path in binaries:
        for search_path in re.findall(r"path: \[(.*)\]", capture_output("readelf", "-d", path)):
            assert all(entry.startswith(("/", "$ORIGIN")) for entry in search_path.split(":")), path


def test_no_binary_needs_a_newer_runtime_than_debian_12s(binaries):
    for path in binaries:
        required = capture_output("readelf", "--version-info", path)
        for name, version in re.findall(r"Name: (GLIBCXX|CXXABI|GCC)_([\d.]+)", required):
            assert tuple(map(int, version.split("."))) <= MAX_VERSIONS[name], (path, name, version)


@pytest.mark.parametrize("path", ["bin/sar-cs-image", "bin/raster-calc", "lib/tessar/query.so"])
def test_slow_libraries_are_not_loaded_at_start(path):
    assert not re.search(r"lib(gdal|mpi|cuda|cairo|openblas)", capture_output("ldd", BUILD / path))


def pack_wheel(directory):
    """Packs the components that pyproject.toml installs, without compiling them again."""
    tree = directory / "tree"
    shutil.copytree(CHECKOUT / "python" / "tessar", tree / "tessar")
    for component in ("commands", "python"):
        options = ["--strip", "--component", component, "--prefix", tree / "tessar"]
        capture_output("cmake", "--install", BUILD, *options)
    python_tag = "cp{}{}".format(*sys.version_info)
    metadata = tree / "tessar-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: tessar\nVersion: 0\n")
    (metadata / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {python_tag}-{python_tag}-linux_x86_64\n"
    )
    capture_output(sys.executable, "-m", "wheel", "pack", tree, "-d", directory)
    return next(directory.glob("*.whl"))


def test_a_repaired_wheel_runs_on_the_system_runtime(calc, rng, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT / "packaging")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), os.pathsep)
    from wheel_backend import repair_wheel

    wheel = repair_wheel(pack_wheel(tmp_path), tmp_path / "repaired", "--zip-compression-level=0")
    capture_output(sys.executable, "-m", "pip", "install", "--no-index", "--target", "site", wheel)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    cells = write_raster("a.tif", rng.integers(1, 999, (40, 50), "uint16"))
    # PyTorch puts the libstdc++ that it finds into the global scope, as this does.
    script = f"""
import ctypes, numpy
ctypes.CDLL("{SYSTEM_LIBRARIES}/libstdc++.so.6", ctypes.RTLD_GLOBAL)
import rasterio, tessar
assert "/site/" in tessar.__file__
numpy.save("doubled.npy", tessar.calc("2 * a", a="a.tif").data)
tessar.calc("a", a="missing.tif")
"""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(SYSTEM_LIBRARIES))
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert re.match(r"tessar\.\w*Error: .*missing\.tif", result.stderr.splitlines()[-1])
    np.testing.assert_array_equal(np.load("doubled.npy"), 2 * cells)
    maximum = capture_output("site/tessar/bin/raster-calc", "global_max(a)", "a=a.tif")
    assert float(maximum) == cells.max()
    for name in ("site", "repaired"):
        shutil.rmtree(name)
