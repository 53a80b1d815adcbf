import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from web_server import start_web_server

CHECKOUT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("TESSAR_BIN", CHECKOUT / "build" / "bin"))
DATA = Path(os.environ.get("TESSAR_TEST_DATA", CHECKOUT.parent / "shared" / "data")).resolve()
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tessar"
SANITIZED = BIN.parent.name in ("sanitize", "threads")

sys.path.insert(0, str(BIN.parent / "python"))


def pytest_configure(config):
    # affine 3 prefers `@` for transforms, which affine 2 lacks.
    config.addinivalue_line("filterwarnings", "ignore:Use `@` matmul:PendingDeprecationWarning")


def require(condition, reason):
    """Skips the test with `reason` unless `condition` holds. In CI, fails the test instead."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def capture_output(*arguments, **options):
    """Runs a program that must succeed, and returns its standard output."""
    result = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@dataclass
class ImageResult:
    """The image, JSON report and standard error of one sar-cs-image run."""

    image: np.ndarray
    report: dict
    messages: str


class Command:
    """Runs `program` as a subprocess in the test's temporary directory."""

    program: Path
    error_lines = 1

    def run_unchecked(self, *arguments, **options):
        """Runs the program and returns the completed process, whatever its exit status."""
        command = [self.program, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)

    def run(self, *arguments, **options):
        """Runs the program, asserts that it succeeds, and returns the completed process."""
        result = self.run_unchecked(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result

    def assert_exit_code(self, status, *arguments, **options):
        """Checks that the command exits with `status` and changes no file. Returns its error."""
        before = read_directory_contents()
        result = self.run_unchecked(*arguments, **options)
        assert result.returncode == status, result.stderr
        lines = result.stderr.splitlines()
        starts = [line.startswith(f"{self.program.name}: error: ") for line in lines]
        assert True in starts[:2], result.stderr
        message = lines[starts.index(True) :]
        assert len(message) <= self.error_lines, result.stderr
        assert read_directory_contents() == before
        return "\n".join(message)


class RasterCalc(Command):
    program = BIN / "raster-calc"
    error_lines = 2  # An expression error adds a line with a caret.


class SarCsImage(Command):
    program = BIN / "sar-cs-image"

    def image(self, echo, *arguments):
        """Forms the image of `echo`, an array or a path, and returns an ImageResult."""
        if isinstance(echo, np.ndarray):
            np.save("echo.npy", echo)
            echo = "echo.npy"
        outputs = ["-o", "image.npy", "--report", "report.json", "--overwrite"]
        messages = self.run(echo, *arguments, *outputs).stderr
        return ImageResult(
            np.load("image.npy"), json.loads(Path("report.json").read_text()), messages
        )

    def assert_echo_rejected(self, status, *arguments):
        """Checks that imaging exits with `status` and keeps an old output. Returns the error."""
        Path("old.npy").write_text("an earlier result")
        return self.assert_exit_code(status, *arguments, "-o", "old.npy", "--overwrite")


def read_directory_contents():
    """Maps each path under the working directory to its bytes, or to False for a directory."""
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def sar(tmp_path, monkeypatch):
    """A runner of sar-cs-image, with a temporary working directory."""
    monkeypatch.chdir(tmp_path)
    return SarCsImage()


@pytest.fixture
def calc(tmp_path, monkeypatch):
    """A runner of raster-calc, with a temporary working directory."""
    monkeypatch.chdir(tmp_path)
    return RasterCalc()


@pytest.fixture
def web_server(tmp_path):
    """A web server on loopback for the test's temporary directory."""
    with start_web_server(tmp_path) as server:
        yield server


@pytest.fixture(scope="session")
def gpu_error(tmp_path_factory):
    """The error message of a minimal CUDA job, or False if a GPU works."""
    output = tmp_path_factory.mktemp("probe") / "echo.npy"
    result = SarCsImage().run_unchecked(
        "simulate", "--size", "2x2", "--device", "cuda", "-o", output
    )
    return result.returncode != 0 and result.stderr.strip()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """The command-line arguments that select the CPU or the GPU."""
    if request.param == "cuda" and "TESSAR_REQUIRE_GPU" not in os.environ:
        reason = request.getfixturevalue("gpu_error")
        if reason:
            pytest.skip(reason)
    return ["--device", request.param]


@pytest.fixture(scope="session")
def release_build():
    """Skips the test unless the programs are in a build directory and have no sanitizer."""
    if SANITIZED or not (BIN.parent / "CMakeCache.txt").exists():
        pytest.skip("the programs are sanitized, or are not in a build directory")


@pytest.fixture
def radar():
    """The directory of the real radar files."""
    if not (DATA / "radar").is_dir():
        pytest.skip("the real radar files are not at $TESSAR_TEST_DATA")
    return DATA / "radar"


@pytest.fixture
def real_rasters():
    """The directory of the real raster files."""
    if not (DATA / "raster").is_dir():
        pytest.skip("the real rasters are not at $TESSAR_TEST_DATA")
    return DATA / "raster"


@pytest.fixture
def rng():
    return np.random.default_rng(7)
