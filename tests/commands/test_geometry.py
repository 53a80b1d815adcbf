"""Back-projection of each antenna layout equals the matched filter, in every output."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image
from scipy import io
from scipy.signal import windows

import model
from geometry_model import Radar, make_circle, make_grid_points, make_turntable, stack_coordinates
from model import SPEED_OF_LIGHT, compute_error, compute_error_db
from ranks import make_mpi_environment

FREQUENCIES = 8e9 + 1e8 * np.arange(21)
BAND = ["--start-frequency", "8GHz", "--frequency-step", "100MHz"]
X, Y, Z = np.linspace(-0.2, 0.2, 9), np.linspace(0.3, 0.6, 7), np.linspace(0.1, 0.3, 3)
GRID = ["--grid", "-0.2:0.2:0.05,0.3:0.6:50mm"]
VOLUME = ["--grid", GRID[1] + ",0.1:0.3:0.1"]
RAIL = stack_coordinates(np.linspace(-0.3, 0.3, 24), 0)
RING = make_circle(0.15, np.arange(6) * 60.0) + stack_coordinates(0, 0, 0.02)
PAIRS = np.array([(a, b) for a in range(6) for b in range(6) if a != b])
UNEVEN = np.sort(np.random.default_rng(2).uniform(8e9, 10e9, 21))
RANGES = np.linspace(0.3, 0.5, 24)

LAYOUTS = {
    "rail": (Radar(FREQUENCIES, RAIL), ["--rail", "-0.3:0.3", *BAND]),
    "reversed rail": (Radar(FREQUENCIES, RAIL[::-1]), ["--rail", "0.3:-0.3", *BAND]),
    "arc": (
        Radar(FREQUENCIES, make_circle(0.2, np.linspace(10, 170, 24))),
        ["--arc", "0.2,10:170", *BAND],
    ),
    "scanner": (
        Radar(
            FREQUENCIES,
            make_grid_points(np.linspace(0, 0.3, 6), [0.1, 0.2, 0.3, 0.4]).reshape(-1, 3),
        ),
        ["--scanner", "0:0.3:0.06,0.1:0.4:0.1", *BAND],
    ),
    "turntable": (
        make_turntable(FREQUENCIES, 24, 2, 3, 20),
        ["--turntable", 3, "--elevation", 20, "--angle-step", 2, *BAND],
    ),
    "far turntable": (
        make_turntable(FREQUENCIES, 24, -2),
        ["--turntable", "inf", "--angle-step", -2, *BAND],
    ),
    "uneven frequencies": (
        Radar(UNEVEN, RAIL),
        ["--positions", "rail.csv", "--frequencies", "f.csv"],
    ),
    "fixed receiver": (
        Radar(FREQUENCIES, RAIL, np.tile(RING[1], (24, 1)), RANGES),
        [
            "--positions",
            "a.mat:track",
            "--receiver-positions",
            "a.mat:fixed",
            "--reference-range",
            "a.mat:r",
            *BAND,
        ],
    ),
    "pairs in a medium": (
        Radar(
            FREQUENCIES, RING[PAIRS[:, 0]], RING[PAIRS[:, 1]], 0.1 - 1e-9 * SPEED_OF_LIGHT / 2, 2.5
        ),
        [
            "--positions",
            "a.mat:ring",
            "--pairs",
            "a.mat:pairs",
            "--permittivity",
            2.5,
            "--delay",
            "1ns",
            "--reference-range",
            "10cm",
            *BAND,
        ],
    ),
    "origin": (
        Radar(FREQUENCIES, RAIL, None, abs(RAIL[:, 0])),
        ["--rail", "-0.3:0.3", "--reference-range", "origin", *BAND],
    ),
}


@pytest.fixture
def geometry_files(sar):
    """Writes the files that LAYOUTS name."""
    rows = "".join(f"{index},{y},{1000 * x},ok\n" for index, (x, y, _) in enumerate(RAIL))
    Path("rail.csv").write_text("Rail positions\nstop,Y (m),X (mm),note\n" + rows)
    np.savetxt("f.csv", UNEVEN / 1e9, header="frequency_GHz")
    arrays = {"track": RAIL.T, "fixed": RING[1], "r": RANGES, "ring": RING, "pairs": PAIRS + 1}
    io.savemat("a.mat", arrays)


@pytest.fixture
def rail_echo(sar, rng):
    """Writes echo.npy for the layout "rail", and returns the echo and the command's arguments."""
    echo = model.generate_noise((24, 21), rng)
    np.save("echo", echo)
    return echo, ["echo.npy", *LAYOUTS["rail"][1]]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.usefixtures("geometry_files")
