"""The image that each method forms."""

import os
from pathlib import Path

import numpy as np
import pytest

import model
from model import compute_error, compute_error_db


@pytest.mark.parametrize("shape", [(8, 6), (7, 9), (31, 64), (1, 13), (13, 1), (1, 1)])
def test_complete_echo_matches_numpy_ifft2(sar, device, rng, shape):
    echo = model.generate_noise(shape, rng)
    result = sar.image(echo, *device)
    assert result.image.dtype == np.complex64
    assert compute_error(result.image, model.form_zero_filled_image(echo)) < 1e-6
    assert result.report["method"] == "fft"
    assert result.report["device"].startswith(device[1])


def test_fft_zero_fills_without_rescaling(sar, rng):
    echo = model.subsample_echo(model.generate_noise((20, 15), rng), 0.6, rng)
    assert (
        compute_error(sar.image(echo, "--method", "fft").image, model.form_zero_filled_image(echo))
        < 1e-6
    )


@pytest.mark.parametrize("method", [["--atoms", 20], ["--method", "omp"], []])
@pytest.mark.parametrize(("shape", "scale"), [((64, 64), 1), ((97, 75), 1e-9), ((75, 101), 1e9)])
def test_on_grid_scatterers_are_recovered(sar, device, rng, shape, scale, method):
    truth = scale * model.generate_sparse_image(shape, 7, rng)
    result = sar.image(model.subsample_echo(model.compute_echo(truth), 0.7, rng), *method, *device)
    assert compute_error(result.image, truth) < 1e-5
    assert result.report["residual"] < 1e-5
    if method:
        assert np.array_equal(result.image != 0, truth != 0)
        assert result.report["stop_reasons"]["range"]["exact_fit"] == int(shape[0] * 0.7)


def test_a_scatterer_60_db_down_is_found_and_rounding_is_not(sar, device, rng):
    truth = np.zeros((90, 120), complex)
    truth[10, 20], truth[50, 21], truth[11, 70] = 1, 1e-3j, 0.5
    image = sar.image(
        model.subsample_echo(model.compute_echo(truth), 0.6, rng), "--atoms", 30, *device
    ).image
    assert np.array_equal(image != 0, truth != 0)
    assert abs(image[50, 21] - 1e-3j) < 1e-6


def test_fixed_atoms_give_the_textbook_algorithm(sar, device, rng):
    echo = model.generate_off_grid_echo((45, 38), 12, rng)
    bursts, frequencies = (model.select_random_lines(side, 0.8, rng) for side in echo.shape)
    dictionaries = model.make_dft_matrix(45)[bursts], model.make_dft_matrix(38)[frequencies]
    expected = model.solve_separable_omp(echo[bursts][:, frequencies], *dictionaries, 6, 11)
    result = sar.image(model.insert_gaps(echo, bursts, frequencies), "--atoms", "6x11", *device)
    assert compute_error(result.image, expected) < 1e-4
    assert result.report["atoms"] == {"azimuth": 6, "range": 11}
    misfit = compute_error(
        model.compute_echo(expected)[bursts][:, frequencies], echo[bursts][:, frequencies]
    )
    assert result.report["residual"] == pytest.approx(misfit, rel=1e-3)


@pytest.mark.parametrize("method", [["--atoms", 15], []])
def test_image_is_scale_invariant(sar, rng, method):
    echo = model.subsample_echo(model.generate_off_grid_echo((96, 80), 15, rng), 0.8, rng)
    image = sar.image(echo, *method).image
    for scale in (1e-9, 1e9):
        assert compute_error(sar.image(echo * scale, *method).image / scale, image) < 0.01


@pytest.mark.parametrize("method", [["--atoms", 3], ["--method", "omp"], ["--method", "fft"], []])
def test_overflowing_samples_are_rejected(sar, rng, method):
    np.save("echo", model.subsample_echo(np.full((64, 64), 1e38 + 0j), 0.8, rng))
    assert "too large" in sar.assert_echo_rejected(1, "echo.npy", *method)


