"""tessar.compare and tessar.sweep."""

import numpy as np
import pytest
import xarray as xr

import model
import tessar


def test_compare_takes_arrays_files_and_data_arrays(sar, rng):
    reference = model.generate_noise((3, 5, 5), rng)
    image = 2j * reference + 0.1 * model.generate_noise(reference.shape, rng)
    result = tessar.compare(image, reference)
    assert result.relative_error_db == pytest.approx(model.compute_error_db(image, reference))
    assert result.correlation == pytest.approx(
        abs(np.vdot(image, reference)) / np.linalg.norm(image) / np.linalg.norm(reference)
    )
    labelled = xr.DataArray(reference, dims=("z", "y", "x")).transpose("x", "z", "y")
    assert tessar.compare(xr.DataArray(image, dims=("z", "y", "x")), labelled) == result
    np.savez("both", first=image[0], second=reference[0])
    expected = tessar.compare(image[0], reference[0])
    assert tessar.compare("both.npz:first", reference[0]) == expected
    assert tessar.compare(image[0], "both.npz", variable="second") == expected
    with pytest.raises(tessar.UsageError, match="one shape"):
        tessar.compare(image, reference.reshape(5, 3, 5))


def test_each_run_of_a_sweep_matches_the_image_function(rng):
    truth = model.generate_sparse_image((24, 20), 4, rng)
    echo = model.compute_echo(truth) + 0.1 * model.generate_noise(truth.shape, rng)
    runs, report = tessar.sweep(
        echo,
        keep=[0.7, (0.5, 1.0)],
        snr=[None, 10],
        method=("fft", "omp"),
        atoms=[2, (3, 4), None],
        reference=truth,
        trials=1,
        seed=3,
        report=True,
    )
    assert len(runs) == len(report["medians"]) == 16
    for run in runs:
        image = tessar.image(
            echo,
            keep=(run["burst_percent"] / 100, run["frequency_percent"] / 100),
            snr=run["snr_db"],
            method=run["method"],
            atoms=run["azimuth_atoms"] and (run["azimuth_atoms"], run["range_atoms"]),
            seed=run["seed"],
        )
        assert run["error_db"] == pytest.approx(model.compute_error_db(image, truth), abs=0.01)


def test_a_count_of_one_beside_a_fraction_is_refused():
    with pytest.raises(tessar.UsageError, match=r"1\.0 to keep all"):
        tessar.sweep(np.ones((8, 8), complex), keep=(0.5, 1))


@pytest.mark.parametrize("keep", [1, [50, 70], (4, 4)])
def test_a_sweep_keeps_fractions_and_not_counts(keep):
    with pytest.raises(tessar.UsageError, match="expected"):
        tessar.sweep(np.ones((8, 8), complex), keep=keep)
