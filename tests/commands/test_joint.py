"""Joint reconstruction, the method "auto", and finer grids."""

import numpy as np
import pytest

import model
from model import compute_error, compute_error_db


def test_joint_keeps_the_measured_samples_and_beats_l1(sar, device, rng):
    full = model.generate_off_grid_echo((61, 47), 25, rng, 30)
    echo, truth = model.subsample_echo(full, 0.6, rng), model.form_zero_filled_image(full)
    result = sar.image(echo, "--method", "joint", *device)
    measured = ~np.isnan(echo)
    assert compute_error(model.compute_echo(result.image)[measured], echo[measured]) < 1e-5
    assert (
        compute_error_db(result.image, truth)
        < compute_error_db(model.form_l1_image(echo), truth) - 1
    )
    assert (result.report["method"], result.report["image"]) == ("joint", "completed")


@pytest.mark.parametrize("fraction", [0.6, 0.9])
def test_expected_error_matches_true_error(sar, rng, fraction):
    full = model.generate_off_grid_echo((150, 120), 40, rng)
    result = sar.image(model.subsample_echo(full, fraction, rng))
    true_error = compute_error_db(result.image, model.form_zero_filled_image(full))
    assert result.report["expected_error_db"] == pytest.approx(true_error, abs=1.5)
    assert f"about {result.report['expected_error_db']:.1f} dB in the image" in result.messages


def test_printed_options_reproduce_the_image_without_cross_validation(sar, rng):
    echo = model.subsample_echo(model.generate_off_grid_echo((90, 70), 20, rng), 0.7, rng)
    chosen = sar.image(echo)
    options = chosen.messages.split(" with ")[1].split(";")[0].split()
    given = sar.image(echo, *options)
    assert np.array_equal(given.image, chosen.image)
    assert len(chosen.report["trials"]) >= 3
    assert "trials" not in given.report
    assert given.report["withheld_error_db"] is None


def test_changing_doppler_selects_segments(sar, rng):
    time = np.linspace(-1, 1, 256)[:, None]
    rates, chirps = rng.uniform(-200, 200, 20), rng.uniform(-40, 40, 20)
    ranges = np.exp(-2j * np.pi * rng.random((20, 1)) * np.arange(32))
    full = np.exp(1j * (rates * time + chirps * time**2)) @ ranges
    echo, truth = model.subsample_echo(full, 0.6, rng), model.form_zero_filled_image(full)
    result, unsegmented = sar.image(echo), sar.image(echo, "--segments", 1)
    assert result.report["segments"] > 1
    assert compute_error_db(result.image, truth) < compute_error_db(unsegmented.image, truth) - 3


MASKS = {
    "scattered": lambda t, f, rng: rng.random(t.shape) < 0.3,
    "a hole": lambda t, f, rng: (abs(t - 40) > 8) | (abs(f - 20) > 6),
    "hops": lambda t, f, rng: (f + rng.integers(0, 4, (len(t), 1))) % 4 == 0,
    "one long gap": lambda t, f, rng: abs(t - 50) > 6,
    "blocks": lambda t, f, rng: t % 16 < 11,
}


@pytest.mark.parametrize("mask", MASKS)
def test_any_mask_is_filled(sar, rng, mask):
    full = model.generate_off_grid_echo((96, 64), 15, rng, 30)
    echo = np.where(MASKS[mask](*np.indices(full.shape), rng), full, np.nan)
    truth = model.form_zero_filled_image(full)
    assert (
        compute_error_db(sar.image(echo).image, truth)
        < compute_error_db(model.form_zero_filled_image(echo), truth) - 15
    )


def test_ambiguous_axis_does_not_affect_the_other(sar, rng):
    full = model.generate_off_grid_echo((64, 80), 10, rng, 30)
    even = np.arange(64) % 2 == 0
    image = sar.image(model.insert_gaps(full, even, model.select_random_lines(80, 0.6, rng))).image
    assert compute_error(model.compute_echo(image), full * even[:, None]) < 0.05


@pytest.mark.parametrize("method", ["auto", "joint", "points"])
def test_range_compressed_data(sar, device, rng, method):
    profiles = np.fft.ifft(model.generate_off_grid_echo((128, 37), 12, rng, 30))
    result = sar.image(profiles, "--range-compressed", "--keep", "60%", "--method", method, *device)
    assert result.report["image"] == "completed"
    assert compute_error_db(result.image, np.fft.fftshift(np.fft.ifft(profiles, axis=0), 0)) < -20


