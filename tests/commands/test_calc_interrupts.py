"""Ctrl-C during a window function whose single tile would take minutes."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from conftest import BIN
from rasters import write_raster

TIMEOUT_SECONDS = 20
SLOW_EXPRESSIONS = ["focal_mode(a, circle(300))", "focal_std(a, circle(2000))"]
PYTHON_JOB = """
import os, signal, sys, threading
sys.path.insert(0, sys.argv[2])
import numpy as np, tessar
cells = np.random.default_rng(0).random((3000, 3000), "f4")
threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
tessar.calc(sys.argv[1], a=cells, device="cpu")
"""


def start_process(*arguments):
    return subprocess.Popen(
        arguments,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def assert_interrupted(process):
    """Asserts that SIGINT ends `process` within the timeout."""
    try:
        _, messages = process.communicate(timeout=TIMEOUT_SECONDS)
    finally:
        process.kill()
    assert process.returncode == -signal.SIGINT, messages


@pytest.mark.parametrize("expression", SLOW_EXPRESSIONS)
def test_sigint_ends_the_command_inside_a_tile(calc, rng, expression):
    write_raster("a.tif", rng.random((3000, 3000), np.float32))
    process = start_process(calc.program, expression, "a=a.tif", "-o", "out.tif", "--device=cpu")
    while not any(Path().glob(".tessar-*/**/*.tif")):
        assert process.poll() is None
        time.sleep(0.01)
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    assert_interrupted(process)
    assert [path.name for path in Path().iterdir()] == ["a.tif"]


@pytest.mark.parametrize("expression", SLOW_EXPRESSIONS)
def test_sigint_ends_the_python_call_inside_a_tile(expression):
    package_directory = BIN.parent / "python"
    assert_interrupted(
        start_process(sys.executable, "-c", PYTHON_JOB, expression, package_directory)
    )