def test_more_atoms_than_samples_are_capped_with_a_note(sar, device, rng):
    result = sar.image(
        model.subsample_echo(model.generate_noise((20, 16), rng), 0.5, rng), "--atoms", 500, *device
    )
    assert "500 atoms in range is more than 8 frequencies" in result.messages
    assert result.report["atoms"] == {"azimuth": 10, "range": 8}
    assert result.report["residual"] < 1e-3


def test_rows_and_columns_of_zeros_are_gaps(sar, rng):
    echo = model.subsample_echo(model.generate_off_grid_echo((40, 30), 5, rng), 0.7, rng)
    expected = sar.image(echo, "--atoms", 9).image
    result = sar.image(np.nan_to_num(echo), "--atoms", 9)
    assert np.array_equal(result.image, expected)
    assert result.report["kept"] == {"bursts": 28, "frequencies": 21, "samples": 28 * 21}


@pytest.mark.parametrize("method", [["--atoms", 12], []])
def test_gaps_may_be_scattered(sar, device, rng, method):
    truth = model.generate_sparse_image((50, 83), 5, rng)
    echo = np.where(rng.random(truth.shape) < 0.7, model.compute_echo(truth), np.nan)
    echo[[3, 17, 18]] = np.nan
    assert compute_error(sar.image(echo, *method, *device).image, truth) < 1e-5


def test_range_compressed_data_are_shifted_in_azimuth_only(sar, device, rng):
    truth = model.generate_sparse_image((61, 21), 12, rng)
    profiles = np.fft.fft(np.fft.ifftshift(truth, axes=0), axis=0)
    profiles[rng.random(truth.shape) < 0.2] = np.nan
    for method in (["--atoms", 6], []):
        result = sar.image(profiles, "--range-compressed", "--keep", "80%", *method, *device)
        assert compute_error(result.image, truth) < 1e-5
        assert result.report["kept"]["frequencies"] == 21


def test_dense_matrices_choose_by_normalised_correlation(sar, device, rng):
    # The dictionaries' columns have lengths from 0.1 to 10.
    dictionaries = [
        model.generate_noise(shape, rng) * 10 ** rng.uniform(-1, 1, shape[1])
        for shape in ((22, 31), (25, 40))
    ]
    for name, dictionary in zip(("azimuth", "range"), dictionaries, strict=True):
        np.save(name, np.fft.ifft(dictionary))
    matrices = ["--azimuth-matrix", "azimuth.npy", "--range-matrix", "range.npy", *device]
    samples = model.generate_noise((22, 25), rng)
    expected = model.solve_separable_omp(samples, *dictionaries, 5, 5)
    assert compute_error(sar.image(samples, "--atoms", 5, *matrices).image, expected) < 1e-3


@pytest.mark.parametrize("method", [["--atoms", 10], ["--method", "omp"], []])
def test_a_dense_matrix_on_one_axis_and_gaps_on_both(sar, device, rng, method):
    truth = model.generate_sparse_image((48, 70), 4, rng)
    mixing = rng.choice([-1, 1], (45, 70))
    np.save("mixing", mixing)
    samples = model.subsample_echo(model.compute_echo(truth) @ mixing.T, 0.85, rng)
    result = sar.image(samples, "--range-matrix", "mixing.npy", *method, *device)
    assert compute_error(result.image, truth) < 1e-4


def test_conjugate_applies_to_the_echo_before_it_was_mixed(sar, rng):
    truth, mixing = (
        model.generate_sparse_image((8, 40), 2, rng),
        model.generate_noise((25, 40), rng),
    )
    np.save("mixing", mixing)
    samples = model.compute_echo(truth).conj() @ mixing.T
    result = sar.image(samples, "--range-matrix", "mixing.npy", "--conjugate", "--atoms", 4)
    assert compute_error(result.image, truth) < 1e-4


def test_fft_with_a_matrix_gives_the_minimum_norm_image(sar, rng):
    mixing, samples = model.generate_noise((9, 14), rng), model.generate_noise((9, 6), rng)
    np.save("mixing", mixing)
    baseline = model.form_zero_filled_image(np.linalg.pinv(mixing) @ samples)
    image = sar.image(samples, "--azimuth-matrix", "mixing.npy", "--method", "fft").image
    assert compute_error(image, baseline) < 1e-5


