"""The simulate and compare commands."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import io

import model
from model import compute_error
from stores import make_isolated_environment
from test_calc_file_safety import serve_raster

POINTS = "range_m,cross_range_m,amplitude,phase_deg\n4.5,-2,1,90\n-7,3.25,0.5,0\n0,1,0.25,-45\n"


def simulate_echo(sar, *options):
    """Runs sar-cs-image simulate, and returns the echo and the JSON report."""
    sar.run("simulate", *options, "-o", "echo.npy", "--report", "echo.json", "--overwrite")
    return np.load("echo.npy"), json.loads(Path("echo.json").read_text())


def test_each_pulse_has_the_phase_of_its_true_range(sar):
    Path("points.csv").write_text(POINTS)
    radar = ["--carrier", "10GHz", "--frequency-step", "3MHz", "--prf", "2kHz", "--size", "21x34"]
    echo, _ = simulate_echo(sar, "--target", "points.csv", *radar, "--rotation-rate", "0.1rad/s")
    pulses = np.arange(21 * 34).reshape(21, 34)
    angles = 0.1 * (pulses - pulses.mean()) / 2000
    wavenumbers = 4 * np.pi * (10e9 + 3e6 * (np.arange(34) - 16.5)) / 299_792_458
    expected = sum(
        size
        * np.exp(1j * (np.radians(phase) - wavenumbers * (x * np.cos(angles) + y * np.sin(angles))))
        for x, y, size, phase in np.loadtxt("points.csv", delimiter=",", skiprows=1)
    )
    assert compute_error(echo, expected) < 1e-6


def test_imaging_recovers_simulated_positions(sar):
    Path("points.csv").write_text(POINTS)
    _, report = simulate_echo(sar, "--target", "points.csv", "--start-frequency", "94GHz")
    assert report["radar"]["start_frequency"] == 94e9
    names = ("start_frequency", "frequency_step", "angle_step")
    axes = [f"--{name.replace('_', '-')}={report['radar'][name]}" for name in names]
    sar.run("echo.npy", *axes, "--scatterers", "found.csv")
    found = np.genfromtxt("found.csv", delimiter=",", names=True)[:3]
    assert found["range_m"] == pytest.approx([4.5, -7, 0], abs=0.15)
    assert found["cross_range_m"] == pytest.approx([-2, 3.25, 1], abs=0.15)
    assert simulate_echo(sar, "--target", "found.csv", "--size", "8x8")[1]["scatterers"] >= 3


@pytest.mark.parametrize(("target", "length"), [("aircraft", 40), ("ship", 60)])
def test_built_in_targets_have_their_length(sar, target, length):
    _, report = simulate_echo(sar, "--target", target)
    assert report["warnings"] == []
    image = np.abs(sar.image("echo.npy").image)
    cells = np.flatnonzero(image.max(axis=0) > 0.3 * image.max())
    assert np.ptp(cells) * 299_792_458 / (2 * 256 * 2e6) == pytest.approx(length, abs=1)


def test_noise_follows_the_seed_and_mat_output_has_a_row_per_frequency(sar):
    size = ["--size", "128x96"]
    clean = simulate_echo(sar, *size)[0]
    noisy, same, other = (simulate_echo(sar, *size, "--snr", 6, "--seed", n)[0] for n in (3, 3, 4))
    assert model.compute_error_db(noisy, clean) == pytest.approx(-6, abs=0.2)
    assert np.array_equal(noisy, same)
    assert not np.array_equal(noisy, other)
    sar.run("simulate", *size, "-o", "echo.mat")
    assert np.array_equal(io.loadmat("echo.mat")["echo"], clean.T)


def test_a_target_too_large_for_the_radar_warns(sar):
    assert "wrap around" in simulate_echo(sar, "--frequency-step", "8MHz")[1]["warnings"][0]
    assert "below zero" in sar.assert_exit_code(2, "simulate", "--carrier", "1MHz", "-o", "x.npy")
    assert "aircraft, ship" in sar.assert_exit_code(
        2, "simulate", "--target", "tank", "-o", "x.npy"
    )


@pytest.mark.parametrize(
    "text",
    [
        POINTS.partition("\n")[2],
        "# y x amplitude phase\n-2 4.5 1 90\n3.25 -7 0.5 0\n1 0 0.25 -45",
        "\ufeffMy target\r\n\r\n" + POINTS.replace(",", ";").replace(".", ",").upper(),
        "Name,Y,X,Amplitude\nnose,-2,4.5,i\ntail,3.25,-7,0.5\nfin,1,0,0.1767767-0.1767767i",
        POINTS.replace("range_m,cross_range_m", "Range (m), Cross-range (m)"),
    ],
)
def test_scatterer_csv_dialects(sar, text):
    Path("clean.csv").write_text(POINTS)
    Path("dialect.csv").write_bytes(text.encode())
    clean, dialect = (
        simulate_echo(sar, "--target", name, "--size", "9x9")[0]
        for name in ("clean.csv", "dialect.csv")
    )
    assert compute_error(dialect, clean) < 1e-6


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("4.5", "#DIV/0!", "line 2: '#DIV/0!'"),
        ("-7", "(7)", "line 3: '(7)'"),
        ("3.25", "3.2S", "line 3: '3.2S'"),
        ("amplitude", "amplitude_db", "linear amplitude"),
        ("range_m,cross_range_m", "range_km,cross_range_km", "name the columns"),
        ("0.5,0", "0,5,0", "line 3: 5 values for 4 columns"),
    ],
)
def test_ambiguous_scatterers_are_rejected(sar, old, new, expected_message):
    Path("points.csv").write_text(POINTS.replace(old, new))
    assert expected_message in sar.assert_exit_code(
        1, "simulate", "--target", "points.csv", "-o", "echo.npy"
    )


def compare_images(sar, image, reference):
    """Runs sar-cs-image compare. Returns the error in dB, correlation and histogram cosine."""
    np.save("a", image)
    io.savemat("b.mat", {"image": reference})
    printed = sar.run("compare", "a.npy", "b.mat", "--report", "r.json", "--overwrite").stdout
    report = json.loads(Path("r.json").read_text())
    assert f"{report['relative_error_db']:.2f} dB" in printed
    return report["relative_error_db"], report["correlation"], report["histogram_cosine"]


def test_compare_reports_three_metrics(sar, rng):
    reference = model.generate_noise((40, 30), rng)
    image = 1j * reference + 0.5 * model.generate_noise((40, 30), rng)
    counts = [
        np.bincount(np.rint(255 * abs(x) / abs(x).max()).astype(int).ravel())
        for x in (image, reference)
    ]

    def compute_cosine(a, b):
        return abs(np.vdot(a, b)) / np.linalg.norm(a) / np.linalg.norm(b)

    expected = (
        model.compute_error_db(image, reference),
        compute_cosine(image, reference),
        compute_cosine(*counts),
    )
    assert compare_images(sar, image, reference) == pytest.approx(expected, rel=1e-4)


def test_only_the_histogram_cosine_misses_a_flipped_image(sar, rng):
    image = model.generate_noise((40, 30), rng)
    error_db, correlation, cosine = compare_images(sar, image[::-1], image)
    assert error_db > 2
    assert correlation < 0.1
    assert cosine == pytest.approx(1)
    assert compare_images(sar, image, image) == pytest.approx((-300, 1, 1))
    np.save("a", image.T)
    assert "same shape" in sar.assert_exit_code(1, "compare", "a.npy", "b.mat")


def test_compare_detects_an_image_that_changes_while_it_runs(sar):
    np.save("image", np.ones((2, 2), complex))
    np.save("reference", np.ones((2, 2), complex))
    # The reference is downloaded after the image has been read.
    with serve_raster("reference.npy", lambda: np.save("image", np.zeros(9))) as address:
        result = sar.run_unchecked("compare", "image.npy", address, env=make_isolated_environment())
    assert result.returncode == 1
    assert "image.npy" in result.stderr
    assert "changed" in result.stderr
    assert not result.stdout
