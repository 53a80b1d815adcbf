"""The sweep's table and figures."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import model


@pytest.fixture
def full(sar, rng):
    """Writes a fully sampled echo to full.npy, and returns it."""
    echo = model.generate_off_grid_echo((40, 30), 5, rng, 40)
    np.save("full", echo)
    return echo


def run_sweep(sar, *options):
    """Runs sar-cs-image sweep on full.npy, and returns its CSV rows as dicts."""
    sar.run("sweep", "full.npy", "-o", "table.csv", "--overwrite", *options)
    return list(csv.DictReader(Path("table.csv").read_text().splitlines()))


def test_each_row_matches_the_image_command(sar, full):
    settings = ["--keep", "60%,80", "--snr", "none,10", "--method", "fft,omp,auto"]
    lines = run_sweep(sar, *settings, "--trials", 2, "--seed", 5)
    keys = {(line["method"], line["kept_percent"], line["snr_db"], line["seed"]) for line in lines}
    assert len(keys) == len(lines) == 24
    for line in lines[::5]:
        options = ["--keep", f"{line['kept_percent']}%", "--seed", line["seed"]]
        options += ["--snr", line["snr_db"]] if line["snr_db"] else []
        result = sar.image("full.npy", "--method", line["method"], *options)
        true_error = model.compute_error_db(result.image, model.form_zero_filled_image(full))
        assert float(line["error_db"]) == pytest.approx(true_error, abs=0.01)
        assert line["chosen"] == result.report["method"]
        assert int(line["bursts"]) == result.report["kept"]["bursts"]
        assert float(line["seconds"]) > 0


def test_lists_of_atoms_a_reference_and_thinning_per_axis(sar, full, rng):
    clean = model.form_zero_filled_image(full) + 0.01 * model.generate_noise(full.shape, rng)
    np.save("full", full.T)
    np.save("clean", clean.T)
    layout = ["--frequency-axis", "rows"]
    settings = ["--keep", "50:75:25%x100%", "--method", "fft,omp", "--atoms", "2:4:2,3x5"]
    outputs = ["--reference", "clean.npy", "--preview", "plot.png", "--images", "images.png"]
    lines = run_sweep(sar, *layout, *settings, *outputs, "--trials", 1)
    atoms = [f"{line['azimuth_atoms']}x{line['range_atoms']}" for line in lines]
    assert atoms == ["x", "2x2", "4x4", "3x5"] * 2
    assert [(line["bursts"], line["frequencies"]) for line in lines[::4]] == [
        ("20", "30"),
        ("30", "30"),
    ]
    image = sar.image("full.npy", *layout, "--keep", "30x30", "--atoms", "3x5").image
    expected = model.compute_error_db(image, clean.T)
    assert float(lines[-1]["error_db"]) == pytest.approx(expected, abs=0.01)


def read_colours(path):
    """Returns the set of RGB colours in an image file."""
    return {colour for _, colour in Image.open(path).convert("RGB").getcolors(1 << 24)}


def test_the_plot_the_images_and_the_medians(sar, full):
    outputs = ["--preview", "plot.png", "--images", "images.png", "--report", "report.json"]
    lines = run_sweep(sar, "--keep", "50:90:20", "--method", "fft,joint", "--trials", 3, *outputs)
    medians = json.loads(Path("report.json").read_text())["medians"]
    assert [median["kept_percent"] for median in medians] == [50, 50, 70, 70, 90, 90]
    errors = np.reshape([float(line["error_db"]) for line in lines], (6, 3))
    assert [m["error_db"] for m in medians] == pytest.approx(np.median(errors, axis=1), abs=1e-3)
    joint, omp = (0x00, 0x72, 0xB2), (0xE6, 0x9F, 0x00)
    assert joint in read_colours("plot.png")
    assert omp not in read_colours("plot.png")
    width, height = Image.open("images.png").size
    assert height > width


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ([], "nothing to write"),
        (["-o", "table.npy"], ".csv"),
        (["-o", "t.csv", "--keep", "0.5"], "30%,50%,70%"),
        (["-o", "t.csv", "--keep", "50%,"], "30%,50%,70%"),
        (["-o", "t.csv", "--keep", "20x30"], "50%x100%"),
        (["-o", "t.csv", "--atoms", "1:2:0.5"], "integer"),
        (["-o", "t.csv", "--reference", "full.npy", "--bursts", "0:9"], "image is 9 x 30"),
        (["-o", "t.csv", "--snr", "0:30:0"], "0:30:5"),
        (["-o", "t.csv", "--method", "fft,best"], "auto, joint, points, omp or fft"),
        (["-o", "t.csv", "--method", "fft", "--atoms", "3"], "--atoms belongs to omp"),
        (["-o", "t.csv", "--trials", "10000"], "limit of 100000 runs"),
        (["--images", "i.png", "--keep", "10:90:1"], "panels"),
    ],
)
def test_usage_errors(sar, full, options, expected_message):
    assert expected_message in sar.assert_exit_code(2, "sweep", "full.npy", *options)