def test_auto_keeps_measured_samples_and_reports_its_choice(sar, device, rng):
    full = model.generate_off_grid_echo((128, 96), 10, rng)
    echo = model.subsample_echo(full, 0.7, rng)
    result = sar.image(echo, *device)
    measured = ~np.isnan(echo)
    assert compute_error(model.compute_echo(result.image)[measured], echo[measured]) < 1e-5
    truth = model.form_zero_filled_image(full)
    assert (
        compute_error_db(result.image, truth)
        < compute_error_db(model.form_zero_filled_image(echo), truth) - 5
    )
    assert "method joint" in result.messages
    assert result.report["withheld_error_db"] < -5
    assert result.report["warnings"] == []


def test_auto_zero_fills_pure_noise(sar, rng):
    echo = model.subsample_echo(model.generate_noise((100, 100), rng), 0.6, rng)
    result = sar.image(echo)
    assert result.report["method"] == "fft"
    assert compute_error(result.image, model.form_zero_filled_image(echo)) < 1e-6


def test_omp_on_a_scene_that_is_not_sparse_warns_and_still_gives_an_image(sar, rng):
    echo = model.subsample_echo(model.generate_off_grid_echo((200, 60), 3000, rng), 0.4, rng)
    result = sar.image(echo, "--method", "omp")
    assert "not sparse enough" in result.messages
    assert np.count_nonzero(result.image) > 200


AMBIGUOUS = {
    "every second": lambda t: t % 2 == 0,
    "every third": lambda t: t % 3 != 0,
    "blocks": lambda t: t % 16 < 10,
    "one long gap": lambda t: (t < 40) | (t >= 80),
    "the end": lambda t: t < 90,
}


@pytest.mark.parametrize("on_grid", [False, True])
@pytest.mark.parametrize("pattern", AMBIGUOUS)
def test_an_ambiguous_mask_warns_and_is_no_worse_than_zeros(sar, rng, pattern, on_grid):
    shape = (128, 48)
    sparse = model.compute_echo(model.generate_sparse_image(shape, 9, rng))
    full = sparse if on_grid else model.generate_off_grid_echo(shape, 9, rng)
    echo = model.insert_gaps(full, AMBIGUOUS[pattern](np.arange(128)), np.ones(48))
    result, truth = sar.image(echo, "--quiet"), model.form_zero_filled_image(full)
    assert "warning: the mask is ambiguous" in result.messages
    assert compute_error(result.image, truth) <= 1.0001 * compute_error(
        model.form_zero_filled_image(echo), truth
    )


@pytest.mark.parametrize("seed", range(12))
def test_auto_is_no_worse_than_zero_filling(sar, seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(8, 120, 2))
    full = model.generate_off_grid_echo(shape, rng.integers(1, 200), rng, rng.uniform(-5, 40))
    echo, truth = (
        model.subsample_echo(full, rng.uniform(0.3, 0.95), rng),
        model.form_zero_filled_image(full),
    )
    assert compute_error(sar.image(echo).image, truth) <= 1.0001 * compute_error(
        model.form_zero_filled_image(echo), truth
    )


@pytest.mark.parametrize("method", [["--atoms", 40], []])
def test_result_is_independent_of_thread_count(sar, rng, method):
    echo = model.subsample_echo(model.generate_off_grid_echo((300, 200), 40, rng), 0.8, rng)
    one, many = (sar.image(echo, *method, "--snr", 30, "--threads", n) for n in (1, 4))
    assert one.report["threads"] == 1
    assert np.array_equal(one.image, many.image)


def test_an_instruction_set_can_be_forced(sar, rng):
    np.save("echo", model.generate_noise((4, 4), rng))
    arguments = ["echo.npy", "--report", "report.json"]
    message = sar.assert_exit_code(2, *arguments, env={**os.environ, "TESSAR_CPU": "z80"})
    baseline_set = message.split()[-1]
    sar.run(*arguments, env={**os.environ, "TESSAR_CPU": baseline_set})
    assert f'"processor": "{baseline_set}"' in Path("report.json").read_text()
