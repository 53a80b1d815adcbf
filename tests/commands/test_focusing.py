"""Velocity, range alignment, autofocus and the keystone transform, on errors made in NumPy."""

import numpy as np
import pytest

import model
from model import compute_entropy, compute_error

START, STEP, PRF = 9e9, 4e6, 2e4
RADAR = ["--start-frequency", START, "--frequency-step", STEP, "--prf", PRF]


def add_range_offset(echo, metres):
    """Returns `echo` as if the target were `metres` farther from the radar."""
    frequencies = START + STEP * np.arange(echo.shape[1])
    return echo * np.exp(-4j * np.pi * frequencies * metres / model.SPEED_OF_LIGHT)


def compute_pulse_times(shape, stepped=True):
    """Returns centred times in seconds: one per sample if `stepped`, or else one per burst."""
    pulses = np.arange(np.prod(shape)).reshape(shape) if stepped else np.arange(shape[0])[:, None]
    return (pulses - pulses.mean()) / PRF


def compute_phase_residual(estimated_deg, errors, kept):
    """Returns the RMS phase error in radians after autofocus, ignoring a constant and a slope.

    `estimated_deg` corrects the bursts' `errors` (radians). `kept` masks the measured bursts.
    """
    residual = np.exp(1j * (np.radians(estimated_deg) + errors)) * kept
    return np.sqrt(-2 * np.log(abs(np.fft.fft(residual, 1 << 15)).max() / kept.sum()))


@pytest.mark.parametrize("fraction", [1, 0.5])
@pytest.mark.parametrize("kind", ["random", "quadratic"])
def test_autofocus_estimates_burst_phases(sar, device, rng, fraction, kind):
    full = model.generate_off_grid_echo((128, 64), 30, rng)
    errors = rng.uniform(0, 7, 128) if kind == "random" else 40 * np.linspace(-1, 1, 128) ** 2
    kept = model.select_random_lines(128, fraction, rng)
    echo = model.insert_gaps(full * np.exp(1j * errors)[:, None], kept, np.ones(64))
    result = sar.image(echo, "--autofocus", *device)
    phases = result.report["focus"]["phases_deg"]
    assert compute_phase_residual(phases, errors, kept) < 0.06
    assert result.report["entropy"] < compute_entropy(model.form_zero_filled_image(full)) + 0.02
    corrected = echo * np.exp(1j * np.radians(phases))[:, None]
    assert compute_error(model.compute_echo(result.image)[kept], corrected[kept]) < 1e-4


def test_autofocus_preserves_a_focused_image(sar, rng):
    truth = model.generate_sparse_image((63, 40), 12, rng)
    assert compute_error(sar.image(model.compute_echo(truth), "--autofocus").image, truth) < 0.02


@pytest.mark.parametrize("fraction", [1, 0.7])
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_align_estimates_range_shifts(sar, rng, fraction, scale):
    full = model.generate_off_grid_echo((128, 96), 15, rng)
    cells = rng.normal(0, 3, 128) + 12 * np.linspace(-1, 1, 128) ** 2
    echo = model.subsample_echo(
        add_range_offset(full, cells[:, None] * model.SPEED_OF_LIGHT / (2 * 96 * STEP)),
        fraction,
        rng,
    )
    result = sar.image(scale * echo, "--align")
    kept = ~np.isnan(echo).all(axis=1)
    assert np.std((result.report["focus"]["range_shifts"] - cells)[kept]) < 0.05
    assert result.report["entropy"] < compute_entropy(model.form_zero_filled_image(full)) + 0.3


def test_align_on_range_profiles(sar, rng):
    truth = model.generate_sparse_image((64, 50), 8, rng)
    profiles = np.fft.fft(np.fft.ifftshift(truth, 0), axis=0)
    shifted = np.array([np.roll(profile, rng.integers(-9, 9)) for profile in profiles])
    result = sar.image(shifted, "--range-compressed", "--align")
    assert result.report["entropy"] == pytest.approx(compute_entropy(truth), abs=0.05)


@pytest.mark.parametrize("stepped", [True, False])
def test_known_velocity_is_removed_exactly(sar, rng, stepped):
    still = model.generate_noise((33, 1100), rng)
    echo = add_range_offset(still, -212.5 * compute_pulse_times(still.shape, stepped))
    options = [] if stepped else ["--range-compressed"]
    image = sar.image(
        echo if stepped else np.fft.ifft(echo), "--velocity=-765km/h", *RADAR, *options
    )
    expected = np.fft.fftshift(np.fft.ifft2(still), None if stepped else 0)
    assert compute_error(image.image, expected) < 1e-5


