"""Autofocus through a geometry, and the searches for the delay and the angle step."""

from pathlib import Path

import numpy as np
import pytest

import model
from cphd_files import AMPLITUDES, TARGETS, CphdScene, make_spotlight_radar
from geometry_model import Radar, make_circle, make_turntable, stack_coordinates
from model import compute_entropy

FREQUENCIES = 8e9 + 60e6 * np.arange(48)
BAND = ["--start-frequency", 8e9, "--frequency-step", 60e6]
POSTS = np.array([[-0.2, 0.8, 0], [0.1, 1, 0], [0.25, 1.2, 0], [-0.05, 1.3, 0]])
PINS = np.array([[0.3, 0.1, 0], [-0.25, 0.2, 0], [0.1, -0.3, 0], [-0.1, -0.1, 0], [0, 0.25, 0]])
RAIL = Radar(FREQUENCIES, stack_coordinates(np.linspace(-0.4, 0.4, 81), 0))
RAIL_OPTIONS = ["--rail=-0.4:0.4", *BAND, "--grid=-0.4:0.4:0.01,0.6:1.5:0.025"]
PIN_GRID = "--grid=-0.4:0.4:0.01,-0.4:0.4:0.01"
SCENES = {
    "rail": (RAIL, POSTS, RAIL_OPTIONS),
    "turntable": (
        make_turntable(FREQUENCIES, 90, 0.8, 2),
        PINS,
        ["--turntable", 2, "--angle-step", 0.8, *BAND, PIN_GRID],
    ),
    # The grid covers a part of the scene, and the strongest scatterer lies outside it.
    "spotlight": (
        make_turntable(FREQUENCIES, 96, 0.15),
        np.r_[PINS, [[0.5, 2, 0]] * 3],
        ["--angle-step", 0.15, *BAND, "--grid=-0.5:0.5:0.025,-0.5:0.5:0.025"],
    ),
}


