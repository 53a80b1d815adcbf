"""Corrections are applied only if they sharpen the image, and frames stay registered."""

import numpy as np
import pytest

import model
from model import compute_entropy, compute_error

BAND = ["--start-frequency", 9e9, "--frequency-step", 32e6]


def generate_scintillating_echo(rng):
    """Returns an echo without motion errors whose range profile changes from burst to burst."""
    truth = np.zeros((64, 48), complex)
    for column in (12, 19, 27, 33):
        truth[rng.choice(np.arange(22, 42), 2, replace=False), column] = np.exp(7j * rng.random(2))
    return model.compute_echo(truth) + 0.05 * model.generate_noise(truth.shape, rng)


def test_align_is_no_worse_than_autofocus_on_a_changing_profile(sar, rng):
    echo = generate_scintillating_echo(rng) * np.exp(1j * rng.normal(0, 0.5, (64, 1)))
    focused, aligned = (sar.image(echo, option) for option in ("--autofocus", "--align"))
    assert np.array_equal(aligned.image, focused.image)
    assert aligned.report["focus"]["applied"] == {"align": False, "autofocus": True}
    assert not any(aligned.report["focus"]["range_shifts"])
    assert "--align is not applied" in aligned.messages


@pytest.mark.parametrize("gaps", [[], ["--keep", "70%", "--strength", 50]], ids=["whole", "gaps"])
@pytest.mark.parametrize(
    "options",
    [["--align"], ["--keystone", *BAND], ["--velocity", 40, "--prf", 2e4, *BAND]],
    ids=["align", "keystone", "velocity"],
)
def test_a_needless_correction_leaves_the_image_unchanged(sar, rng, options, gaps):
    echo = model.compute_echo(model.generate_sparse_image((48, 40), 8, rng))
    plain, result = sar.image(echo, *gaps), sar.image(echo, *options, *gaps)
    assert np.array_equal(result.image, plain.image)
    assert not any(result.report["focus"]["applied"].values())
    assert f"{options[0]} is not applied" in result.messages


def test_a_given_velocity_may_move_a_point_off_the_pixels(sar):
    times = (np.arange(32 * 16).reshape(32, 16) - 255.5) / 2e4
    speed = model.SPEED_OF_LIGHT / 9.24e9 / 4 / np.ptp(times)  # Half a Doppler cell.
    result = sar.image(np.ones((32, 16), complex), "--velocity", speed, "--prf", 2e4, *BAND)
    assert result.report["focus"]["applied"] == {"velocity": True}
    assert abs(result.image).max() == pytest.approx(2 / np.pi, abs=0.01)


@pytest.mark.parametrize("kind", ["steady", "accelerating", "random phases"])
@pytest.mark.parametrize("upsample", [1, 2])
def test_frames_of_a_target_that_walks_50_cells_stay_registered(sar, rng, kind, upsample):
    time = np.linspace(-1, 1, 256)[:, None]
    cells = 25 * time if kind != "accelerating" else 12.5 * (time + 1) ** 2 - 25
    echo = model.generate_off_grid_echo((256, 96), 6, rng) / 8 + 1  # The strongest is central.
    echo *= np.exp(-2j * np.pi * cells * (np.arange(96) / 96 + 20))
    if kind == "random phases":
        echo *= np.exp(7j * rng.random((256, 1)))
    result = sar.image(echo, "--align", "--frames", "32:28", "--upsample", upsample)
    peaks = [np.unravel_index(abs(frame).argmax(), frame.shape) for frame in result.image]
    assert np.ptp(peaks, axis=0).max() <= 1
    assert np.median(peaks, axis=0)[1] / upsample == pytest.approx(48 + cells[128, 0], abs=1)
    frames = result.report["frames"]
    assert [(frame["peak"]["row"], frame["peak"]["column"]) for frame in frames] == peaks
    assert np.ptp([frame["focus"]["displacement"][1] for frame in frames]) > 40 * upsample


@pytest.mark.parametrize("axis", ["columns", "rows"])
def test_autofocus_sharpens_a_focused_image_in_place(sar, rng, axis):
    # The band fills a third of the spectrum, and wraps around its end.
    band = np.r_[-20:20]
    spectrum = 1e-3 * model.generate_noise((120, 40), rng)
    spectrum[band] += model.generate_off_grid_echo((40, 40), 10, rng, 40)
    truth = np.fft.ifft2(spectrum)
    spectrum[band] *= np.exp(6j * ((band[:, None] + 0.5) / 20) ** 2)
    blurred = np.fft.ifft2(spectrum)
    blurred[60, 20] = np.nan
    orient = np.transpose if axis == "rows" else np.asarray
    result = sar.image(orient(blurred), "--focused", "--autofocus", "--frequency-axis", axis)
    image = orient(result.image)
    assert np.array_equal(np.isnan(image), np.isnan(blurred))
    image, blurred = np.nan_to_num(image), np.nan_to_num(blurred)
    assert compute_entropy(image) < compute_entropy(truth) + 0.02 < compute_entropy(blurred) - 0.5
    assert compute_error(abs(image), abs(truth)) < 0.15
    factors = np.exp(1j * np.radians(result.report["focus"]["phases_deg"]))[:, None]
    assert compute_error(image, np.fft.ifft(np.fft.fft(blurred, axis=0) * factors, axis=0)) < 0.01


def test_no_frame_of_the_mig_is_worse_for_align(sar, radar):
    path = radar / "mig25.mat"
    assert sar.image(path, "--bursts", "0:128", "--align").report["entropy"] < 6.105
    focused, aligned = (
        np.array([compute_entropy(i) for i in sar.image(path, "--frames", "128:32", option).image])
        for option in ("--autofocus", "--align")
    )
    assert (aligned <= focused + 1e-6).all()
