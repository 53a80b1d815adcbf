"""The default method on notched and hopping bands, long gaps, extrapolation and matrices."""

import numpy as np
import pytest

import model
from model import compute_error, compute_error_db
from test_real_files import load_real_echo


def make_hopping_mask(t, f, rng, band_count, dwell):
    """Keeps one random sub-band of `band_count` for each run of `dwell` bursts."""
    bands = rng.integers(0, band_count, len(t))[(t * len(t)).round().astype(int) // dwell]
    return (f * band_count).astype(int) == bands


# The arguments are each sample's burst and frequency, as fractions of their axes.
MASKS = {
    "notch": lambda t, f, rng: (f < 0.25) | (f >= 0.75),
    "hopping band": lambda t, f, rng: make_hopping_mask(t, f, rng, 4, 1),
    "dwelling band": lambda t, f, rng: make_hopping_mask(t, f, rng, 2, len(t) // 8),
    "long gap": lambda t, f, rng: (t < 0.3) | (t >= 0.6),
    "half the band": lambda t, f, rng: (f >= 0.25) & (f < 0.75),
}


def apply_mask(full, name, rng):
    rows, columns = np.indices(full.shape)
    return np.where(MASKS[name](rows / len(full), columns / full.shape[1], rng), full, np.nan)


def keep_centre(full, factors):
    """Returns the central part of `full`, and `full` with NaN around that part."""
    window = tuple(
        slice((side - round(side / factor)) // 2, (side + round(side / factor)) // 2)
        for side, factor in zip(full.shape, factors, strict=True)
    )
    padded = np.full(full.shape, np.nan, complex)
    padded[window] = full[window]
    return full[window], padded


@pytest.mark.parametrize("mask", MASKS)
def test_points_are_predicted_to_the_noise_level(sar, device, rng, mask):
    full = model.generate_off_grid_echo((64, 56), 10, rng, 30)
    echo, truth = apply_mask(full, mask, rng), model.form_zero_filled_image(full)
    result = sar.image(echo, *device)
    error = compute_error_db(result.image, truth)
    assert error < compute_error_db(model.form_l1_image(echo), truth) - 3
    assert error < -30 + 10 * np.log10(np.isnan(echo).mean()) + 1
    assert error - 2 < result.report["expected_error_db"] < error + 8
    measured = ~np.isnan(echo)
    assert compute_error(model.compute_echo(result.image)[measured], echo[measured]) < 1e-5


@pytest.mark.parametrize("mask", ["notch", "hopping band", "long gap"])
@pytest.mark.parametrize("name", ["yak", "airbus"])
def test_measured_data_beat_l1_and_zeros(sar, radar, rng, name, mask):
    full = load_real_echo(radar, name)
    echo, truth = apply_mask(full, mask, rng), model.form_zero_filled_image(full)
    result = sar.image(echo)
    error = compute_error_db(result.image, truth)
    assert error < compute_error_db(model.form_l1_image(echo), truth) + 0.5
    assert error < compute_error_db(model.form_zero_filled_image(echo), truth) - 0.01
    assert error < result.report["expected_error_db"] + 3


@pytest.mark.parametrize("mask", MASKS)
def test_noise_is_not_predicted(sar, rng, mask):
    echo = apply_mask(model.generate_noise((48, 40), rng), mask, rng)
    result = sar.image(echo)
    assert result.report["image"] == "zero-filled"
    assert result.report["expected_error_db"] == pytest.approx(
        10 * np.log10(np.isnan(echo).mean()), abs=1e-6
    )


def test_strong_points_and_clutter_use_both_models(sar, rng):
    shape = (64, 48)
    patch = np.zeros(shape, complex)
    patch[8:24] = model.generate_noise((16, 48), rng)
    points = model.generate_off_grid_echo(shape, 4, rng, 200)
    clutter = model.compute_echo(patch)
    full = points + 0.003 * clutter * points.std() / clutter.std()
    echo = np.where(rng.random(shape) < 0.6, full, np.nan)
    truth = model.form_zero_filled_image(full)
    result = sar.image(echo)
    assert result.report["method"] == "points"
    assert "on their residual method joint" in result.messages
    assert "point_count" in result.report
    error = compute_error_db(result.image, truth)
    for method in ("joint", "points"):
        assert error < compute_error_db(sar.image(echo, "--method", method).image, truth) - 1


@pytest.mark.parametrize(("factor", "factors"), [("2", (2, 2)), ("4", (4, 4)), ("1x2.5", (1, 2.5))])
def test_extrapolation_predicts_the_wider_echo(sar, device, rng, factor, factors):
    full = model.generate_off_grid_echo((80, 80), 6, rng, 40)
    (centre, padded), truth = keep_centre(full, factors), model.form_zero_filled_image(full)
    result = sar.image(centre, "--extrapolate", factor, *device)
    error = compute_error_db(result.image, truth)
    assert error < min(-25, compute_error_db(model.form_l1_image(padded), truth) - 3)
    assert result.report["residual"] < 1e-5
    assert result.report["warnings"] == []
    if factor == "4":
        assert result.report["expected_error_db"] is None
        assert result.report["unknown_error_reason"] in result.messages
    else:
        assert error < result.report["expected_error_db"] + 3


@pytest.mark.parametrize("azimuth", [["--prf", "20kHz"], ["--angle-step", "0.02"]])
def test_extrapolation_keeps_each_position_on_the_axes(sar, azimuth):
    image = np.zeros((16, 12), complex)
    image[11, 3] = 1
    options = ["--start-frequency", "9GHz", "--frequency-step", "5MHz", *azimuth]
    plain = sar.image(model.compute_echo(image), *options).report
    wide = sar.image(model.compute_echo(image), *options, "--extrapolate", 3).report
    assert wide["peak"]["amplitude"] == pytest.approx(1, abs=1e-3)
    for axis in ("azimuth", "range"):
        expected, actual = plain["point_target"][axis], wide["point_target"][axis]
        assert actual["position"] == pytest.approx(expected["position"], rel=1e-3)
        assert actual["resolution"] == pytest.approx(expected["resolution"] / 3, rel=0.02)


def test_extrapolation_of_range_profiles_and_frames(sar, rng):
    full = np.fft.ifft(model.generate_off_grid_echo((64, 20), 3, rng, 40))
    result = sar.image(full[16:48], "--range-compressed", "--extrapolate", 2)
    assert compute_error_db(result.image, np.fft.fftshift(np.fft.ifft(full, axis=0), 0)) < -25
    frames = sar.image(full, "--range-compressed", "--extrapolate", 2, "--frames", "32:16").image
    assert compute_error(frames[1], result.image) < 1e-5


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--extrapolate", "0.5"], "a factor from 1 to 16"),
        (["--extrapolate", "2", "--method", "fft"], "auto, joint or points, not fft"),
        (["--extrapolate", "2", "--atoms", "3"], "auto, joint or points, not omp"),
        (["--extrapolate", "2", "--oversample", "2"], "give one of them"),
        (["--extrapolate", "1x2", "--range-compressed"], "only the bursts"),
        (["--extrapolate", "2", "--range-matrix", "echo.npy"], "as in 2x1"),
    ],
)
def test_extrapolation_usage_errors(sar, rng, options, expected_message):
    np.save("echo", model.generate_noise((8, 8), rng))
    assert expected_message in sar.assert_echo_rejected(2, "echo.npy", *options)


@pytest.mark.parametrize("method", ["auto", "joint", "points"])
def test_a_random_range_matrix(sar, device, rng, method):
    full, mixing = model.generate_off_grid_echo((40, 48), 8, rng, 30), rng.choice([-1, 1], (20, 48))
    np.save("mixing", mixing)
    result = sar.image(full @ mixing.T, "--range-matrix", "mixing.npy", "--method", method, *device)
    error = compute_error_db(result.image, model.form_zero_filled_image(full))
    # The unmeasured 28 of 48 dimensions contain noise at -32.3 dB.
    assert error < (-28 if method == "joint" else -31.5)
    assert result.report["expected_error_db"] == pytest.approx(error, abs=2)
    assert compute_error(model.compute_echo(result.image) @ mixing.T, full @ mixing.T) < 1e-5


def test_joint_takes_two_complex_matrices_with_dependent_and_missing_rows(sar, device, rng):
    full = model.generate_off_grid_echo((36, 40), 5, rng, 40)
    azimuth, mixing = model.generate_noise((26, 36), rng), model.generate_noise((28, 40), rng)
    mixing[-1] = mixing[0] + mixing[1]
    np.save("azimuth", azimuth)
    np.save("mixing", mixing)
    samples = azimuth @ full @ mixing.T
    samples[3], samples[:, 5] = np.nan, np.nan
    matrices = ["--azimuth-matrix", "azimuth.npy", "--range-matrix", "mixing.npy"]
    result = sar.image(samples, *matrices, "--strength", 50, *device)
    assert compute_error_db(result.image, model.form_zero_filled_image(full)) < -30


def test_an_invertible_matrix_leaves_nothing_to_predict(sar, rng):
    full, mixing = model.generate_noise((6, 10), rng), model.generate_noise((14, 10), rng)
    np.save("mixing", mixing)
    result = sar.image(full @ mixing.T, "--range-matrix", "mixing.npy")
    assert compute_error(result.image, model.form_zero_filled_image(full)) < 1e-5


def test_a_structured_matrix_gives_no_expected_error(sar, rng):
    full, pair_sums = model.generate_off_grid_echo((24, 32), 3, rng), np.repeat(np.eye(16), 2, 1)
    np.save("mixing", pair_sums)
    report = sar.image(full @ pair_sums.T, "--range-matrix", "mixing.npy").report
    assert report["expected_error_db"] is None
    assert "not random" in report["unknown_error_reason"]


def test_scattered_gaps_with_a_matrix_are_left_to_omp(sar, rng):
    truth, mixing = model.generate_sparse_image((24, 40), 2, rng), rng.choice([-1, 1], (18, 24))
    np.save("mixing", mixing)
    samples = np.where(rng.random((18, 40)) < 0.8, mixing @ model.compute_echo(truth), np.nan)
    options = ["--azimuth-matrix", "mixing.npy"]
    assert compute_error(sar.image(samples, *options).image, truth) < 1e-4
    message = sar.assert_echo_rejected(2, "echo.npy", *options, "--method", "joint")
    assert "whole rows or columns" in message


def test_a_part_of_a_large_echo_selects_as_well_as_all_of_it(sar, rng):
    full = model.generate_off_grid_echo((512, 512), 150, rng)
    echo, truth = model.subsample_echo(full, 0.7, rng), model.form_zero_filled_image(full)
    result = sar.image(echo)
    error = compute_error_db(result.image, truth)
    assert error < -20 + 10 * np.log10(np.isnan(echo).mean()) + 1
    assert result.report["expected_error_db"] == pytest.approx(error, abs=1)