def test_each_layout_is_simulated_and_imaged_as_defined(sar, rng, layout):
    radar, options = LAYOUTS[layout]
    shape = len(radar.transmitters), 21
    Path("points.csv").write_text("x,y,z,amplitude,phase_deg\n0.05,0.4,0.1,2,90\n-0.1,0.5,0,1,0\n")
    sar.run(
        "simulate",
        "--target",
        "points.csv",
        "--size",
        "{}x{}".format(*shape),
        *options,
        "-o",
        "s.npy",
    )
    expected = radar.simulate_echo([[0.05, 0.4, 0.1], [-0.1, 0.5, 0]], [2j, 1])
    assert compute_error_db(np.load("s.npy").reshape(shape), expected) < -75
    echo = model.generate_noise(shape, rng)
    image = sar.image(echo, *options, *VOLUME).image
    assert compute_error_db(image, radar.backproject_echo(echo, make_grid_points(X, Y, Z))) < -60


@pytest.mark.parametrize("frequency_count", [1, 21])
def test_a_scan_is_stored_as_y_x_and_frequency(sar, rng, frequency_count):
    radar = Radar(FREQUENCIES[:frequency_count], LAYOUTS["scanner"][0].transmitters)
    scan = model.generate_noise((4, 6, frequency_count), rng)
    mask = rng.random(scan.shape) < 0.8
    io.savemat("scan.mat", {"scan": scan.squeeze(), "mask": mask.squeeze()})
    options = ["--scanner", "0:0.3,0.1:0.4", *BAND[: 2 if frequency_count == 1 else 4]]
    image = sar.image(
        "scan.mat", "--mask", "scan.mat:mask", *options, "--grid", GRID[1] + ",0.2"
    ).image
    expected = radar.backproject_echo((scan * mask).reshape(24, -1), make_grid_points(X, Y, 0.2))
    assert compute_error_db(image, expected) < -60


def test_gotcha_files_bring_their_positions(sar, rng):
    azimuths = np.linspace(3, 5, 24) ** 2
    positions = make_circle(9e3, azimuths, 45).astype("f4")
    echo = model.generate_noise((24, 21), rng)
    fields = {
        "fp": echo.T,
        "freq": np.float32(FREQUENCIES),
        "th": azimuths,
        "r0": np.full(24, 9000.1),
    }
    io.savemat("pass.mat", {"data": fields | dict(zip("xyz", positions.T, strict=True))})
    exact = positions.astype(float)
    radar = Radar(FREQUENCIES, exact, None, np.linalg.norm(exact, axis=1))
    image = sar.image("pass.mat", *GRID).image
    assert compute_error_db(image, radar.backproject_echo(echo, make_grid_points(X, Y))) < -60
    assert sar.image("pass.mat").report["method"] == "backprojection"


@pytest.mark.parametrize(("aperture", "options"), [(60, []), (360, ["--keystone"])])
def test_a_wide_turntable_gives_peaks_of_one_by_default(sar, aperture, options):
    pulse_count = aperture if aperture < 100 else 240
    points = stack_coordinates([0, 0.2, -0.2, 0.1, -0.15, 0], [0, 0.1, 0.2, -0.2, -0.1, 0.25])
    radar = make_turntable(np.linspace(8e9, 12e9, 33), pulse_count, aperture / pulse_count)
    band = ["--start-frequency", "8GHz", "--frequency-step", "125MHz"]
    np.save("echo", radar.simulate_echo(points))
    sar.run("echo.npy", *band, "--angle-step", aperture / pulse_count, *options, "-o", "image.npz")
    result = np.load("image.npz")
    for x, y, _ in points:
        pixel = result["image"][abs(result["y"] - y).argmin(), abs(result["x"] - x).argmin()]
        assert abs(pixel) == pytest.approx(1, abs=0.08)


def test_a_turntable_is_oriented_like_the_fourier_image(sar):
    Path("point.csv").write_text("range_m,cross_range_m\n3,-2\n")
    sar.run(
        "simulate",
        "--target",
        "point.csv",
        "--size",
        "32x32",
        "--frequency-step",
        "10MHz",
        "-o",
        "e.npy",
    )
    options = [
        "--start-frequency",
        "34.845GHz",
        "--frequency-step",
        "10MHz",
        "--angle-step",
        0.01637,
    ]
    fourier = sar.image("e.npy", *options).report["point_target"]
    projected = sar.image("e.npy", *options, "--turntable", "inf").report["point_target"]
    for name, axis, position in (("range", "x", 3), ("azimuth", "y", -2)):
        assert fourier[name]["position"] == pytest.approx(position, abs=0.1)
        assert projected[axis]["position"] == pytest.approx(position, abs=0.1)
        assert projected[axis]["resolution"] == pytest.approx(0.886 * 0.4684, rel=0.03)
        assert projected[axis]["pslr_db"] == pytest.approx(-13.3, abs=0.4)


