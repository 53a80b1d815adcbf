"""CPHD files that sarkit writes are imaged at the right positions on the Earth."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
from pyproj import Transformer

import model
from conftest import SANITIZED, RasterCalc, capture_output, require
from cphd_files import AMPLITUDES, TARGETS, CphdScene, make_spotlight_radar
from geometry_model import Radar, make_grid_points, stack_coordinates
from model import compute_error_db

pytestmark = pytest.mark.filterwarnings("ignore:(read|open)_text is deprecated")

GRID = ["--grid", "4:16:2,-9:-3:1.5"]
POINTS = make_grid_points(np.linspace(4, 16, 7), np.linspace(-9, -3, 5))


def write_scene(**settings):
    """Writes the echo of TARGETS to scene.cphd, and returns the scene and that echo."""
    scene = CphdScene(**{"radar": make_spotlight_radar(48, 48), **settings})
    echo = scene.radar.simulate_echo(TARGETS, AMPLITUDES)
    scene.write_file("scene.cphd", VV=echo)
    return scene, echo


def locate_pixels(raster, scene, rows, columns, heights):
    """Returns the local positions of pixels of `raster`, at `heights` above the ellipsoid."""
    x, y = raster.transform * (np.add(columns, 0.5), np.add(rows, 0.5))
    longitudes, latitudes = Transformer.from_crs(raster.crs, 4326, always_xy=True).transform(x, y)
    return scene.convert_to_local(latitudes, longitudes, heights)


def locate_peak(path, scene, height):
    with rasterio.open(path) as raster:
        magnitudes = abs(raster.read(1))
        row, column = np.unravel_index(magnitudes.argmax(), magnitudes.shape)
        return locate_pixels(raster, scene, row, column, height), magnitudes.max()


@pytest.mark.parametrize(
    ("settings", "max_error_db"),
    [
        ({"version": "1.0.1"}, -60),
        (
            {
                "signal_format": "CI4",
                "sign": 1,
                "parameters": {"AmpSF": np.geomspace(1e-4, 2e-4, 48)},
            },
            -60,
        ),
        ({"signal_format": "CI2", "parameters": {"AmpSF": np.full(48, 0.02)}}, -50),
    ],
)
def test_signal_formats_and_signs(sar, settings, max_error_db):
    scene, echo = write_scene(**settings)
    expected = scene.radar.backproject_echo(echo, POINTS)
    assert compute_error_db(sar.image("scene.cphd", *GRID).image, expected) < max_error_db
    mirrored = scene.radar.backproject_echo(echo.conj(), POINTS)
    assert compute_error_db(sar.image("scene.cphd", *GRID, "--conjugate").image, mirrored) < -20


def test_bistatic_vectors_with_their_own_sweeps_and_reference_points(sar, rng):
    radar = make_spotlight_radar(40, 32)
    radar.frequencies = (
        radar.frequencies[0]
        + rng.uniform(0, 1e7, (40, 1))
        + np.arange(32) * rng.uniform(2e6, 3e6, (40, 1))
    )
    radar.receivers = stack_coordinates(np.linspace(-3e3, -2.9e3, 40), 2e3, 4e3)
    signal = np.ones(40, np.int64)
    signal[[0, 7]] = 0
    scene = CphdScene(radar, reference_points=rng.uniform(-3, 3, (40, 3)))
    positions = scene.convert_to_ecf(radar.transmitters)
    positions[11] = np.nan
    scene.parameters = {"SIGNAL": signal, "TxPos": positions, "FX1": radar.frequencies[:, 2]}
    first, second = (model.generate_noise((40, 32), rng) for _ in range(2))
    scene.write_file("scene.cphd", HH=first, HV=second)
    kept = np.setdiff1d(np.arange(40), [0, 7, 11])
    used = Radar(
        radar.frequencies[kept, 2:],
        radar.transmitters[kept],
        radar.receivers[kept],
        radar.reference_ranges[kept],
    )
    for echo, options in ((first, []), (second, ["--channel", "HV"])):
        result = sar.image("scene.cphd", *GRID, *options)
        assert compute_error_db(result.image, used.backproject_echo(echo[kept, 2:], POINTS)) < -60
        assert "skipped 3 of 40 vectors" in result.messages
    assert "one of HH, HV" in sar.assert_echo_rejected(2, "scene.cphd", "--channel", "VV")


@pytest.mark.parametrize(
    ("origin", "options", "epsg"),
    [
        ((46.5, 7.9, 600.0), [], 32632),
        ((-17.0, 179.9999, 30.0), [], 32760),
        ((86.0, -40.0, 0.0), [], 32661),
        ((46.5, 7.9, 600.0), ["--target-crs", "EPSG:4326"], 4326),
        ((46.5, 7.9, 600.0), ["--target-crs", "EPSG:3035", "--resolution", 0.8], 3035),
    ],
)
def test_a_map_holds_the_matched_filter_at_its_pixels(sar, rng, origin, options, epsg):
    scene, echo = write_scene(origin=origin)
    sar.run("scene.cphd", *options, "-o", "map.tif")
    position, amplitude = locate_peak("map.tif", scene, origin[2])
    assert np.linalg.norm(position - TARGETS[1]) < 0.6
    assert amplitude > 0.55
    with rasterio.open("map.tif") as raster:
        assert (raster.crs.to_epsg(), raster.transform.b, raster.transform.e < 0) == (epsg, 0, True)
        rows, columns = (rng.integers(side // 4, 3 * side // 4, 200) for side in raster.shape)
        points = locate_pixels(raster, scene, rows, columns, origin[2])
        points[:, 2] = 0
        expected = scene.radar.backproject_echo(echo, points)
        assert (
            np.linalg.norm(raster.read(1)[rows, columns] - expected)
            < 1e-3 * np.linalg.norm(expected) + 1e-3
        )


def test_a_grid_is_georeferenced_and_raster_calc_reads_it(sar):
    scene, _ = write_scene()
    sar.run("scene.cphd", "--grid", "10:14:0.5,-9:-5:0.5", "-o", "map.tif", "--preview", "map.png")
    RasterCalc().run("abs(a)", "a=map.tif", "-o", "amplitude.tif")
    position, amplitude = locate_peak("amplitude.tif", scene, 600)
    assert position == pytest.approx(TARGETS[1], abs=1e-3)
    assert amplitude == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("crs", "options", "datum_height"),
    [
        ("EPSG:4326", [], 0),
        ("EPSG:4326+5773", ["--geoid-offset", 20], 20),
        ("EPSG:4326+5773", [], None),
    ],
)
def test_a_dem_puts_a_raised_target_at_its_position(sar, crs, options, datum_height):
    if datum_height is None:
        arguments = ["gdaltransform", "-s_srs", crs, "-t_srs", "EPSG:4979"]
        datum_height = float(capture_output(*arguments, input="7.9 46.5 0").split()[2])
        require(datum_height != 0, "PROJ has no grid of the EGM96 geoid")
    scene, target = CphdScene(make_spotlight_radar(48, 48)), np.array([6, 4, 12.0])
    scene.write_file("scene.cphd", VV=scene.radar.simulate_echo(target))
    transform = rasterio.Affine(5e-5, 0, 7.8995, 0, -5e-5, 46.5005)
    longitudes, latitudes = transform * (np.indices((20, 20))[::-1] + 0.5)
    east = scene.convert_to_local(latitudes, longitudes, 600)[..., 0]
    heights = 612 + 0.3 * (east - 6) - datum_height
    heights[:, :8] = -9999
    with rasterio.open("dem.tif", "w", "GTiff", 20, 20, 1, crs, transform, "float32", -9999) as dem:
        dem.write(heights, 1)
    sar.run("scene.cphd", "--dem", "dem.tif", *options, "--resolution", 0.4, "-o", "map.tif")
    position, amplitude = locate_peak("map.tif", scene, 612)
    assert np.linalg.norm(position - target) < 0.3
    assert amplitude > 0.85
    with rasterio.open("map.tif") as raster:
        assert raster.nodata == 0
        assert not raster.read(1)[:, :20].any()
    CphdScene(origin=(10, 20, 0)).write_file("far.cphd", VV=np.ones((96, 96), complex))
    assert "does not cover" in sar.assert_echo_rejected(1, "far.cphd", "--dem", "dem.tif")


def test_a_file_four_times_the_memory_limit(sar):
    scene = CphdScene(make_spotlight_radar(2048, 4096))
    echo = scene.radar.simulate_echo(TARGETS[1])
    scene.write_file("large.cphd", VV=echo)
    options = ["--grid", "4:20:0.25,-15:1:0.25", "--memory", "16M", "--report", "report.json"]
    sar.run("large.cphd", *options, "-o", "map.tif")
    report = json.loads(Path("report.json").read_text())
    assert (report["peak"]["x"], report["peak"]["y"]) == (12, -7)
    assert report["peak"]["amplitude"] == pytest.approx(1, abs=1e-3)
    write_scene()
    sar.run("scene.cphd", *options, "-o", "map.tif", "--overwrite")
    baseline = json.loads(Path("report.json").read_text())["peak_memory"]
    assert SANITIZED or report["peak_memory"] - baseline < 16 << 20


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        (b"DomainType>FX<", b"DomainType>TO<", "TO domain is not supported"),
        (b"NumSupportArrays>0<", None, "compressed signals"),
        (b"CPHD/1.1.0", b"CPHD/0.3  ", "version 0.3"),
        (b"NumVectors>48<", b"NumVectors>49<", "the channel needs"),
        (b"SRPPos>", b"SRPPoz>", "no PVP/SRPPos"),
    ],
)
def test_unsupported_or_damaged_files_are_refused_by_name(sar, old, new, expected_message):
    write_scene()
    content = Path("scene.cphd").read_bytes()
    if new is None:
        start = content.rindex(b"<", 0, content.index(old))
        old = content[start : content.index(b">", content.index(old) + len(old)) + 1]
        new = b"<SignalCompressionID/>".ljust(len(old))
    Path("scene.cphd").write_bytes(content.replace(old, new))
    assert expected_message in sar.assert_echo_rejected(1, "scene.cphd")


def test_truncated_files_and_foreign_options_are_refused(sar):
    write_scene()
    assert "--background does not apply" in sar.assert_echo_rejected(
        2, "scene.cphd", "--background", "mean"
    )
    assert "--target-crs nowhere" in sar.assert_echo_rejected(
        2, "scene.cphd", "--target-crs", "nowhere"
    )
    content = Path("scene.cphd").read_bytes()
    for length in (3, 100, 1000, len(content) // 2, len(content) - 1):
        Path("scene.cphd").write_bytes(content[:length])
        assert "scene.cphd" in sar.assert_echo_rejected(1, "scene.cphd")


@pytest.mark.parametrize("name", ["gotcha_cf8.cphd", "gotcha_ci4_positive_sign.cphd"])
def test_measured_files_put_the_peak_on_the_earth(sar, radar, name):
    sar.run(radar.parent / "cphd" / name, "-o", "map.tif")
    position, _ = locate_peak("map.tif", CphdScene(origin=(40, -84, 0)), 0)
    assert np.linalg.norm(position - [-15.6, 21.6, 0]) < 0.2
