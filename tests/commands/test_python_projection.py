"""tessar.backproject and tessar.project, and the geometry keywords of image and simulate."""

import numpy as np
import pytest

import model
import tessar
from geometry_model import Radar, make_circle, make_grid_points, stack_coordinates
from model import compute_error_db

FREQUENCIES = 8e9 + 1e8 * np.arange(16)
X, Y, Z = np.linspace(-0.2, 0.2, 9), np.linspace(0.3, 0.6, 7), np.array([0.0, 0.1])
GRID = ((-0.2, 0.2, 0.05), (0.3, 0.6, 0.05))
RAIL = stack_coordinates(np.linspace(-0.3, 0.3, 20), 0)
ARC = make_circle(0.2, np.linspace(0, 180, 20))
SCAN = make_grid_points(np.linspace(0, 0.2, 5), np.linspace(0, 0.3, 4)).reshape(-1, 3)
BAND = {"start_frequency": "8GHz", "frequency_step": 1e8}
CASES = {
    "rail": (Radar(FREQUENCIES, RAIL), {"rail": (-0.3, 0.3), **BAND}, (20, 16)),
    "arc": (
        Radar(FREQUENCIES, ARC, None, 0.1),
        {"arc": (0.2, (0, 180)), "reference_range": 0.1, **BAND},
        (20, 16),
    ),
    "scanner": (
        Radar(FREQUENCIES, SCAN),
        {"scanner": ((0, 0.2, 0.05), (0, 0.3, 0.1)), **BAND},
        (4, 5, 16),
    ),
    "bistatic": (
        Radar(FREQUENCIES[::-1], RAIL, ARC, RAIL[:, 0] + 0.3),
        {
            "positions": RAIL,
            "receiver_positions": ARC,
            "frequencies": FREQUENCIES[::-1],
            "reference_range": RAIL[:, 0] + 0.3,
        },
        (20, 16),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_arrays_give_the_defined_echo_and_image(rng, case):
    radar, keywords, shape = CASES[case]
    echo, scene = model.generate_noise(shape, rng), model.generate_noise((2, 7, 9), rng)
    points = make_grid_points(X, Y, Z)
    expected = radar.backproject_echo(echo.reshape(20, 16), points)
    image = tessar.backproject(echo, (X, Y, Z), **keywords)
    assert compute_error_db(image, expected) < -60
    assert compute_error_db(tessar.image(echo, grid=(*GRID, Z), **keywords), expected) < -60
    projected = tessar.project(scene, (X, Y, Z), size=(20, 16), **keywords)
    assert (
        compute_error_db(projected, radar.simulate_echo(points, scene.ravel()).reshape(shape)) < -60
    )
    mismatch = np.vdot(projected, echo) - echo.size * np.vdot(scene, image)
    assert abs(mismatch) < 1e-5 * np.linalg.norm(projected) * np.linalg.norm(echo)
    simulated = tessar.simulate([(0.1, 0.4, 0.2, 2, 90)], size=(20, 16), **keywords)
    assert (
        compute_error_db(simulated, radar.simulate_echo([0.1, 0.4, 0.2], 2j).reshape(shape)) < -75
    )


def test_image_takes_parts_backgrounds_and_frames_of_volumes(rng):
    echo, clutter = (model.generate_noise((20, 16), rng) for _ in range(2))
    parts = np.dstack([(echo + clutter).real, (echo + clutter).imag])
    keywords = {"rail": (-0.3, 0.3), "background": clutter, "frames": (10, 5), **BAND}
    frames = tessar.image(parts, grid=(X, Y, Z), **keywords)
    expected = Radar(FREQUENCIES, RAIL[10:]).backproject_echo(echo[10:], make_grid_points(X, Y, Z))
    assert frames.shape == (3, 2, 7, 9)
    assert compute_error_db(frames[2], expected) < -60


def test_backproject_takes_nan_and_masked_samples_as_zeros(rng):
    echo = model.generate_noise((20, 16), rng)
    missing = rng.random(echo.shape) < 0.3
    expected = tessar.backproject(np.where(missing, 0, echo), GRID, **CASES["rail"][1])
    for source in (np.where(missing, np.nan, echo), np.ma.array(echo, mask=missing)):
        assert np.array_equal(tessar.backproject(source, GRID, **CASES["rail"][1]), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda e: tessar.backproject(e, GRID, positions=RAIL[1:], **BAND),
            "19 positions, but the echo has 20",
        ),
        (
            lambda e: tessar.backproject(e, GRID, rail=(0, 1), frequencies=FREQUENCIES[1:]),
            "15 frequencies",
        ),
        (lambda e: tessar.backproject(e, (X**3, Y), rail=(0, 1), **BAND), "evenly spaced"),
        (lambda e: tessar.project(e, GRID, rail=(0, 1), **BAND), "give size="),
        (
            lambda e: tessar.project(e, GRID, positions=RAIL, frequencies=FREQUENCIES),
            r"grid has \(7, 9\)",
        ),
        (lambda e: tessar.image(e, keep=(0.5, 1)), "write 1.0 to keep all"),
    ],
)
def test_mismatched_arguments_are_refused(call, message):
    with pytest.raises(tessar.UsageError, match=message):
        call(np.ones((20, 16), complex))


@pytest.mark.parametrize("library_name", ["cupy", "torch"])
def test_gpu_arrays_stay_on_the_gpu(gpu_error, rng, library_name):
    if gpu_error:
        pytest.skip(gpu_error)
    library = pytest.importorskip(library_name)
    echo, keywords = model.generate_noise((20, 16), rng), CASES["bistatic"][1]
    source = library.asarray(echo, **({"device": "cuda"} if library_name == "torch" else {}))
    image = tessar.backproject(source, GRID, **keywords)
    projected = tessar.project(image, GRID, **keywords)
    assert image.device == projected.device == source.device
    expected = tessar.project(tessar.backproject(echo, GRID, **keywords), GRID, **keywords)
    assert compute_error_db(np.array(projected.tolist()), expected) < -50
