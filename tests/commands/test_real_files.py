"""Published radar files, unconverted. The expected values are those of NumPy's transform."""

import numpy as np
import pytest
from scipy import io

import model
from model import compute_error_db

GOTCHA = [f"data_3dsar_pass1_az00{number}_HH.mat" for number in range(1, 5)]


@pytest.mark.parametrize(
    ("name", "options", "entropy", "peak", "position"),
    [
        (GOTCHA[0], [], 8.0739, 2.7976e-4, (257, 41)),
        ("Yak42.mat", ["--range-compressed"], 6.0291, 14148.5, (124, 120)),
        ("mig25.mat", [], 7.8216, None, None),
        ("mig25.mat", ["--bursts", "0:128"], 6.2865, 1.1459, (40, 66)),
        ("Esairbus.mat", [], 3.7659, None, (6, 32)),
        ("Es60.mat", ["--conjugate"], None, 0.037771, (20, 35)),
    ],
)
def test_entropies_and_peaks(sar, device, radar, name, options, entropy, peak, position):
    result = sar.image(radar / name, *options, *device)
    actual = result.report["peak"]
    assert entropy is None or result.report["entropy"] == pytest.approx(entropy, abs=1e-4)
    assert peak is None or actual["amplitude"] == pytest.approx(peak, rel=5e-5)
    assert position is None or (actual["row"], actual["column"]) == position
    assert abs(result.image[actual["row"], actual["column"]]) == pytest.approx(
        abs(result.image).max()
    )


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 0, 3, 1]])
def test_gotcha_files_join_by_their_angles_with_axes_in_metres(sar, radar, order):
    report = sar.image(*(radar / GOTCHA[i] for i in order)).report
    assert report["shape"] == [424, 469]
    assert report["entropy"] == pytest.approx(9.3503, abs=1e-4)
    assert report["warnings"] == []
    # c / 2B with 424 steps of 1.4713 MHz; and 31.2 mm / (2 x 4 degrees x cos 45.75 degrees).
    assert report["axes"]["rows"]["step"] == pytest.approx(0.2403, abs=1e-4)
    assert report["axes"]["columns"]["step"] == pytest.approx(0.3205, abs=1e-3)


def test_omitted_gotcha_file_is_a_gap(sar, radar):
    report = sar.image(radar / GOTCHA[0], radar / GOTCHA[2], "--method", "fft").report
    assert report["shape"] == [424, 352]
    assert report["kept"]["bursts"] == 235


def test_a_focused_image_of_float16_pairs(sar, radar):
    path = radar / "alos_corner_reflector.h5"
    assert "frequencyA/HV (100 x 50 complex)" in sar.assert_echo_rejected(2, path, "--focused")
    result = sar.image(path, "--focused", "--variable", "science/LSAR/RSLC/swaths/frequencyA/HH")
    assert np.unravel_index(abs(result.image).argmax(), (100, 50)) == (50, 25)
    for side, pixel in (("azimuth", 50), ("range", 25)):
        response = result.report["point_target"][side]
        assert response["position"] == pytest.approx(pixel, abs=0.5)
        assert 1 < response["resolution"] < 1.5
        assert -17 < response["pslr_db"] < -11


def test_a_csv_of_complex_numbers(sar, radar):
    lines = (radar / "B0_P3_p000.csv").read_text().replace("i", "j").split()
    expected = np.array([[complex(cell) for cell in line.split(",")] for line in lines])
    image = sar.image(radar / "B0_P3_p000.csv", "--focused").image
    assert np.array_equal(image, expected.astype(np.complex64))


def test_a_mat_file_without_a_complex_matrix_is_listed(sar, radar):
    path = radar / "matio_v73.mat"
    assert "has no complex matrix; it holds" in sar.assert_echo_rejected(1, path)
    for name in ("cells{2}", "struct_nested.easy.d", "cells_with_structs{1}.s"):
        assert "is not a complex matrix" in sar.assert_echo_rejected(2, path, "--variable", name)


def load_real_echo(radar, name):
    """Returns the echo of the real data set `name` in the directory `radar`, one row per burst."""
    if name == "gotcha":
        return io.loadmat(radar / GOTCHA[0])["data"]["fp"][0, 0].T
    if name == "yak":
        return np.fft.fft(io.loadmat(radar / "Yak42.mat")["y"].T)
    file, variable = {"mig": ("mig25.mat", "X"), "airbus": ("Esairbus.mat", "Es")}[name]
    return io.loadmat(radar / file)[variable].T


@pytest.mark.parametrize("fraction", [0.88, 0.5])
@pytest.mark.parametrize("name", ["gotcha", "yak", "mig", "airbus"])
def test_auto_beats_l1(sar, radar, rng, name, fraction):
    full = load_real_echo(radar, name)
    echo, truth = model.subsample_echo(full, fraction, rng), model.form_zero_filled_image(full)
    assert (
        compute_error_db(sar.image(echo).image, truth)
        < compute_error_db(model.form_l1_image(echo), truth) - 0.5
    )


@pytest.mark.parametrize(("fraction", "min_correlation"), [(1, 0.95), (0.5, 0.85)])
def test_autofocus_restores_the_yak(sar, radar, rng, fraction, min_correlation):
    profiles = io.loadmat(radar / "Yak42.mat")["y"].T
    blurred = profiles * np.exp(2j * np.pi * rng.random((256, 1)))
    blurred[~model.select_random_lines(256, fraction, rng)] = np.nan
    result = sar.image(blurred, "--range-compressed", "--autofocus")
    assert result.report["entropy"] < 6.1
    actual, truth = abs(result.image), abs(np.fft.ifft(profiles, axis=0))
    overlap = max((np.roll(actual, shift, 0) * truth).sum() for shift in range(256))
    assert overlap > min_correlation * np.linalg.norm(actual) * np.linalg.norm(truth)


def test_keystone_sharpens_four_degrees_of_gotcha(sar, radar):
    files = [radar / name for name in GOTCHA]
    plain, sharp = sar.image(*files).report, sar.image(*files, "--keystone").report
    assert sharp["entropy"] < 8.4
    assert sharp["peak"]["amplitude"] > 2.4 * plain["peak"]["amplitude"]


@pytest.mark.parametrize("name", ["mig", "airbus"])
@pytest.mark.parametrize("gap", [slice(-3, None), slice(0, 6), slice(23, 42), slice(1, None, 2)])
def test_the_default_is_no_worse_than_zeros_in_hard_gaps(sar, radar, name, gap):
    full = load_real_echo(radar, name)
    echo, truth = full.copy(), model.form_zero_filled_image(full)
    echo[gap] = np.nan
    assert (
        compute_error_db(sar.image(echo).image, truth)
        < compute_error_db(model.form_zero_filled_image(echo), truth) + 1e-3
    )


def test_100_atoms_on_a_dense_scene_are_far_worse_than_zeros(sar, radar, rng):
    full = load_real_echo(radar, "gotcha")
    echo, truth = model.subsample_echo(full, 0.5, rng), model.form_zero_filled_image(full)
    sparse = sar.image(echo, "--atoms", 100).image
    assert (
        compute_error_db(sparse, truth)
        > compute_error_db(model.form_zero_filled_image(echo), truth) + 3
    )