def test_fft_stays_the_plain_transform_at_a_wide_angle(sar, rail_echo):
    result = sar.image("echo.npy", *BAND, "--angle-step", 2, "--method", "fft")
    assert compute_error(result.image, model.form_zero_filled_image(rail_echo[0])) < 1e-6
    assert "48 degrees" in result.report["warnings"][0]


def test_the_default_grid_has_no_alias_and_a_larger_one_warns(sar):
    radar, options = LAYOUTS["rail"]
    echo = radar.simulate_echo([0.1, 0.8, 0])
    report = sar.image(echo, *options).report
    assert report["warnings"] == []
    assert (report["peak"]["x"], report["peak"]["y"]) == pytest.approx((0.1, 0.8), abs=0.011)
    assert report["peak"]["amplitude"] > 0.9
    rows, columns = report["axes"]["rows"], report["axes"]["columns"]
    far_corner = np.hypot(
        0.3 - columns["first"], rows["first"] + rows["step"] * (report["shape"][0] - 1)
    )
    assert 0.9 < far_corner / (SPEED_OF_LIGHT / 2e8) <= 1
    assert "1.499 m" in sar.image(echo, *options, "--grid", "0,1:1.6:0.1").report["warnings"][0]


def test_outputs_hold_their_axes(sar, rail_echo):
    echo, arguments = rail_echo
    expected = LAYOUTS["rail"][0].backproject_echo(echo, make_grid_points(X, Y, Z))
    for name, read_file in (("v.npz", np.load), ("v.mat", io.loadmat)):
        sar.run(*arguments, *VOLUME, "-o", name)
        stored = read_file(name)
        assert compute_error_db(stored["image"], expected) < -60
        for axis, values in zip("xyz", (X, Y, Z), strict=True):
            np.testing.assert_allclose(stored[axis].ravel(), values, atol=1e-12)
    sar.run(*arguments, *VOLUME, "-o", "v.tif", "--preview", "v.png", "--report", "tif.json")
    with rasterio.open("v.tif") as raster:
        assert compute_error_db(raster.read()[:, ::-1], expected) < -60
        assert raster.xy(0, 0) == pytest.approx((-0.2, 0.6))
        assert raster.descriptions[2] == "z = 0.3 m"
    assert Image.open("v.png").width > 1000
    report = sar.image(*arguments, *VOLUME).report
    power = abs(expected) ** 2
    assert report["shape"] == [3, 7, 9]
    assert report["entropy"] == pytest.approx(model.compute_entropy(expected), abs=1e-3)
    assert report["contrast"] == pytest.approx(power.std() / power.mean(), abs=3e-3)
    peak = tuple(report["peak"][key] for key in ("slice", "row", "column"))
    assert peak == np.unravel_index(power.argmax(), power.shape)


def test_frames_bursts_tapers_and_gaps(sar, rail_echo):
    echo, arguments = rail_echo
    echo[5], echo[:, 7] = np.nan, 0
    np.save("echo", echo)
    options = [*arguments, *GRID, "--bursts", "2:", "--frames", "12:5", "--taper", "hamming"]
    result = sar.image(*options, "--preview", "frames.png")
    weights = np.outer(windows.hamming(12), windows.hamming(21))
    assert [frame["bursts"] for frame in result.report["frames"]] == [[2, 14], [7, 19], [12, 24]]
    for image, first in zip(result.image, (2, 7, 12), strict=True):
        samples = np.nan_to_num(echo[first : first + 12]) * weights / weights.mean()
        radar = Radar(FREQUENCIES, RAIL[first : first + 12])
        assert (
            compute_error_db(image, radar.backproject_echo(samples, make_grid_points(X, Y))) < -60
        )
    sar.run(*options, "-o", "f.tif")
    with rasterio.open("f-0002.tif") as raster:
        assert np.array_equal(raster.read(1)[::-1], result.image[2])


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ([*BAND, *GRID], "24 pulses of 21 samples have no antenna positions"),
        (["--rail", "0:1"], "24 pulses of 21 samples need their frequencies"),
        ([*BAND, "--positions", "a.mat:ring"], "gives 6 positions, but the echo has 24 pulses"),
        ([*BAND, "--rail", "0:1", "--receiver-positions", "a.mat:ring"], "has 6 positions"),
        ([*BAND, "--rail", "0:1", "--reference-range", "f.csv"], "has 21 ranges, but there are 24"),
        (
            ["--rail", "0:1", "--frequencies", "f.csv", "--frequency-axis", "rows"],
            "has 21 frequencies",
        ),
        (["--rail", "0:1", "--frequencies", "a.mat:r"], "give the frequencies in Hz"),
        ([*BAND, "--positions", "rail.csv", "--pairs", "a.mat:pairs"], "--index-base 1"),
        ([*BAND, "--scanner", "0:1,0:1"], "do not show the scan's shape"),
        ([*BAND, "--turntable", 2], "needs --angle-step"),
        ([*BAND, "--rail", "0:1", "--arc", "1,0:9"], "--rail excludes --arc"),
        ([*BAND, "--rail", "0:1", "--atoms", 3], "--atoms needs the Fourier model"),
        ([*BAND, "--rail", "0:1", "--grid", "1:0:0.1,0:1:0.1"], "ascending"),
        ([*BAND, "--rail", "0:1", "--grid", "0:1:1e-9,0:1:0.1"], "at most 1048576 points"),
        ([*BAND, "--rail", "0:1", "--dem", "dem.tif"], "applies only to a CPHD file"),
    ],
)
@pytest.mark.usefixtures("geometry_files", "rail_echo")
def test_a_missing_or_mismatched_geometry_is_refused(sar, options, expected_message):
    assert expected_message in sar.assert_echo_rejected(2, "echo.npy", *options)


