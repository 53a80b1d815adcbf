"""The options that map samples to the full grid, and those that subsample an echo."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import io

import model
from model import compute_error

LIGHT = 299_792_458


def test_mat_files_default_to_a_row_per_frequency(sar, rng):
    echo = model.subsample_echo(model.generate_noise((12, 20), rng), 0.8, rng)
    expected = sar.image(echo, "--atoms", "2x5").image
    io.savemat("usual.mat", {"echo": echo.T})
    io.savemat("other.mat", {"echo": echo})
    assert np.array_equal(sar.image("usual.mat", "--atoms", "2x5").image, expected.T)
    other = sar.image("other.mat", "--atoms", "2x5", "--frequency-axis", "columns")
    assert np.array_equal(other.image, expected)
    transposed = sar.image(echo.T, "--atoms", "2x5", "--frequency-axis", "rows")
    assert np.array_equal(transposed.image, expected.T)


def test_files_are_joined_then_cut_and_conjugated(sar, rng):
    echo = model.generate_noise((11, 6), rng)
    np.save("a", echo[:4])
    io.savemat("b.mat", {"b": echo[4:].T})
    image = sar.image("a.npy", "b.mat", "--bursts", "2:9", "--conjugate").image
    assert compute_error(image, model.form_zero_filled_image(echo[2:9].conj())) < 1e-6
    np.save("c", echo.T)
    assert "cannot be joined" in sar.assert_echo_rejected(1, "a.npy", "c.npy")
    assert "0:4" in sar.assert_echo_rejected(2, "a.npy", "--bursts", "2:5")


@pytest.mark.parametrize("base", [0, 1])
def test_index_files_map_samples_to_the_full_grid(sar, rng, base):
    truth = model.generate_sparse_image((41, 30), 3, rng)
    bursts, frequencies = rng.permutation(41)[:30], rng.permutation(30)[:22]
    np.savez("kept", echo=model.compute_echo(truth)[bursts][:, frequencies], bursts=bursts + base)
    Path("f.csv").write_text("index\n" + "\n".join(map(str, frequencies + base)))
    indices = ["--burst-index", "kept.npz:bursts", "--frequency-index", "f.csv"]
    result = sar.image("kept.npz", *indices, "--size", "41x30", "--index-base", base)
    assert compute_error(result.image, truth) < 1e-5


@pytest.mark.parametrize(
    ("indices", "status", "expected_message"),
    [
        ([1, 2, 8], 2, "index 8 is not an integer from 0 to 7; check --size and --index-base"),
        ([0, 1.5, 3], 2, "index 1.5"),
        ([0, 3, 3], 1, "index 3 occurs twice"),
        ([1, 2, 7], 2, "may count from 0 or from 1; give --index-base 0 or --index-base 1"),
        ([0, 1], 2, "has 2 indices, but the echo has 3 bursts"),
    ],
)
def test_invalid_indices_are_rejected(sar, rng, indices, status, expected_message):
    np.save("echo", model.generate_noise((3, 4), rng))
    np.save("index", indices)
    options = ["--burst-index", "index.npy", "--size", "8x4"]
    assert expected_message in sar.assert_echo_rejected(status, "echo.npy", *options)


def test_invalid_matrices_and_masks_are_rejected(sar, rng):
    echo = model.generate_noise((3, 4), rng)
    echo[1, 1] = np.nan
    np.save("echo", echo)
    np.save("m", np.ones((4, 9)))
    assert "a row for each" in sar.assert_echo_rejected(2, "echo.npy", "--azimuth-matrix", "m.npy")
    assert "whole rows or columns" in sar.assert_echo_rejected(
        1, "echo.npy", "--range-matrix", "m.npy"
    )
    assert "must have the echo's shape" in sar.assert_echo_rejected(
        2, "echo.npy", "--mask", "m.npy"
    )


@pytest.mark.parametrize(
    ("name", "read"),
    [("m.npy", np.load), ("m.tif", tifffile.imread), ("m.mat", lambda p: io.loadmat(p)["mask"])],
)
def test_a_saved_mask_repeats_the_experiment(sar, rng, name, read):
    echo = model.generate_noise((30, 20), rng)
    io.savemat("echo.mat", {"echo": echo.T})
    first = sar.image("echo.mat", "--keep", "21x9", "--method", "fft", "--save-mask", name).image
    mask = read(name)
    assert (mask.any(axis=0).sum(), mask.any(axis=1).sum(), mask.sum()) == (21, 9, 21 * 9)
    assert compute_error(first, model.form_zero_filled_image(echo.T * mask)) < 1e-6
    assert np.array_equal(sar.image("echo.mat", "--mask", name, "--method", "fft").image, first)


def test_subsampling_and_noise_depend_on_the_seed(sar, rng):
    echo = model.generate_noise((30, 20), rng)
    options = ["--keep", "50%", "--snr", 10, "--method", "fft", "--seed"]
    first, same, other = (sar.image(echo, *options, seed) for seed in (1, 1, 2))
    assert first.report["kept"] == {"bursts": 15, "frequencies": 10, "samples": 150}
    assert np.array_equal(first.image, same.image)
    assert compute_error(other.image, first.image) > 0.5
    assert "asks for 31 bursts" in sar.assert_echo_rejected(2, "echo.npy", "--keep", "31x20")


def test_noise_has_the_requested_level_and_skips_gaps(sar, rng):
    echo = model.subsample_echo(1e-7 * model.generate_noise((200, 200), rng), 0.7, rng)
    image = sar.image(echo, "--snr", "13dB", "--method", "fft").image
    assert model.compute_error_db(image, model.form_zero_filled_image(echo)) == pytest.approx(
        -13, abs=0.1
    )


def write_gotcha_file(frequencies, echo):
    """Writes `echo` in the MATLAB layout of the Gotcha SAR data set, and returns the file name."""
    angles = np.float32(359.9 + 0.01 * np.arange(len(echo))) % 360
    io.savemat("echo.mat", {"data": {"fp": echo.T, "freq": frequencies, "th": angles}})
    return "echo.mat"


def test_float32_frequency_steps_are_even(sar, rng):
    frequencies = np.float32(9.288e9 + 1.4713e6 * np.arange(424))
    assert np.ptp(np.diff(frequencies)) > 500
    report = sar.image(write_gotcha_file(frequencies, model.generate_noise((30, 424), rng))).report
    assert report["shape"] == [424, 30]
    assert report["axes"]["rows"]["step"] == pytest.approx(LIGHT / (2 * 424 * 1.4713e6), rel=1e-5)
    assert report["radar"]["angle_step"] == pytest.approx(0.01, rel=1e-3)


def test_segmented_sweep_becomes_gaps(sar, rng):
    truth = model.generate_sparse_image((16, 100), 3, rng)
    steps = np.r_[0:35, 45:70, 78:100]
    echo = model.compute_echo(truth)[:, steps]
    result = sar.image(write_gotcha_file(9e9 + 1e6 * steps, echo))
    assert "placed the 82 of them on a grid of 100" in result.messages
    assert compute_error(result.image, truth.T) < 1e-5
    two_rates = 9e9 + np.cumsum(np.where(np.arange(82) < 40, 1e6, 1.37e6))
    assert "not even steps" in sar.assert_echo_rejected(1, write_gotcha_file(two_rates, echo))


def test_uneven_azimuths_are_refused_unless_a_step_is_given(sar, rng):
    fields = {"fp": model.generate_noise((8, 20), rng), "freq": 9e9 + 1e6 * np.arange(8)}
    io.savemat("echo.mat", {"data": {**fields, "th": np.linspace(1, 2, 20) ** 2}})
    assert "azimuth angles are not even steps" in sar.assert_echo_rejected(1, "echo.mat")
    assert sar.image("echo.mat", "--angle-step", 0.15).report["shape"] == [8, 20]


def test_other_names_give_no_axes(sar, rng):
    io.savemat("echo.mat", {"echo": model.generate_noise((6, 5), rng), "freq": np.arange(6.0) + 9})
    assert sar.image("echo.mat").report["axes"]["rows"]["unit"] == ""
