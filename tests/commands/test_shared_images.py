"""Cross-validation, frames and sweeps give the same results on several ranks as in one process."""

import csv
from pathlib import Path

import numpy as np
import pytest

import model
from ranks import make_mpi_environment, read_report


@pytest.fixture
def run_on_ranks(sar, rng):
    """Writes echo.npy, and returns a function that runs sar-cs-image on three local ranks."""
    np.save("echo", model.generate_off_grid_echo((120, 48), 12, rng))
    env = make_mpi_environment(4)
    options = ["--hosts", "localhost:3", "--overwrite", "--report", "report.json"]
    return lambda *arguments: sar.run(*arguments, *options, env=env)


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--method", "joint", "--autofocus"],
        ["--oversample", 2, "--method", "joint"],
        ["--frames", "48:24", "--align"],
    ],
)
def test_images_are_bit_identical(sar, run_on_ranks, options):
    arguments = ["echo.npy", "--keep", "70%", *options, "-o", "out.npy"]
    messages, expected = sar.run(*arguments).stderr, Path("out.npy").read_bytes()
    assert run_on_ranks(*arguments).stderr == messages
    assert Path("out.npy").read_bytes() == expected
    assert read_report()["shards"]["computed"] > 0


def test_a_sweep_has_the_same_errors(sar, run_on_ranks):
    def read_errors():
        return [line["error_db"] for line in csv.DictReader(Path("t.csv").read_text().splitlines())]

    arguments = ["sweep", "echo.npy", "--keep", "50,80", "--trials", 2, "-o", "t.csv"]
    sar.run(*arguments)
    expected = read_errors()
    run_on_ranks(*arguments)
    assert read_errors() == expected
    assert read_report()["shards"]["computed"] == len(expected) == 12


def test_each_echo_of_a_batch_has_its_frames(sar, rng):
    for name in "ab":
        np.save(name, model.generate_noise((20, 6), rng))
    sar.run("a.npy", "b.npy", "--frames", 10, "-o", "{name}-frames.npy")
    assert (
        model.compute_error(
            np.load("b-frames.npy")[1], model.form_zero_filled_image(np.load("b.npy")[10:])
        )
        < 1e-6
    )
    assert ".npy or .mat" in sar.assert_exit_code(2, "a.npy", "--frames", 10, "-o", "{name}.tif")


def test_batch_divides_memory_by_image_size(sar, rng):
    for name in "ab":
        np.save(name, model.generate_noise((256, 256), rng))
    sar.run("a.npy", "b.npy", "-o", "u{name}.npy", "--upsample=4", "--memory=44M", "--threads=2")
    assert np.load("ub.npy").shape == (1024, 1024)