@pytest.mark.parametrize(
    ("headings", "expected_message"),
    [("x (yards),y (yards)", "unknown unit"), ("x (µm),y", "only some headings name a unit")],
)
@pytest.mark.usefixtures("rail_echo")
def test_positions_in_an_unclear_unit_are_refused(sar, headings, expected_message):
    np.savetxt("p.csv", RAIL[:, :2], delimiter=",", header=headings, encoding="utf-8")
    assert expected_message in sar.assert_echo_rejected(
        1, "echo.npy", *BAND, "--positions", "p.csv"
    )


def test_ranks_form_the_same_image(sar, rail_echo):
    arguments = [*rail_echo[1], "--grid", "-0.3:0.3:0.004,0.3:0.9:0.004"]
    expected = sar.image(*arguments).image
    sar.run(*arguments, "--hosts", "localhost:2", "-o", "ranks.npy", env=make_mpi_environment(4))
    assert np.array_equal(np.load("ranks.npy"), expected)


MEASURED_SETS = {
    "gotcha": (
        " ".join(f"{{}}/radar/data_3dsar_pass1_az00{number}_HH.mat" for number in range(1, 5))
        + " --grid -51.2:51:0.2,-51.2:51:0.2",
        (3.63788e-4, -15.6, 21.6, 9.0449),
    ),
    "merit": (
        "{}/near-field/merit/B0_P3_p000.csv --frequency-axis rows --permittivity 8"
        " --background {}/near-field/merit/B0_P3_p036.csv"
        " --frequencies {}/near-field/merit/frequencies.csv"
        " --positions {}/near-field/merit/antenna_locations.csv"
        " --pairs {}/near-field/merit/channel_names.csv"
        " --grid -45mm:45mm:2.5mm,-45mm:45mm:2.5mm,0:45mm:2.5mm",
        (2.40227e-4, 0.015, 0.0025, 9.4326),
    ),
    "foam": (
        "{}/near-field/blue_foam_2d.mat --scanner 0:0.12,0:0.18 --start-frequency 44.56GHz"
        " --background mean --grid 0:0.12:2mm,0:0.18:2mm,34mm",
        (2.61624e-4, 0.082, 0.038, 7.9228),
    ),
    "arc": (
        "{}/near-field/arc_fmcw_dca1000.bin --raw dca1000:256 --fmcw-slope 39.058MHz/us"
        " --sample-rate 2652kHz --start-frequency 77.15388852GHz --arc 0.2,0:180"
        " --grid -4:4:0.02,1:5:0.02",
        (44.4584, -0.94, 3.6, 7.9512),
    ),
}


@pytest.mark.parametrize("name", MEASURED_SETS)
def test_measured_sets_open_unconverted(sar, radar, name):
    command, (amplitude, x, y, entropy) = MEASURED_SETS[name]
    report = sar.image(*(argument.format(radar.parent) for argument in command.split())).report
    assert report["peak"]["amplitude"] == pytest.approx(amplitude, rel=1e-3)
    assert (report["peak"]["x"], report["peak"]["y"]) == pytest.approx((x, y))
    assert report["entropy"] == pytest.approx(entropy, abs=2e-3)
    assert report["warnings"] == []