@pytest.mark.parametrize(("velocity", "fraction"), [(0, 1), (3.21, 1), (-740, 1), (95, 0.6)])
def test_velocity_search_finds_the_velocity(sar, rng, velocity, fraction):
    # Each scatterer is paired with one of the opposite Doppler, so the centroid is at rest.
    along = np.cos(np.arange(128)[:, None] * rng.uniform(0, 0.7, 12))
    still = along @ np.exp(-2j * np.pi * rng.uniform(-0.3, 0.3, (12, 1)) * np.arange(64))
    echo = model.subsample_echo(
        add_range_offset(still, velocity * compute_pulse_times(still.shape)), fraction, rng
    )
    result = sar.image(echo, "--velocity", "search", "--snr", 10, *RADAR)
    assert result.report["focus"]["velocity"] == pytest.approx(velocity, abs=0.05)
    assert "found a radial velocity" in result.messages


def make_migrating_echo(truth):
    """Returns the echo of `truth`, with each Doppler shift proportional to the frequency."""
    bursts, frequencies = truth.shape
    ratios = (START + 8 * STEP * np.arange(frequencies)) / (START + 4 * STEP * (frequencies - 1))
    middle = (bursts - 1) / 2
    time = (np.arange(bursts)[:, None] - middle) * ratios + middle
    ranges = (np.arange(frequencies) - frequencies // 2)[:, None] * np.arange(frequencies)
    lines = truth @ np.exp(-2j * np.pi * ranges / frequencies)
    doppler = np.arange(bursts) - bursts // 2
    return np.einsum(
        "pn,pmn->mn", lines, np.exp(-2j * np.pi * doppler[:, None, None] * time / bursts)
    )


WIDE_BAND = ["--keystone", "--start-frequency", START, "--frequency-step", 8 * STEP]


@pytest.mark.parametrize("shape", [(96, 64), (75, 51)])
@pytest.mark.parametrize("options", [[], ["--keep", "70%"], ["--keep", "70%", "--atoms", 3]])
def test_keystone_removes_range_migration(sar, shape, options):
    truth = np.zeros(shape, complex)
    truth[12, 20], truth[66, 41] = 1, 1j
    assert abs(model.form_zero_filled_image(make_migrating_echo(truth))).max() < 0.4
    image = sar.image(make_migrating_echo(truth), *WIDE_BAND, *options).image
    assert abs(image - truth)[truth != 0].max() < 0.02
    assert (
        compute_entropy(image)
        < compute_entropy(model.form_zero_filled_image(make_migrating_echo(truth))) - 2
    )


def test_simulated_motion_errors_are_corrected(sar):
    scene = ["simulate", "--size", "128x128", "--frequency-step", "2.5MHz", "--overwrite"]
    sar.run(*scene, "-o", "still.npy")
    sharp = sar.image("still.npy").report["entropy"]
    for errors, correction_options in [
        (["--phase-error", "random"], ["--autofocus"]),
        (["--range-jitter", "1m"], ["--align"]),
        (["--velocity", "150"], ["--velocity", "search"]),
        (["--velocity", "-60", "--acceleration", "8"], ["--velocity", "search", "--align"]),
    ]:
        radar_options = (
            sar.run(*scene, *errors, "-o", "moving.npy").stderr.split("image it with ")[1].split()
        )
        assert sar.image("moving.npy").report["entropy"] > sharp + 1
        assert (
            sar.image("moving.npy", *radar_options, *correction_options).report["entropy"]
            < sharp + 0.25
        )


def test_simulated_velocity_follows_each_pulse(sar):
    sar.run(
        "simulate", "--target", "point", "--size", "9x14", "--velocity", 30, *RADAR, "-o", "e.npy"
    )
    assert (
        compute_error(
            np.load("e.npy"), add_range_offset(np.ones((9, 14)), 30 * compute_pulse_times((9, 14)))
        )
        < 1e-5
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 3)])
def test_minimum_echo_sizes(sar, rng, shape):
    echo = model.generate_noise(shape, rng)
    image = sar.image(echo, "--velocity", "search", "--align", *RADAR).image
    assert np.linalg.norm(image) == pytest.approx(
        np.linalg.norm(model.form_zero_filled_image(echo)), rel=1e-4
    )
    assert np.isfinite(sar.image(echo, *WIDE_BAND).image).all()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--keystone"], "--keystone needs --start-frequency and --frequency-step"),
        (["--velocity", "3", *RADAR[:4]], "--velocity needs --prf"),
        (["--velocity", "fast"], "search"),
        (["--keystone", "--start-frequency", "1MHz", "--frequency-step=-1MHz"], "last frequency"),
        (["--autofocus", "--range-matrix", "echo.npy"], "measurement matrix"),
        (["--align", "--range-compressed", "--mask", "mask.npy"], "whole bursts"),
        (["--align", "--focused"], "excludes"),
    ],
)
def test_usage_errors(sar, rng, options, expected_message):
    np.save("echo", model.generate_noise((16, 16), rng))
    np.save("mask", 1 - np.eye(16))
    assert expected_message in sar.assert_echo_rejected(2, "echo.npy", *options)
