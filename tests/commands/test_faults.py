"""Injects I/O errors, allocation failures and signals at seeded points.

A job must either write its normal output, or report an error and leave the directory unchanged.
"""

import os
import random
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from conftest import BIN, SANITIZED, capture_output, read_directory_contents, require
from rasters import no_georeferencing, read_raster, write_polygons, write_raster

pytestmark = no_georeferencing
SEEDS = range(int(os.environ.get("TESSAR_FAULT_SEEDS", 2)))
JOBS = {
    "cells": "raster-calc a*2+b a=a.tif b=b.tif -o out.tif",
    "window": "raster-calc focal_max(a)-global_max(b) a=a.tif b=b.tif -o out.tif --co COMPRESS=LZW",
    "cog": "raster-calc a a=a.tif -o out.tif --format COG",
    "water": "raster-calc fill(b) b=b.tif -o out.tif --memory 4M",
    "zonal": "raster-calc zonal a a=a.tif --zones p.json --stats mean,median -o out.csv",
    "split": "raster-calc split a.tif --size 400 -o out",
    "query": "raster-calc query points.db -o out.geojson",
    "index": "raster-calc index points.csv -o out.db",
    "npy": "sar-cs-image echo.npy --keep 80% --atoms 9 -o out.npy",
    "matrix": "sar-cs-image echo.npy --range-matrix echo.npy --atoms 4 -o out.npy",
    "tif": "sar-cs-image echo.npy --method fft -o out.tif",
}
WRITES = "write,writev,pwrite64,pwritev,fallocate,ftruncate,fsync,fdatasync,rename"
READS = "read,pread64,preadv"


def snapshot_directory():
    """Maps each path in the working directory to its contents, for comparison between runs.

    An output GeoTIFF maps to its cells, since its layout varies with the available memory.
    """
    return {
        path: read_raster(path).tobytes() if path.suffix == ".tif" and "out" in str(path) else data
        for path, data in read_directory_contents().items()
    }


