"""Tests the benchmark harness. No test depends on a measured time."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest


def run_bench(sar, python, peers):
    """Runs tessar-bench's sar-tiny with `peers`. Returns its exit status and the results."""
    program = sar.program.with_name("tessar-bench")
    options = ["--python", python, "--peers", peers, "--json", "results.json"]
    status = subprocess.run([program, "sar-tiny", *options], capture_output=True).returncode
    return status, json.loads(Path("results.json").read_text())["cases"][0]["results"]


def test_a_peer_runs_beside_tessar_and_agrees(sar):
    status, results = run_bench(sar, sys.executable, "numpy")
    tessar, peer = results[0], results[-1]
    assert status == 0
    assert peer["tool"].startswith("NumPy")
    assert 0 < peer["difference"] < 0.05
    assert peer["compute_ratio"] == pytest.approx(
        peer["compute_seconds"] / tessar["compute_seconds"]
    )
    assert {"peak_bytes", "limit_share"} <= tessar.keys()


def test_a_peer_with_another_result_fails_the_run(sar):
    Path("python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@" --atoms 1\n')
    Path("python").chmod(0o755)
    status, results = run_bench(sar, "./python", "numpy")
    assert status == 1
    assert results[-1]["agrees"] is False


def test_every_function_has_a_case(calc):
    cases = subprocess.check_output(
        [calc.program.with_name("tessar-bench"), "--list", "python-function-*"], text=True
    )
    listed = re.findall(r"^\| `(\w+)\(", calc.run("--list-functions").stdout, re.MULTILINE)
    assert len(listed) > 100
    assert set(listed) <= set(re.findall(r"(\w+)\(", cases))
