"""Thinned echoes are completed through their geometry, and the reported error is honest."""

import numpy as np
import pytest

import model
from cphd_files import AMPLITUDES, TARGETS, CphdScene, make_spotlight_radar
from geometry_model import Radar, make_grid_points, make_turntable, stack_coordinates
from model import compute_error_db

pytestmark = pytest.mark.filterwarnings("ignore:(read|open)_text is deprecated")

FREQUENCIES = 8e9 + 1e8 * np.arange(32)
BAND = ["--start-frequency", "8GHz", "--frequency-step", "100MHz"]
TURNTABLE = make_turntable(FREQUENCIES, 120, 100 / 120, 1.5)
TURNTABLE_OPTIONS = [*BAND, "--turntable", 1.5, "--angle-step", 100 / 120]
TURNTABLE_GRID = ["--grid", "-0.25:0.25:0.0125,-0.25:0.25:0.0125"]
TURNTABLE_PIXELS = make_grid_points(np.linspace(-0.25, 0.25, 41), np.linspace(-0.25, 0.25, 41))
RAIL = Radar(FREQUENCIES, stack_coordinates(np.linspace(-0.2, 0.2, 41), 0))
RAIL_GRID = ["--grid", "-0.15:0.15:0.015,0.7:1:0.015"]
RAIL_PIXELS = make_grid_points(np.linspace(-0.15, 0.15, 21), np.linspace(0.7, 1, 21))
POSTS = stack_coordinates([-0.083, 0.021, 0.094], [0.764, 0.931, 0.822])


def generate_points(count, half_width, rng):
    """Returns random positions around the origin, and complex amplitudes."""
    positions = stack_coordinates(*rng.uniform(-half_width, half_width, (2, count)))
    return positions, rng.uniform(0.3, 1, count) * np.exp(2j * np.pi * rng.random(count))


def add_noise(echo, snr_db, rng):
    noise = model.generate_noise(echo.shape, rng)
    return echo + noise * np.linalg.norm(echo) / np.linalg.norm(noise) * 10 ** (-snr_db / 20)


def measure_honest_error_db(result, expected):
    """Returns the image's error, after checking that the report does not understate it."""
    error_db = compute_error_db(result.image, expected)
    assert error_db < result.report["expected_error_db"] + 3
    return error_db


@pytest.mark.parametrize("method", ["auto", "joint"])
def test_fifteen_points_on_a_wide_near_field_turntable(sar, rng, method):
    echo = TURNTABLE.simulate_echo(*generate_points(15, 0.22, rng))
    options = [*TURNTABLE_OPTIONS, *TURNTABLE_GRID, "--keep", "40x16", "--method", method]
    result = sar.image(echo, *options)
    assert measure_honest_error_db(result, TURNTABLE.backproject_echo(echo, TURNTABLE_PIXELS)) < -30
    assert result.report["image"] == "completed"


def test_regular_gaps_are_filled_only_where_their_ghosts_defocus(sar, rng):
    np.save("mask", np.outer(np.arange(120) % 3 == 0, np.arange(32) % 2 == 0))
    points = generate_points(15, 0.22, rng)
    echo = TURNTABLE.simulate_echo(*points)
    result = sar.image(echo, *TURNTABLE_OPTIONS, *TURNTABLE_GRID, "--mask", "mask.npy")
    assert measure_honest_error_db(result, TURNTABLE.backproject_echo(echo, TURNTABLE_PIXELS)) < -30
    echo = make_turntable(FREQUENCIES, 120, 0.02).simulate_echo(*points)
    options = [*BAND, "--turntable", "inf", "--angle-step", 0.02, "--mask", "mask.npy"]
    assert sar.image(echo, *options).report["image"] == "zero-filled"


def test_segments_follow_scatterers_that_are_visible_from_some_angles(sar, rng):
    positions, amplitudes = generate_points(6, 0.2, rng)
    visibility = np.exp(-(((np.arange(120) - np.linspace(5, 115, 6)[:, None]) / 14) ** 2))
    echo = sum(
        TURNTABLE.simulate_echo(*point) * gain[:, None]
        for *point, gain in zip(positions, amplitudes, visibility, strict=True)
    )
    echo = add_noise(echo, 25, rng)
    options = [*TURNTABLE_OPTIONS, *TURNTABLE_GRID, "--keep", "60x20", "--accuracy", 40]
    result = sar.image(echo, *options, "--segments", 5, "--texture", "mixed")
    assert measure_honest_error_db(result, TURNTABLE.backproject_echo(echo, TURNTABLE_PIXELS)) < -20
    assert result.report["segments"] == 5
    assert "at most 15" in sar.assert_echo_rejected(2, "echo.npy", *options, "--segments", 16)


def test_a_strong_scatterer_outside_the_grid_leaves_no_ghosts(sar, rng):
    echo = add_noise(RAIL.simulate_echo([*POSTS, [0.05, 0.4, 0]], [1, 1, 1, 10]), 50, rng)
    options = ["--rail", "-0.2:0.2", *BAND, *RAIL_GRID, "--keep", "60%", "--accuracy", 40]
    expected = RAIL.backproject_echo(echo, RAIL_PIXELS)
    zero_filled = compute_error_db(sar.image(echo, *options, "--method", "fft").image, expected)
    assert measure_honest_error_db(sar.image(echo, *options), expected) < zero_filled - 15