class Job:
    """A command line, with the state of the directory before and after a run without faults."""

    def __init__(self, command_line):
        program, *arguments = command_line.split()
        self.command = [BIN / program, *arguments, "-q", "--device=cpu", "--overwrite"]
        self.input_filter = [item for path in Path().iterdir() for item in ("-P", path.resolve())]
        self.before = snapshot_directory()
        subprocess.run(self.command, check=True)
        self.after = snapshot_directory()

    def remove_outputs(self):
        for path in Path().glob("out*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def trace_system_calls(self, *selection):
        """Returns the name of each selected system call, and its ordinal within its thread."""
        self.remove_outputs()
        trace = subprocess.run(
            ["strace", "-fqq", "-o/dev/stdout", *selection, *self.command], capture_output=True
        )
        assert trace.returncode == 0, trace.stderr
        calls = re.findall(rb"^(\d+) +(\w+)\(", trace.stdout, re.MULTILINE)
        return [(call[1].decode(), calls[: i + 1].count(call)) for i, call in enumerate(calls)]

    def run_with_fault(self, *launcher, **options):
        """Runs the job under a fault that `launcher` or `options` injects, and returns the process.

        Asserts that the output is either complete or absent.
        """
        self.remove_outputs()
        result = subprocess.run(
            [*launcher, *self.command], capture_output=True, text=True, timeout=30, **options
        )
        details = f"{launcher} {result.returncode} {result.stderr}"
        state = snapshot_directory()
        if result.returncode == 0:
            assert state == self.after, details
        elif any("signal=" in str(argument) for argument in launcher):
            assert state in (self.before, self.after), details
        else:
            # strace counts calls per thread, so the write of the error message may fail too.
            silenced = any("inject=write:" in str(item) for item in launcher) and not result.stderr
            assert silenced or ": error: " in result.stderr, details
            assert (result.returncode, state == self.before) == (1, True), details
        return result


@pytest.fixture(params=JOBS)
def job(request, calc, rng):
    """Writes the input files, and returns a Job for each command line in JOBS."""
    cells = rng.integers(0, 999, (2, 900, 1100), "int16")
    write_raster("a.tif", cells[0])
    write_raster("b.tif", cells[1], tiled=True, compress="deflate")
    write_polygons("p.json", [([(9, 9), (999, 20), (500, 800)], {})])
    Path("points.csv").write_text(
        "lon,lat\n" + "".join(f"{x},{y}\n" for x, y in rng.random((3000, 2)))
    )
    calc.run("index", "points.csv", "-o", "points.db")
    np.save("echo.npy", rng.random((128, 256), "f4").view("c8"))
    return Job(JOBS[request.param])


@pytest.fixture(scope="module")
def strace():
    """Requires a working strace. It traces `true`, so a failure of Tessar never causes a skip."""
    if SANITIZED:
        pytest.skip("a sanitizer cannot run under ptrace")
    require(shutil.which("strace"), "strace is not installed")
    probe = subprocess.run(["strace", "-fqq", "true"], capture_output=True, text=True)
    require(probe.returncode == 0, f"strace cannot trace on this system: {probe.stderr}")


def make_limit_setter(kind, byte_count):
    """Returns a `preexec_fn` that sets the resource limit `kind` to `byte_count`."""

    def set_limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(kind, (byte_count, byte_count))

    return set_limit


@pytest.mark.parametrize("fault", ["read", "write", "signal"])
def test_a_system_call_fails_or_is_interrupted(strace, job, fault, tmp_path_factory):
    selection = (
        [f"--trace={READS}", *job.input_filter] if fault == "read" else [f"--trace={WRITES}"]
    )
    calls = job.trace_system_calls(*selection)
    trace = tmp_path_factory.mktemp("strace") / "trace.txt"
    for seed in SEEDS:
        rng = random.Random(seed)
        name, ordinal = rng.choice(calls)
        action, evidence = {
            "read": ("error=EIO", "(INJECTED)"),
            "write": ("error=ENOSPC", "(INJECTED)"),
            "signal": rng.choice([("signal=INT", "--- SIGINT"), ("signal=TERM", "--- SIGTERM")]),
        }[fault]
        # The threads divide the calls differently in each run, so none may reach the ordinal.
        while True:
            injection = f"--inject={name}:{action}:when={ordinal}"
            job.run_with_fault("strace", "-fqq", "-o", trace, *selection, injection)
            if evidence in trace.read_text():
                break
            ordinal //= 2
            assert ordinal > 0, f"{injection} did not fire"


@pytest.mark.parametrize(("output", "side"), [("out.tif", 1100), ("out.dat", 9), ("out/", 9)])
def test_files_are_synchronized_before_they_replace_others(strace, calc, output, side):
    write_raster("a.tif", np.ones((side, side), "uint8"))
    arguments = ["a", "a=a.tif", "-o", output, "--overwrite"]
    calc.run(*arguments)
    tracer = ["strace", "-fqqy", "-o/dev/stdout", "--trace=fsync,rename,renameat,renameat2"]
    trace = capture_output(*tracer, calc.program, *arguments)
    # The first rename to a path outside the temporary directories starts the commit.
    commit = re.search(rf'rename.*, "{re.escape(str(Path.cwd()))}/out', trace)
    synchronized = re.findall(r"fsync\(\d+<.*/(.*)>", trace[: commit.start()])
    assert {path.name for path in [*Path().glob("out*"), *Path().glob("out/*")]} <= {*synchronized}


def test_a_full_disk_is_an_error(job):
    max_size = max(path.stat().st_size for path in job.after.keys() - job.before.keys())
    for seed in SEEDS:
        limit = random.Random(seed).randrange(max_size)
        result = job.run_with_fault(preexec_fn=make_limit_setter(resource.RLIMIT_FSIZE, limit))
        assert result.returncode == 1, f"a limit of {limit} bytes was not reached"


@pytest.mark.skipif(SANITIZED, reason="a sanitizer needs unlimited memory")
def test_memory_exhaustion_is_an_error(job):
    """Lowers the limit from a seeded start until the job fails, however little it needs."""
    for seed in SEEDS:
        limit = random.Random(seed).randrange(30 << 20, 150 << 20)
        while True:
            result = job.run_with_fault(preexec_fn=make_limit_setter(resource.RLIMIT_DATA, limit))
            if result.returncode != 0:
                break
            limit = limit * 2 // 3
            assert limit > 1 << 20, "no limit had any effect"
