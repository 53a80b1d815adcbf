"""Tapers, interpolation, a point's response, and frames."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import io, signal

import model
from model import compute_error

WINDOWS = {
    "none": np.ones,
    "hann": np.hanning,
    "hamming": np.hamming,
    "taylor": signal.windows.taylor,
    "taylor:35": lambda size: signal.windows.taylor(size, 5, 35),
}


def compute_weights(name, size):
    """Returns the `size` weights of the taper window `name`, scaled to a mean of 1."""
    return WINDOWS[name](size) / WINDOWS[name](size).mean()


@pytest.mark.parametrize("factor", [1, 2, 3])
@pytest.mark.parametrize("taper", WINDOWS)
def test_taper_and_upsample_are_weights_and_zero_padding(sar, rng, taper, factor):
    echo = model.generate_noise((21, 30), rng)
    result = sar.image(echo, "--taper", taper, "--upsample", factor, "--prf", "630Hz")
    tapered = echo * np.outer(compute_weights(taper, 21), compute_weights(taper, 30))
    expected = factor**2 * np.fft.fftshift(np.fft.ifft2(tapered, (21 * factor, 30 * factor)))
    assert compute_error(result.image, expected) < 1e-5
    doppler = result.report["axes"]["rows"]
    assert (doppler["first"], doppler["step"]) == pytest.approx(
        (21 * factor // 2 / factor, -1 / factor)
    )


def make_point_echo(shape, position):
    """Returns the echo of a unit scatterer at `position`, in cells from the image's centre."""
    along, across = (np.arange(side) * at / side for side, at in zip(shape, position, strict=True))
    return np.exp(-2j * np.pi * (along[:, None] + across))


@pytest.mark.parametrize("options", [[], ["--upsample", 3], ["--frequency-axis", "rows"]])
@pytest.mark.parametrize("position", [(0, 0), (10.37, -20.5)])
def test_untapered_point_has_a_sinc_response(sar, position, options):
    echo = make_point_echo((128, 101), position)
    report = sar.image(
        echo.T if "rows" in options else echo, "--frequency-step", "1MHz", *options
    ).report
    for side in report["point_target"].values():
        assert side["pslr_db"] == pytest.approx(-13.26, abs=0.02)
        assert side["islr_db"] == pytest.approx(-10.16, abs=0.05)
        assert side["resolution_pixels"] / report["upsample"] == pytest.approx(0.886, abs=0.002)
    cell = model.SPEED_OF_LIGHT / 2e6 / 101
    assert report["point_target"]["range"]["resolution"] == pytest.approx(0.886 * cell, rel=2e-3)
    assert report["point_target"]["range"]["position"] == pytest.approx(
        position[1] * cell, abs=0.01
    )


@pytest.mark.parametrize(
    ("taper", "pslr", "width"),
    [
        ("none", -13.26, 0.886),
        ("hann", -31.47, 1.44),
        ("hamming", -42.67, 1.30),
        ("taylor", -30.3, 1.125),
    ],
)
def test_tapers_have_textbook_sidelobes_and_widths(sar, taper, pslr, width):
    sar.run("simulate", "--target", "point", "-o", "point.npy")
    for side in sar.image("point.npy", "--taper", taper).report["point_target"].values():
        assert side["pslr_db"] == pytest.approx(pslr, abs=0.1)
        assert side["resolution"] == pytest.approx(width, abs=0.01)


@pytest.mark.parametrize(("spacing", "centre"), [(0.8, 0), (0.8, 0.3), (0.5, -0.45), (1, 0)])
def test_focused_image_is_interpolated_for_any_band_centre(sar, spacing, centre):
    def make_image(factor):
        at = np.arange(200 * factor) / factor - 90.4
        line = np.sinc(spacing * at) * np.exp(2j * np.pi * centre * at)
        return np.outer(line, line)

    result = sar.image(make_image(1), "--focused", "--upsample", 2)
    assert compute_error(abs(result.image), abs(make_image(2))) < 0.08
    assert compute_error(result.image[::2, ::2], make_image(1)) < 1e-5
    side = sar.image(make_image(1), "--focused").report["point_target"]["azimuth"]
    assert side["pslr_db"] == pytest.approx(-13.26, abs=0.1)
    assert side["resolution"] == pytest.approx(0.886 / spacing, rel=0.01)


