"""Usage errors, output files, and the protection of existing files."""

import csv
import json
import os
import pty
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import model


@pytest.fixture
def echo(sar, rng):
    """Writes a 64 x 64 echo of noise, and returns its file name."""
    np.save("echo", model.generate_noise((64, 64), rng))
    return "echo.npy"


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--atoms", "0"], "--atoms 0: expected"),
        (["--atoms", "3", "--method", "fft"], "--atoms"),
        (["--method", "best"], "auto, joint, points, omp or fft"),
        (["--keep", "0.5"], "50%"),
        (["--keep", "150%"], "50%"),
        (["--bursts", "7"], "FIRST:END"),
        (["--device", "tpu"], "cuda:N"),
        (["--memory", "lots"], "4GiB"),
        (["--range", "0:-40"], "LOW below HIGH"),
        (["--frequency-step", "3 parsecs"], "6GHz"),
        (["--angle-step", "0.1"], "needs --start-frequency"),
        (["--burst-index", "echo.npy"], "needs --size"),
        (["--size", "70x64"], "needs --burst-index"),
        (["--focused", "--keep", "50%"], "excludes"),
        (["--preview", "picture.jpg"], ".png"),
        (["--save-mask", "old.npy"], "two outputs"),
        (["--save-mask", "./echo.npy"], "is an input"),
        (["--report", "."], "not a regular file"),
        (["--colour"], "--help"),
    ],
)
def test_usage_errors_exit_with_2(sar, echo, options, expected_message):
    assert expected_message in sar.assert_echo_rejected(2, echo, *options)


def test_output_is_required_and_needs_a_known_format(sar, echo):
    assert "nothing to write" in sar.assert_exit_code(2, echo)
    assert "--preview writes" in sar.assert_exit_code(2, echo, "-o", "image.png")
    assert "its directory" in sar.assert_exit_code(1, echo, "-o", "nowhere/image.npy")


@pytest.mark.parametrize("command", [[], ["simulate"], ["compare"], ["sweep"]])
def test_help_and_version(sar, command):
    assert "Example" in sar.run(*command, "--help").stdout
    assert sar.run(*command, "--version").stdout.startswith("sar-cs-image (Tessar) 0.")


def test_quiet_prints_nothing(sar, echo):
    result = sar.run(echo, "-o", "image.npy", "--quiet")
    assert result.stdout + result.stderr == ""


def test_missing_gpu_is_an_error(sar, echo):
    assert "CUDA" in sar.assert_echo_rejected(1, echo, "--device", "cuda:99")


def test_memory_error_states_the_requirement(sar, echo):
    message = sar.assert_echo_rejected(1, echo, "--method", "fft", "--memory", "100K")
    assert "needs 144 KiB of memory, and the limit is 100 KiB" in message


def test_overwrite_requires_the_flag_and_removes_sidecars(sar, echo):
    for suffix in ("", ".ovr", ".aux.xml", ".msk"):
        Path(f"image.tif{suffix}").write_text("old")
    Path("image.tif").chmod(0o600)
    assert "--overwrite" in sar.assert_exit_code(1, echo, "-o", "image.tif")
    sar.run(echo, "-o", "image.tif", "--overwrite")
    assert sorted(path.name for path in Path().iterdir()) == ["echo.npy", "image.tif"]
    assert tifffile.imread("image.tif").shape == (64, 64)
    assert Path("image.tif").stat().st_mode & 0o777 == 0o600


def test_output_follows_a_symlink(sar, echo):
    Path("real.npy").write_text("old")
    Path("link.npy").symlink_to("real.npy")
    sar.run(echo, "-o", "link.npy", "--overwrite")
    assert Path("link.npy").is_symlink()
    assert np.load("real.npy").shape == (64, 64)