@pytest.mark.parametrize("shape", [(1, 40), (40, 1), (2, 2), (3, 17)])
@pytest.mark.parametrize("options", [[], ["--method", "joint"], ["--oversample", 2]])
def test_minimum_echo_sizes(sar, rng, shape, options):
    echo = model.generate_off_grid_echo(shape, 1, rng, 40)
    echo.flat[1] = np.nan
    assert sar.image(echo, *options).report["residual"] < (1 if "--oversample" in options else 1e-5)


@pytest.mark.parametrize(
    "options",
    [[], ["--method", "joint"], ["--oversample", 1], ["--atoms", 4, "--autofocus"]],
    ids=["default", "joint", "sparse", "autofocus"],
)
def test_memory_limit_gives_the_same_image_or_names_the_needed_size(sar, rng, options):
    echo = model.subsample_echo(model.generate_off_grid_echo((96, 80), 10, rng), 0.9, rng)
    expected = sar.image(echo, *options).image
    message = sar.assert_echo_rejected(1, "echo.npy", *options, "--memory", "600K")
    size, unit = message.split("needs ")[1].split()[:2]
    limit = 1.01 * float(size) / {"KiB": 1024, "MiB": 1}[unit]
    assert np.array_equal(sar.image(echo, *options, "--memory", f"{limit}M").image, expected)


@pytest.mark.parametrize("factor", [1, 2, 3])
@pytest.mark.parametrize("method", [[], ["--method", "joint"], ["--atoms", 4], ["--method", "omp"]])
def test_oversample_finds_scatterers_between_cells(sar, device, rng, method, factor):
    truth = np.zeros((41 * factor, 36 * factor), complex)
    # OMP needs them far apart, as adjacent atoms of a finer grid are highly correlated.
    truth[4 * factor + 1, 7 * factor + 1], truth[27 * factor + 2, 25 * factor + 1] = 1, 0.5j
    echo = model.subsample_echo(model.compute_echo(truth)[:41, :36], 0.85, rng)
    axes = ["--frequency-step", "1MHz"]
    result = sar.image(echo, "--oversample", factor, *method, *axes, *device)
    assert compute_error(result.image, truth) < 1e-3
    assert np.array_equal(result.image != 0, truth != 0)
    assert result.report["image"] == "sparse"
    assert result.report["residual"] < 1e-3
    assert result.report["axes"]["columns"]["step"] == pytest.approx(149.896229 / 36 / factor)
    assert result.report["warnings"] == []


@pytest.mark.parametrize("method", ["joint", "points"])
def test_oversample_resolves_points_within_one_cell(sar, method):
    truth = np.zeros((96, 96), complex)
    truth[30, 41], truth[30, 44] = 1, 1j
    assert (
        compute_error(
            sar.image(
                model.compute_echo(truth)[:24, :24], "--oversample", 4, "--method", method
            ).image,
            truth,
        )
        < 1e-2
    )


def test_oversample_with_a_measurement_matrix(sar, rng):
    truth, mixing = np.zeros((32, 80), complex), model.generate_noise((30, 40), rng)
    truth[5, 33] = 1
    np.save("mixing", mixing)
    samples = model.compute_echo(truth)[:16, :40] @ mixing.T
    result = sar.image(samples, "--range-matrix", "mixing.npy", "--oversample", 2)
    assert compute_error(result.image, truth) < 1e-4
    options = ["--range-matrix", "mixing.npy", "--oversample", 2, "--method", "joint"]
    assert compute_error(sar.image(samples, *options).image, truth) < 1e-3


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--strength", "200"], "6 to 120 dB"),
        (["--strength", "30", "--method", "omp"], "--strength belongs to --method joint"),
        (["--strength", "30", "--atoms", "3"], "--strength belongs to --method joint"),
        (["--atoms", "3", "--method", "joint"], "--atoms belongs to --method omp"),
        (["--segments", "9"], "64 bursts allow at most 8"),
        (["--texture", "wool"], "points, mixed or clutter"),
        (["--oversample", "0"], "from 1 to 16"),
        (["--oversample", "2", "--method", "fft"], "--upsample"),
        (["--oversample", "2", "--segments", "3"], "omit --segments"),
    ],
)
def test_usage_errors(sar, rng, options, expected_message):
    np.save("echo", model.generate_noise((64, 64), rng))
    assert expected_message in sar.assert_echo_rejected(2, "echo.npy", *options)