def test_an_image_without_a_lobe_has_no_response(sar):
    report = sar.image(np.ones((8, 1), complex), "--focused").report
    assert report["point_target"] == {"azimuth": None, "range": None}


def test_frame_layout_in_each_format(sar, rng):
    echo = model.generate_noise((50, 12), rng)
    expected = np.array(
        [model.form_zero_filled_image(echo[first : first + 16]) for first in (2, 12, 22, 32)]
    )
    options = ["--bursts", "2:", "--frames", "16:10"]
    result = sar.image(echo, *options, "--preview", "frames.png")
    assert compute_error(result.image, expected) < 1e-6
    assert [frame["bursts"] for frame in result.report["frames"]] == [
        [2, 18],
        [12, 28],
        [22, 38],
        [32, 48],
    ]
    assert result.report["frames"][3]["entropy"] == pytest.approx(
        model.compute_entropy(expected[3]), abs=1e-5
    )
    assert Image.open("frames.png").width > 1000

    sar.run("echo.npy", *options, "-o", "frames.mat")
    assert compute_error(io.loadmat("frames.mat")["image"], expected.transpose(1, 2, 0)) < 1e-6
    sar.run("echo.npy", *options, "-o", "frame.tif")
    assert (
        compute_error(np.array([tifffile.imread(f"frame-000{i}.tif") for i in range(4)]), expected)
        < 1e-6
    )


@pytest.mark.parametrize("options", [["--autofocus", "--taper", "hann"], ["--atoms", 6]])
def test_a_frame_is_the_image_of_its_bursts(sar, device, rng, options):
    echo = model.subsample_echo(model.generate_off_grid_echo((100, 32), 6, rng), 0.8, rng)
    frames = sar.image(echo, "--frames", "48:26", *options, *device).image
    assert len(frames) == 3
    assert np.array_equal(frames[2], sar.image(echo, "--bursts", "52:", *options, *device).image)


def test_a_frame_inside_a_gap_is_empty(sar, rng):
    echo = model.generate_noise((30, 8), rng)
    echo[10:20] = np.nan
    result = sar.image(echo, "--frames", 10)
    assert [frame.any() for frame in result.image] == [True, False, True]
    assert "frame 1: no sample is measured" in result.messages


@pytest.mark.parametrize(
    ("status", "options", "expected_message"),
    [
        (2, ["--taper", "kaiser"], "hann, hamming, taylor"),
        (2, ["--taper", "taylor:5"], "20 to 80 dB"),
        (2, ["--upsample", "1.5"], "an integer"),
        (2, ["--frames", "65:1"], "longer than the echo's 64"),
        (2, ["--frames", "8:0"], "from 1"),
        (1, ["--upsample", "64", "--memory", "100M"], "an image of 4096 x 4096 needs"),
        (1, ["--frames", "32:1", "--memory", "1M"], "33 images of 32 x 64 needs"),
    ],
)
def test_invalid_options_are_rejected(sar, rng, status, options, expected_message):
    np.save("echo", model.generate_noise((64, 64), rng))
    assert expected_message in sar.assert_echo_rejected(status, "echo.npy", *options)


def test_frame_never_overwrites_the_input(sar, rng):
    np.save("echo.npy", model.generate_noise((64, 8), rng))
    sar.run("echo.npy", "-o", "f-0001.tif")
    arguments = ["--frames", "16", "-o", "f.tif", "--overwrite"]
    assert "is an input as well" in sar.assert_exit_code(2, "f-0001.tif", *arguments)
    sar.run("echo.npy", *arguments)
    sar.run("echo.npy", "--bursts", "0:32", *arguments)
    assert sorted(map(str, Path().glob("f-*"))) == ["f-0000.tif", "f-0001.tif"]
