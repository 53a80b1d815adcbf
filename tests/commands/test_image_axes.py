"""Fourier images carry their axes in .mat and .npz files, and as DataArrays."""

import numpy as np
import pytest
import xarray as xr
from scipy import io

import model
import tessar
from geometry_model import make_turntable

FREQUENCIES = 35e9 + 4e6 * np.arange(33)
ANGLE_STEP = 0.005
BAND = ["--start-frequency", 35e9, "--frequency-step", 4e6]
RANGE_CELL = model.SPEED_OF_LIGHT / (2 * 33 * 4e6)
CROSS_RANGE_CELL = model.SPEED_OF_LIGHT / FREQUENCIES.mean() / (2 * 48 * np.radians(ANGLE_STEP))
POINT = (5 * RANGE_CELL, -7 * CROSS_RANGE_CELL)
ECHO = make_turntable(FREQUENCIES, 48, ANGLE_STEP).simulate_echo([*POINT, 0])


def read_variables(path):
    variables = io.loadmat(path) if path.endswith(".mat") else np.load(path)
    return {name: np.squeeze(variables[name]) for name in variables if name[0] != "_"}


def make_labelled_echo():
    coordinates = {
        "angle": ("angle", np.radians(20 + ANGLE_STEP * np.arange(48)), {"units": "rad"}),
        "frequency": ("frequency", FREQUENCIES / 1e9, {"units": "GHz"}),
        "polarization": "HH",
    }
    return xr.DataArray(ECHO, coordinates, ("angle", "frequency"))


def find_peak(image):
    """Returns the strongest pixel of the DataArray `image`, with its coordinates."""
    return image[abs(image).argmax(...)]


@pytest.mark.parametrize("path", ["image.mat", "image.npz"])
@pytest.mark.parametrize("axis", ["columns", "rows"])
def test_a_file_has_the_axes_and_is_still_read_as_an_image(sar, path, axis):
    orient = np.transpose if axis == "rows" else np.asarray
    np.save("echo", orient(ECHO))
    options = [*BAND, "--angle-step", ANGLE_STEP, "--frequency-axis", axis, "--upsample", 3]
    sar.run("echo.npy", *options, "-o", path)
    stored = read_variables(path)
    assert stored.keys() == {"image", "range", "cross_range"}
    image = orient(stored["image"])
    row, column = np.unravel_index(abs(image).argmax(), image.shape)
    assert (stored["range"][column], stored["cross_range"][row]) == pytest.approx(POINT)
    assert np.array_equal(sar.image(path, "--focused").image, stored["image"])
    assert "-300.00 dB" in sar.run("compare", path, "image.npy").stdout


@pytest.mark.parametrize("path", ["frames.mat", "frames.npz"])
def test_frames_have_the_axes_that_have_units(sar, path):
    np.save("echo", ECHO)
    sar.run("echo.npy", "--frames", 16, "--prf", 33 * 160, "-o", path)
    stored = read_variables(path)
    assert stored.keys() == {"image", "doppler"}
    assert stored["image"].shape == ((16, 33, 3) if path.endswith(".mat") else (3, 16, 33))
    assert stored["doppler"] == pytest.approx(-10 * np.arange(-8, 8))


@pytest.mark.parametrize("dimensions", [("angle", "frequency"), ("frequency", "angle")])
def test_a_data_array_gives_its_axes_and_gets_the_image_with_its_own(dimensions):
    image = tessar.image(make_labelled_echo().transpose(*dimensions))
    assert image.dims == tuple(
        {"angle": "cross_range", "frequency": "range"}[d] for d in dimensions
    )
    peak = find_peak(image)
    assert (float(peak["range"]), float(peak["cross_range"])) == pytest.approx(POINT)
    assert abs(peak) == pytest.approx(1, abs=0.02)
    assert (image["range"].units, image["polarization"]) == ("m", "HH")


def test_frames_stacks_and_volumes_are_labelled():
    echo = make_labelled_echo()
    frames, report = tessar.image(echo, frames=(16, 8), bursts=(8, None), report=True)
    assert frames.dims == ("frame", "cross_range", "range")
    assert frames["first_burst"].to_numpy().tolist() == [8, 16, 24, 32]
    assert len(report["frames"]) == 4
    stack = tessar.image(echo * xr.DataArray([1, 2], {"gain": [1, 2]}))
    assert abs(stack.sel(gain=2)).max() == pytest.approx(2, abs=0.04)
    volume = tessar.image(echo, grid=[(0, 9, 0.1), (-9, 0, 0.1), (0, 1, 1)])
    assert volume.dims == ("z", "y", "x")
    peak = find_peak(volume)
    assert (float(peak["x"]), float(peak["y"])) == pytest.approx(POINT, abs=0.1)


def test_keywords_replace_coordinates_and_other_names_give_no_units():
    image = tessar.image(make_labelled_echo(), start_frequency=35e9, frequency_step=8e6)
    assert float(find_peak(image)["range"]) == pytest.approx(POINT[0] / 2)
    plain = tessar.image(xr.DataArray(ECHO))
    assert plain.dims == ("azimuth_cell", "range_cell")
    assert np.array_equal(plain, tessar.image(ECHO))


@pytest.mark.parametrize(
    ("coordinates", "message"),
    [
        ({"frequency": FREQUENCIES / 1e9}, 'set its attribute "units"'),
        ({"angle": ANGLE_STEP * np.arange(48)}, "or give angle_step="),
        ({"angle": ("angle", np.arange(48) ** 1.1, {"units": "deg"})}, "not in even steps"),
    ],
)
def test_unclear_coordinates_are_refused(coordinates, message):
    with pytest.raises(tessar.UsageError, match=message):
        tessar.image(make_labelled_echo().assign_coords(coordinates))
