"""Fitted scatterers: their accuracy and standard errors, each model, and the round trip."""

from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import model
import tessar
from conftest import DATA
from geometry_model import Radar, make_turntable, stack_coordinates

RADAR_KEYS = ("start_frequency", "frequency_step", "angle_step")


def make_echo(shape, cells, amplitudes=1):
    """Returns the echo of points at `cells`, rows of two offsets from the image's centre."""
    along, across = (
        np.exp(-2j * np.pi * np.outer(np.arange(side), offsets) / side)
        for side, offsets in zip(shape, np.reshape(cells, (-1, 2)).T, strict=True)
    )
    return (along * amplitudes) @ across.T


def add_noise(echo, snr_db, rng):
    power = np.mean(abs(echo) ** 2) * 10 ** (-snr_db / 10)
    return echo + model.generate_noise(echo.shape, rng) * np.sqrt(power / 2)


def get_cells(table, shape):
    return np.c_[table["row"] - shape[0] // 2, table["column"] - shape[1] // 2]


def get_amplitudes(table):
    return table["amplitude"] * np.exp(1j * np.radians(table["phase_deg"]))


def compute_max_distance(actual, expected):
    """Returns the largest distance between the rows of two tables, once they are paired."""
    assert len(actual) == len(expected)
    distances = np.linalg.norm(actual[:, None] - np.asarray(expected), axis=2)
    return distances[linear_sum_assignment(distances)].max()


def compute_error_db(actual, expected):
    return 20 * np.log10(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def read_table(path="points.csv"):
    return np.genfromtxt(path, delimiter=",", names=True, ndmin=1)


def test_one_point_reaches_the_cramer_rao_bound_with_honest_errors():
    shape, names = (64, 64), ("row", "column", "amplitude", "phase_deg")
    errors, claims = [], []
    for rng in map(np.random.default_rng, range(200)):
        cells = rng.uniform(-30, 30, 2)
        (point,) = tessar.scatterers(add_noise(make_echo(shape, cells), 20, rng))
        errors.append(np.subtract([point[name] for name in names], [*(cells + 32), 1, 0]))
        claims.append([point[f"{name}_std_error"] for name in names])
    bound = np.sqrt(6 * 0.01 / (64**2 - 1)) / (2 * np.pi)
    assert np.sqrt(np.mean(np.square(errors), axis=0))[:2].max() < 1.3 * bound
    assert np.mean(claims, axis=0)[:2] == pytest.approx(bound, rel=0.02)
    scores = np.abs(errors) / claims
    assert np.mean(scores < 1, axis=0) == pytest.approx(0.683, abs=0.1)
    assert np.mean(scores < 1.96, axis=0) == pytest.approx(0.95, abs=0.05)


@pytest.mark.parametrize("direction", [(0, 1), (1, 0), (0.6, 0.8)])
def test_two_points_half_a_cell_apart_at_any_phase(rng, direction):
    cells = np.array([(5.1, 5.1), np.add(5.1, np.multiply(direction, 0.5))])
    for phase in np.radians(np.arange(0, 360, 30)):
        echo = add_noise(make_echo((64, 64), cells, [1, np.exp(1j * phase)]), 30, rng)
        assert compute_max_distance(get_cells(tessar.scatterers(echo), (64, 64)), cells) < 0.05


@pytest.mark.parametrize("phase", [1, -1])
def test_oversample_shows_a_close_pair(rng, phase):
    echo = add_noise(make_echo((32, 32), [(3, 5.1), (3, 5.6)], [1, phase]), 30, rng)
    pixels = np.argwhere(tessar.image(echo, oversample=10))
    assert compute_max_distance(pixels / 10 - 16, [(3, 5.1), (3, 5.6)]) < 0.01


def make_structured_masks(rng):
    columns = np.arange(48)
    yield "notch", np.tile((columns < 12) | (columns >= 36), (40, 1))
    yield "random hops", columns // 12 == rng.integers(0, 4, (40, 1))
    yield "cyclic hops", columns // 12 == np.arange(40)[:, None] % 4
    yield "long gap", np.tile(abs(np.arange(40) - 17)[:, None] > 8, 48)
    yield "random samples", rng.random((40, 48)) < 0.3


@pytest.mark.filterwarnings("ignore:the mask is ambiguous")
@pytest.mark.parametrize("seed", range(3))
def test_points_are_found_under_any_mask(seed):
    rng = np.random.default_rng(seed)
    cells = rng.uniform(-18, 18, (8, 2))
    amplitudes = rng.uniform(0.3, 1, 8) * np.exp(2j * np.pi * rng.random(8))
    echo = add_noise(make_echo((40, 48), cells, amplitudes), 30, rng)
    for name, mask in make_structured_masks(rng):
        table = tessar.scatterers(echo, mask=mask)
        assert compute_max_distance(get_cells(table, (40, 48)), cells) < 0.05, name


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_measurement_matrices_range_cells_and_orientation(rng, scale):
    shape, cells, amplitudes = (25, 32), [(-7.3, 4.45), (2.2, -15.8)], np.array([2j, -1]) * scale
    echo = make_echo(shape, cells, amplitudes)
    signs, mixing = rng.choice([-1.0, 1], (12, 32)), 1e3 * model.generate_noise((15, 25), rng)
    mixed = tessar.scatterers(mixing @ echo @ signs.T, azimuth_matrix=mixing, range_matrix=signs)
    assert get_cells(mixed, shape) == pytest.approx(np.array(cells), abs=1e-4)
    assert get_amplitudes(mixed) == pytest.approx(amplitudes, rel=1e-4, abs=0)
    compressed = tessar.scatterers(np.fft.ifft(echo), range_compressed=True)
    assert compressed["column"] == pytest.approx([4.45, 16.2], abs=1e-4)
    turned = tessar.scatterers(echo.T, frequency_axis="rows", upsample=2, frequency_step=1e6)
    assert turned["column"] == pytest.approx([25 - 14.6, 25 + 4.4], abs=1e-4)
    metres = model.SPEED_OF_LIGHT / (2 * 32 * 1e6)
    assert turned["range_m"] == pytest.approx(np.array(cells)[:, 1] * metres, abs=1e-3)


def test_noise_has_no_points_unless_their_number_is_given(rng):
    noise = model.generate_noise((40, 30), rng)
    assert len(tessar.scatterers(noise)) == 0
    assert len(tessar.scatterers(noise, points=7)) == 7
    cells = [(1.5, 2.5), (-9.2, 7.7), (11, -4.4)]
    table = tessar.scatterers(make_echo((40, 30), cells, [3, 2, 1]), points=2)
    assert compute_max_distance(get_cells(table, (40, 30)), cells[:2]) < 0.02
    with pytest.warns(tessar.TessarWarning, match="determine only . of points=50"):
        tessar.scatterers(noise[:4, :4], points=50)


def test_an_axis_of_one_sample_is_unresolved():
    (point,) = tessar.scatterers(make_echo((1, 32), (0, 3.25)))
    assert point["column"] == pytest.approx(19.25, abs=1e-4)
    assert (point["row"], point["row_std_error"]) == (0, np.inf)


@pytest.mark.parametrize("snr_db", [None, 20])
@pytest.mark.parametrize(
    ("radar", "keys"),
    [
        ({}, RADAR_KEYS),
        ({"rotation_rate": -5, "carrier": 10e9}, (*RADAR_KEYS, "prf")),
        ({"angle_step": 0.02, "carrier": 10e9, "frequency_step": 5e6}, RADAR_KEYS),
    ],
)
def test_a_list_simulates_its_echo_with_the_given_phases(radar, keys, snr_db):
    target = np.array([[4.5, -2, 1, 40], [-7, 3.25, 0.7, -120], [0.4, 5, 0.4, 175]])
    radar = {**radar, "size": (48, 40)}
    echo, report = tessar.simulate(target, snr=snr_db, report=True, **radar)
    table = tessar.scatterers(echo, **{key: report["radar"][key] for key in keys})
    clean = tessar.simulate(target, **radar)
    assert compute_error_db(tessar.simulate(table, **radar), clean) < (-40 if snr_db else -70)
    for name, expected in zip(
        ("range_m", "cross_range_m", "amplitude", "phase_deg"), target.T, strict=True
    ):
        difference = table[name] - expected
        if name == "phase_deg":
            difference = (difference + 180) % 360 - 180
        limit = 4 * table[f"{name}_std_error"] if snr_db else 0.5 if name == "phase_deg" else 1e-3
        assert np.all(abs(difference) < limit), name


def test_the_fourier_model_wins_for_an_echo_without_migration(rng):
    echo = add_noise(make_echo((48, 48), (20.3, -17.6)), 30, rng)
    radar = {"start_frequency": 9e9, "frequency_step": 1e7, "angle_step": 0.05}
    table, report = tessar.scatterers(echo, report=True, **radar)
    assert report["scatterers"]["model"] == "fourier"
    assert get_cells(table, (48, 48)) == pytest.approx(np.array([(20.3, -17.6)]), abs=0.01)


def test_standard_errors_cover_on_a_thinned_near_field_turntable(rng):
    radar = make_turntable(np.linspace(8e9, 12e9, 48), 90, 100 / 90, distance=2.0)
    points = stack_coordinates(*rng.uniform(-0.2, 0.2, (2, 15)))
    amplitudes = np.linspace(1, 0.3, 15) * np.exp(2j * np.pi * rng.random(15))
    echo = model.subsample_echo(
        add_noise(radar.simulate_echo(points, amplitudes), 25, rng), 0.6, rng
    )
    # The grid is far coarser than the resolution.
    geometry = {"turntable": 2, "angle_step": 100 / 90, "grid": "-0.25:0.25:0.05,-0.25:0.25:0.05"}
    table = tessar.scatterers(echo, frequencies=radar.frequencies, **geometry)
    scores = np.array(
        [
            (table["x_m"] - points[:, 0]) / table["x_m_std_error"],
            (table["y_m"] - points[:, 1]) / table["y_m_std_error"],
            np.angle(get_amplitudes(table) / amplitudes, deg=True) / table["phase_deg_std_error"],
        ]
    )
    assert np.sqrt(np.mean(scores**2)) == pytest.approx(1, abs=0.35)


def test_a_volume_is_listed_and_simulated_again(sar, device, rng):
    x, y = np.meshgrid(*[np.linspace(-0.05, 0.05, 9)] * 2)
    radar = Radar(np.linspace(8e9, 14e9, 13), stack_coordinates(x.ravel(), y.ravel()))
    points = np.array([[0.012, -0.023, 0.131], [-0.03, 0.017, 0.168]])
    echo = radar.simulate_echo(points, [1j, 0.5])
    np.save("positions.npy", radar.transmitters)
    options = ["--positions", "positions.npy", "--start-frequency=8GHz", "--frequency-step=500MHz"]
    grid = "--grid=-0.05:0.05:0.01,-0.05:0.05:0.01,0.1:0.2:0.01"
    sar.image(add_noise(echo, 30, rng), *options, grid, "--scatterers", "points.csv", *device)
    table = read_table()
    assert table.dtype.names[:8] == (
        *("row", "column", "slice", "y_m", "x_m", "z_m"),
        *("amplitude", "phase_deg"),
    )
    assert np.c_[table["x_m"], table["y_m"], table["z_m"]] == pytest.approx(points, abs=3e-4)
    again = sar.run("simulate", "--target=points.csv", *options, "--size=81x13", "-o", "again.npy")
    assert "not used" not in again.stderr
    assert compute_error_db(np.load("again.npy"), echo) < -45


def test_each_frame_has_its_own_points(sar, device):
    echo = np.vstack([make_echo((16, 20), cells) for cells in [(1.25, 2.5), (-3.5, 6.75)]])
    result = sar.image(echo, "--frames", "16:16", "--scatterers", "points.csv", *device)
    table = read_table()
    assert list(table["frame"]) == [0, 1]
    assert table["column"] == pytest.approx([12.5, 16.75], abs=1e-4)
    assert [frame["scatterers"]["count"] for frame in result.report["frames"]] == [1, 1]


@pytest.mark.parametrize("option", [["--atoms", 2], ["--focused"]])
def test_atoms_and_focused_images_list_pixels(sar, option):
    pixels = np.zeros((8, 10), complex)
    pixels[2, 7], pixels[5, 1] = 2j, 1
    data = pixels if option == ["--focused"] else model.compute_echo(pixels)
    sar.image(data, *option, "--scatterers", "points.csv", "--points", 1)
    assert read_table().dtype.names == ("row", "column", "amplitude", "phase_deg")
    assert read_table().tolist() == [pytest.approx((2, 7, 2, 90), abs=1e-4)]


def test_invalid_requests_are_refused(sar, rng):
    np.save("echo.npy", model.generate_noise((8, 8), rng))
    assert "--points needs --scatterers" in sar.assert_echo_rejected(2, "echo.npy", "--points", 3)
    assert "4096" in sar.assert_echo_rejected(2, "echo.npy", "--points", 0, "--scatterers=a.csv")
    with pytest.raises(tessar.UsageError, match="stack of echoes"):
        tessar.scatterers(np.ones((2, 8, 8), complex))
    with pytest.raises(tessar.UsageError, match="needs the fields range_m and cross_range_m"):
        tessar.simulate(tessar.scatterers(np.ones((8, 8), complex)))
    with pytest.raises(tessar.OutOfMemoryError, match="fitting scatterers"):
        tessar.scatterers(np.ones((1024, 1024), np.complex64), memory="100M")


def test_a_dense_real_scene_lists_its_strongest_points_first(sar):
    path = Path(DATA, "radar", "data_3dsar_pass1_az001_HH.mat")
    if not path.exists():
        pytest.skip(f"{path} is missing")
    result = sar.image(path, "--upsample", 2, "--scatterers", "points.csv", "--points", 20)
    strongest, peak = read_table()[0], result.report["peak"]
    assert (strongest["row"], strongest["column"]) == pytest.approx(
        (peak["row"], peak["column"]), abs=2
    )
    assert 0.8 < strongest["amplitude"] / peak["amplitude"] < 2