def find_peak_offset(image, expected):
    """Returns the largest distance in pixels along an axis between the images' best overlap."""
    first, second = (np.fft.fft2(abs(pixels)) for pixels in (image, expected))
    correlation = np.fft.fftshift(np.fft.ifft2(first * second.conj()).real)
    peak = np.unravel_index(correlation.argmax(), correlation.shape)
    return abs(peak - np.array(correlation.shape) // 2).max()


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("kind", ["random", "quadratic"])
def test_autofocus_through_geometry(sar, rng, scene, kind):
    radar, points, options = SCENES[scene]
    echo = 1e-6 * radar.simulate_echo(points)
    echo[[7, 40]] = 0
    count = len(echo)
    errors = rng.uniform(0, 7, count) if kind == "random" else 9 * np.linspace(-1, 1, count) ** 2
    truth = sar.image(echo, *options, "--method", "fft").image
    echo *= np.exp(1j * errors)[:, None]
    result = sar.image(echo, *options, "--method", "fft", "--autofocus")
    focus = result.report["focus"]
    assert compute_entropy(result.image) < compute_entropy(truth) + 0.1 < focus["entropy_before"]
    assert find_peak_offset(result.image, truth) <= 2
    assert focus["phases_deg"][7] == 0
    echo *= np.exp(1j * np.radians(focus["phases_deg"]))[:, None]
    expected = sar.image(echo, *options, "--method", "fft").image
    assert model.compute_error(result.image, expected) < 1e-4


@pytest.mark.filterwarnings("ignore:(read|open)_text is deprecated")
def test_autofocus_sharpens_the_map_of_a_cphd_file(sar, rng):
    scene = CphdScene(radar=make_spotlight_radar())
    echo = scene.radar.simulate_echo(TARGETS, AMPLITUDES)
    scene.write_file("sharp.cphd", VV=echo)
    errors = np.cumsum(rng.normal(0, 0.6, (len(echo), 1)), axis=0)
    scene.write_file("blurred.cphd", VV=echo * np.exp(1j * errors))
    truth, result = sar.image("sharp.cphd"), sar.image("blurred.cphd", "--autofocus")
    assert result.report["entropy"] < truth.report["entropy"] + 0.1
    assert result.report["focus"]["entropy_before"] > truth.report["entropy"] + 1
    assert find_peak_offset(result.image, truth.image) <= 6


def test_a_narrow_band_keeps_its_scene_on_the_grid(sar, rng):
    radar = make_turntable(35e9 + 2e6 * np.arange(32), 48, 0.003)
    echo = radar.simulate_echo(50 * PINS) * np.exp(7j * rng.random((48, 1)))
    band = ["--start-frequency", 35e9, "--frequency-step", 2e6, "--angle-step", 0.003]
    image = sar.image(echo, *band, "--grid=-20:20:0.5,-22:22:0.5", "--autofocus").image
    # Each of the five points gives a peak in its own column.
    assert abs(image)[:, np.int32(100 * PINS[:, 0] + 40)].max(axis=0).min() > 0.9


@pytest.mark.parametrize("scene", ["rail", "turntable"])
@pytest.mark.parametrize("delay", [0, 1.3e-9, 7.7e-9])
def test_delay_search(sar, rng, scene, delay):
    radar, points, options = SCENES[scene]
    coupling = 30 * np.exp(-2j * np.pi * FREQUENCIES * 0.4e-9)
    echo = (radar.simulate_echo(points) + coupling) * np.exp(-2j * np.pi * FREQUENCIES * delay)
    echo += 0.3 * model.generate_noise(echo.shape, rng)
    result = sar.image(echo, *options, "--delay", "search")
    found = result.report["search"]["delay"]
    assert found == pytest.approx(delay, abs=3e-11)
    assert np.array_equal(result.image, sar.image(echo, *options, "--delay", repr(found)).image)


def test_delay_search_finds_a_sphere_on_the_axis(sar):
    radar, _, options = SCENES["turntable"]
    echo = radar.simulate_echo([0, 0, 0]) * np.exp(-2j * np.pi * FREQUENCIES * 3e-9)
    report = sar.image(echo, *options, "--delay", "search").report
    assert report["search"]["delay"] == pytest.approx(3e-9, abs=1e-11)


def test_delay_search_does_not_compensate_a_wrong_arm_length(sar):
    radar = Radar(77e9 + 60e6 * np.arange(32), make_circle(0.102, np.linspace(30, 150, 161)))
    np.save("echo", radar.simulate_echo([0.1, 1.2, 0]))
    options = ["--arc", "0.1,30:150", "--start-frequency", 77e9, "--frequency-step", 60e6]
    grid = "--grid=-0.2:0.2:0.005,0.6:1.6:0.03"
    message = sar.assert_echo_rejected(1, "echo.npy", *options, grid, "--delay", "search")
    assert "cannot tell a delay from an error in the antenna positions" in message


def test_delay_search_on_noise_applies_no_delay(sar, rng):
    result = sar.image(model.generate_noise((81, 48), rng), *RAIL_OPTIONS, "--delay", "search")
    assert result.report["search"]["delay"] == 0
    assert "applies no delay" in result.messages


@pytest.mark.parametrize(
    ("count", "step", "distance", "tolerance"), [(180, 2, 1e7, 1e-3), (90, 0.8, 2, 0.015)]
)
def test_angle_step_search_on_a_turntable(sar, count, step, distance, tolerance):
    echo = make_turntable(FREQUENCIES, count, step, distance).simulate_echo(PINS / 2)
    options = ["--turntable", distance, "--grid=-0.2:0.2:0.005,-0.2:0.2:0.005"]
    result = sar.image(echo, *BAND, *options, "--angle-step", "search")
    assert result.report["search"]["angle_step"] == pytest.approx(step, rel=tolerance)
    assert abs(result.image).max() > 0.95


@pytest.mark.parametrize("keep", ["100%", "60%"])
def test_angle_step_search_scales_a_moving_target(sar, rng, keep):
    frequencies, step = 9e9 + 5e6 * np.arange(64), 0.035
    points = stack_coordinates(np.linspace(-9, 12, 9), rng.uniform(-4, 4, 9))
    echo = make_turntable(frequencies, 64, step).simulate_echo(points)
    echo = echo * np.exp(7j * rng.random((64, 1))) + 0.3 * model.generate_noise(echo.shape, rng)
    band = ["--start-frequency", 9e9, "--frequency-step", 5e6]
    report = sar.image(echo, *band, "--keep", keep, "--autofocus", "--angle-step", "search").report
    assert report["radar"]["angle_step"] == pytest.approx(step, rel=0.05)
    assert report["axes"]["rows"]["unit"] == "m"


@pytest.mark.parametrize(
    ("status", "options", "expected_message"),
    [
        (2, ["--angle-step", "search"], "needs several frequencies"),
        (2, ["--delay", "search", "--rail", "0:1"], "needs several frequencies"),
        (2, ["--delay", "search", *BAND], "no antenna positions"),
        (2, ["--angle-step", "search", "--rail", "0:1", *BAND], "applies to a rotating target"),
        (2, ["--angle-step", "search", "--focused", *BAND], "excludes --focused"),
        (1, ["--angle-step", "search", *BAND], "does not show a rotation"),
    ],
)
def test_a_search_is_refused(sar, status, options, expected_message):
    np.save("echo", np.ones((16, 8), complex))
    assert expected_message in sar.assert_echo_rejected(status, "echo.npy", *options)


def test_autofocus_refuses_a_single_frequency(sar, rng):
    np.save("echo", model.generate_noise((8, 8), rng))
    options = ["--scanner", "0:1,0:1", "--start-frequency", 1e9, "--grid", "0:1:0.1,0:1:0.1,1"]
    message = sar.assert_echo_rejected(2, "echo.npy", *options, "--autofocus")
    assert "more than one frequency" in message


def test_autofocus_restores_gotcha_through_its_geometry(sar, radar, rng):
    io = pytest.importorskip("scipy.io")
    for index, path in enumerate(sorted(radar.glob("data_3dsar_*"))):
        data = io.loadmat(path, simplify_cells=True)["data"]
        data["fp"] = data["fp"] * np.exp(2j * np.pi * rng.random(data["fp"].shape[1]))
        io.savemat(f"{index}.mat", {"data": data})
    grid = "--grid=-51.2:51:0.2,-51.2:51:0.2"
    report = sar.image(*sorted(Path().glob("*.mat")), grid, "--autofocus").report
    assert report["focus"]["entropy_before"] > 11
    assert report["entropy"] < 9.0449 + 0.05
    assert (report["peak"]["x"], report["peak"]["y"]) == pytest.approx((-15.6, 21.6), abs=1)


def test_merit_is_sharpened_by_its_delay_and_not_moved_by_autofocus(sar, radar):
    merit = radar.parent / "near-field" / "merit"
    options = [
        *(merit / "B0_P3_p000.csv", "--background", merit / "B0_P3_p036.csv"),
        *("--frequency-axis", "rows", "--frequencies", merit / "frequencies.csv"),
        *("--positions", merit / "antenna_locations.csv", "--pairs", merit / "channel_names.csv"),
        *("--permittivity", 8, "--grid=-0.045:0.045:0.005,-0.045:0.045:0.005,0:0.045:0.005"),
    ]
    plain = sar.image(*options).report
    for correction, min_gain in (("--delay=search", 0.1), ("--autofocus", 0)):
        report = sar.image(*options, correction).report
        assert report["entropy"] <= plain["entropy"] - min_gain
        assert [report["peak"][axis] for axis in "xyz"] == [plain["peak"][axis] for axis in "xyz"]