@pytest.mark.parametrize("keep", ["50%", "20x32", "41x10"])
def test_noise_is_never_worse_than_zero_filling(sar, rng, keep):
    echo = model.generate_noise((41, 32), rng)
    options = ["--rail", "-0.2:0.2", *BAND, *RAIL_GRID, "--keep", keep]
    result = sar.image(echo, *options)
    assert result.report["image"] == "zero-filled"
    assert np.array_equal(result.image, sar.image(echo, *options, "--method", "fft").image)
    assert measure_honest_error_db(result, RAIL.backproject_echo(echo, RAIL_PIXELS)) < 0


def test_lists_of_the_measured_positions_and_frequencies_need_no_mask(sar, rng):
    rows, columns = (
        np.sort([0, count - 1, *rng.choice(np.arange(1, count - 1), count // 2, replace=False)])
        for count in (41, 32)
    )
    np.savetxt("positions.csv", RAIL.transmitters[rows], delimiter=",")
    np.savetxt("frequencies.csv", FREQUENCIES[columns])
    echo = RAIL.simulate_echo(POSTS)
    thinned = echo[np.ix_(rows, columns)]
    options = ["--positions", "positions.csv", "--frequencies", "frequencies.csv", *RAIL_GRID]
    result = sar.image(thinned, *options)
    assert compute_error_db(result.image, RAIL.backproject_echo(echo, RAIL_PIXELS)) < -40
    assert "a part of 41 x 32" in result.messages
    measured = Radar(FREQUENCIES[columns], RAIL.transmitters[rows])
    matched = sar.image(thinned, *options, "--method", "fft").image
    assert compute_error_db(matched, measured.backproject_echo(thinned, RAIL_PIXELS)) < -60


def test_a_thinned_scan_of_a_volume_with_a_given_strength(sar, rng):
    axis = np.linspace(0, 0.11, 12)
    radar = Radar(FREQUENCIES[::4], make_grid_points(axis, axis).reshape(-1, 3))
    echo = radar.simulate_echo([[0.031, 0.072, 0.113], [0.084, 0.026, 0.158]])
    np.save("mask", np.broadcast_to(rng.random((12, 12, 1)) < 0.5, (12, 12, 8)).reshape(144, 8))
    options = ["--scanner", "0:0.11:0.01,0:0.11:0.01", "--mask", "mask.npy", "--strength", 40]
    options += ["--start-frequency", "8GHz", "--frequency-step", "400MHz"]
    result = sar.image(echo, *options, "--grid", "0:0.11:0.01,0:0.11:0.01,0.08:0.2:0.02")
    pixels = make_grid_points(axis, axis, np.linspace(0.08, 0.2, 7))
    assert compute_error_db(result.image, radar.backproject_echo(echo, pixels)) < -22
    assert "trials" not in result.report


def test_each_frame_is_completed_before_its_taper(sar):
    options = ["--rail", "-0.2:0.2", *BAND, *RAIL_GRID, "--frames", "30:11", "--taper", "hamming"]
    echo = RAIL.simulate_echo(POSTS)
    expected = sar.image(echo, *options).image
    result = sar.image(echo, *options, "--keep", "70%")
    assert compute_error_db(result.image, expected) < -40
    assert [frame["image"] for frame in result.report["frames"]] == ["completed"] * 2


@pytest.mark.parametrize("method", ["auto", "joint"])
def test_a_cphd_file_is_thinned_and_completed_on_its_map(sar, method):
    scene = CphdScene(make_spotlight_radar(48, 48))
    scene.parameters = {"FX1": np.full(48, scene.radar.frequencies[3])}
    scene.write_file("scene.cphd", VV=scene.radar.simulate_echo(TARGETS, AMPLITUDES))
    expected = sar.image("scene.cphd").image
    result = sar.image("scene.cphd", "--keep", "60%", "--save-mask", "mask.npy", "--method", method)
    assert measure_honest_error_db(result, expected) < -30
    mask = np.load("mask.npy")
    assert mask.shape == (48, 48)
    assert (mask.any(axis=1).sum(), mask.any(axis=0).sum()) == (28, 27)
    zero_filled = sar.image("scene.cphd", "--mask", "mask.npy", "--method", "fft")
    assert compute_error_db(zero_filled.image, expected) > -4


def test_skipped_vectors_of_a_cphd_file_are_filled_in(sar, rng):
    scene = CphdScene(make_spotlight_radar(48, 48))
    echo = scene.radar.simulate_echo(TARGETS, AMPLITUDES)
    scene.write_file("complete.cphd", VV=echo)
    scene.parameters = {"SIGNAL": np.r_[1, rng.random(46) < 0.6, 1].astype(np.int64)}
    scene.write_file("thinned.cphd", VV=echo)
    assert compute_error_db(sar.image("thinned.cphd").image, sar.image("complete.cphd").image) < -30


def test_a_solver_that_exceeds_the_memory_names_the_alternative(sar, rng):
    np.save("echo", model.generate_noise((41, 32), rng))
    options = [
        *BAND,
        "--turntable",
        "inf",
        "--angle-step",
        2,
        "--grid",
        "-99:99:9,-99:99:9",
        "--keep",
        "50%",
    ]
    assert "cannot determine" in sar.image("echo.npy", *options).messages
    options = ["--rail", "-0.2:0.2", *BAND, *RAIL_GRID, "--keep", "50%", "--memory", "64K"]
    message = sar.assert_echo_rejected(1, "echo.npy", *options, "--strength", 9)
    assert "--method fft" in message