@pytest.mark.parametrize("limit", [100, 20_000, 32_800])
@pytest.mark.parametrize("name", ["image.npy", "image.mat", "image.tif"])
def test_failed_write_preserves_existing_files(sar, echo, name, limit):
    options = ["-o", name, "--save-mask", "mask.npy", "--overwrite", "--quiet"]
    sar.run(echo, *options)
    assert Path(name).stat().st_size > limit
    Path("mask.npy").unlink()
    Path(name).write_text("old")
    message = sar.assert_exit_code(
        1,
        echo,
        *options,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit,) * 2),
    )
    assert "cannot write" in message
    assert name != "image.npy" or "File too large" in message


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signal_while_writing_preserves_the_existing_file(sar, rng, signal_number):
    np.save("echo", model.generate_noise((1000, 1000), rng).astype(np.complex64))
    Path("image.npy").write_text("old")
    outputs = ["-o", "image.npy", "--scatterers", "points.csv", "--preview", "image.png"]
    process = subprocess.Popen(
        [sar.program, "echo.npy", *outputs, "--overwrite", "--quiet"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not any(Path().glob(".tessar-*")):
        assert process.poll() is None
        time.sleep(0.001)
    process.send_signal(signal_number)
    assert process.wait() == -signal_number
    assert Path("image.npy").read_text() == "old"
    remaining = {path.name for path in Path().iterdir()}
    if signal_number == signal.SIGKILL:
        remaining = {name for name in remaining if not name.startswith(".tessar-")}
    assert remaining == {"echo.npy", "image.npy"}


def test_progress_bar_and_sigint_on_a_terminal(sar):
    try:
        reader, terminal = pty.openpty()
    except OSError:
        pytest.skip("this system has no pseudo-terminals")
    np.savetxt("points.csv", np.zeros((100_000, 2)), fmt="%d", delimiter=",")
    process = subprocess.Popen(
        [sar.program, "simulate", "--target", "points.csv", "--size", "9000x64", "-o", "echo.npy"],
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(terminal)
    output = os.read(reader, 100)
    process.send_signal(signal.SIGINT)
    assert process.wait() == -signal.SIGINT
    os.close(reader)
    assert b"% simulating" in output
    assert not Path("echo.npy").exists()


def test_report_contains_image_metrics(sar, rng):
    result = sar.image(model.generate_noise((30, 20), rng))
    power = np.abs(result.image.astype(complex)) ** 2
    fractions = power / power.sum()
    assert result.report["entropy"] == pytest.approx(-(fractions * np.log(fractions)).sum())
    assert result.report["contrast"] == pytest.approx(power.std() / power.mean())
    assert result.report["report_version"] == 1
    assert result.report["device"] == "cpu"
    assert {"read", "compute", "write", "total"} <= result.report["seconds"].keys()


@pytest.mark.parametrize("method", [["--atoms", 5], []])
def test_scatterers_are_listed_strongest_first(sar, device, method):
    truth = np.zeros((32, 40), complex)
    truth[3, 30], truth[16, 20], truth[31, 0] = 2j, -3 + 3j, 0.5
    options = ["--frequency-step", "5MHz", "--prf", "4kHz", "--scatterers", "points.csv"]
    sar.image(model.compute_echo(truth), "--keep", "80%", *options, *method, *device)
    rows = list(csv.reader(Path("points.csv").read_text().splitlines()))
    names = ["row", "column", "doppler_hz", "range_m", "amplitude", "phase_deg"]
    assert rows[0] == names + ([] if method else [f"{name}_std_error" for name in names])
    metres, hertz = 299_792_458 / (2 * 40 * 5e6), 4000 / 40 / 32
    expected = [
        [16, 20, 0, 0, 18**0.5, 135],
        [3, 30, 13 * hertz, 10 * metres, 2, 90],
        [31, 0, -15 * hertz, -20 * metres, 0.5, 0],
    ]
    assert np.allclose(np.array(rows[1:], float)[:, :6], expected, atol=1e-3)


def test_a_tiff_carries_the_axes(sar, echo):
    sar.run(echo, "--frequency-step", "1MHz", "-o", "image.tif")
    with tifffile.TiffFile("image.tif") as file:
        transform = file.pages[0].tags["ModelTransformationTag"].value
    step = 299_792_458 / (2 * 64 * 1e6)
    assert np.ravel(transform)[[0, 3]] == pytest.approx([step, -32.5 * step])


def test_preview_shows_a_single_pixel_at_its_position(sar):
    image = np.zeros((2000, 2000), np.complex64)
    image[501, 1501], image[1501, 501] = 1, 0.01
    name = os.fsdecode(b"caf\xe9 <b>.npy")
    np.save(name, image)

    def find_bright_pixels(*options):
        sar.run(
            name, "--focused", "--preview", "p.png", "--report", "r.json", "--overwrite", *options
        )
        pixels = np.asarray(Image.open("p.png").convert("RGB"))[44:764, 96:816]
        return np.argwhere(pixels.max(axis=2) > 30).tolist()

    assert find_bright_pixels() == [[180, 540], [540, 180]]
    assert find_bright_pixels("--range", "-30:0") == [[180, 540]]
    assert json.loads(Path("r.json").read_text())["inputs"] == ["caf\ufffd <b>.npy"]
