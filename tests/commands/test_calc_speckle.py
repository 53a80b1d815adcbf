"""Speckle filters, coherence and multilooking, on simulated and on real radar images."""

import subprocess

import numpy as np
import pytest
from scipy import ndimage

from conftest import BIN, DATA
from rasters import (
    GRID,
    Affine,
    add_nodata,
    assert_rasters_equal,
    compute_raster,
    no_georeferencing,
    rasterio,
    read_properties,
    write_raster,
)

FILTERS = ["lee", "refined_lee", "frost", "gamma_map"]


def find_real_raster(name):
    """Returns the path of the real raster `name`, or skips the test if it is missing."""
    if not (DATA / "raster" / name).exists():
        pytest.skip("the real rasters are not at $TESSAR_TEST_DATA")
    return DATA / "raster" / name


def add_speckle(rng, scene, looks):
    """Multiplies the intensities in `scene` by gamma-distributed speckle of `looks` looks."""
    return (scene * rng.gamma(looks, 1 / looks, scene.shape)).astype(np.float32)


def make_complex_noise(rng, shape):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(np.complex64)


@pytest.mark.parametrize("looks", [1, 4])
@pytest.mark.parametrize("name", FILTERS)
def test_filter_preserves_the_mean_and_increases_the_looks(calc, rng, name, looks):
    power = write_raster("p.tif", add_speckle(rng, np.full((300, 300), 0.2), looks))
    smooth = compute_raster(calc, f"{name}(p, square(3), looks={looks})", "p=p.tif")
    assert smooth.count() == power.size
    assert smooth.mean() == pytest.approx(power.mean(), rel=0.03)
    assert smooth.mean() ** 2 / smooth.var() > 8 * looks


@pytest.mark.parametrize("name", FILTERS)
def test_filter_preserves_edges_point_targets_and_nodata(calc, rng, name, device):
    scene = np.ones((200, 60))
    scene[:, 30:], scene[100, 10] = 20, 3000
    power = write_raster("p.tif", add_nodata(rng, add_speckle(rng, scene, 4), 0.01), 0)
    smooth = compute_raster(calc, f"{name}(p, looks=4)", "p=p.tif", *device)
    np.testing.assert_array_equal(smooth.mask, power.mask)
    assert smooth[:, 28].mean() < 2  # A plain mean gives 6.4.
    assert smooth[100, 10] > 0.7 * power[100, 10]


def test_lee_follows_its_formula(calc, rng):
    power = write_raster(
        "p.tif", add_speckle(rng, 1 + 9 * (rng.random((40, 40)) > 0.9), 2)
    ).data.astype(float)
    mean, square = (ndimage.uniform_filter(x, 5) for x in (power, power**2))
    weight = np.maximum(0, 1 - 0.5 / (square / mean**2 - 1))
    actual = compute_raster(calc, "lee(p, square(2), 2)", "p=p.tif")
    assert_rasters_equal(actual[2:-2, 2:-2], (mean + weight * (power - mean))[2:-2, 2:-2], 1e-5)


def compute_refined_lee(power, row, column, radius, looks):
    """Returns Lee's refined filter at one cell whose window is inside `power`, skipping NaN."""
    inner = (radius + 1) // 3
    down, right = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    window = power[row + down, column + right]

    def compute_block_mean(i, j):
        step = radius - inner
        return np.nanmean(
            window[(abs(down - i * step) <= inner) & (abs(right - j * step) <= inner)]
        )

    means = np.array([[compute_block_mean(i, j) for j in (-1, 0, 1)] for i in (-1, 0, 1)])
    signs = np.mgrid[-1:2, -1:2]
    i, j = max(
        [(0, 1), (1, 0), (1, 1), (1, -1)],
        key=lambda normal: abs((means * np.sign(np.tensordot(normal, signs, 1))).sum()),
    )
    differences = abs(means - means[1, 1]) / (means + means[1, 1])
    side = 1 if differences[1 + i, 1 + j] <= differences[1 - i, 1 - j] else -1
    half = window[side * (down * i + right * j) >= 0]
    mean, noise = np.nanmean(half), 1 / looks
    variation = np.nanvar(half) / mean**2
    weight = max(0, (variation - noise) / (variation * (1 + noise)))
    return mean + weight * (power[row, column] - mean)


@pytest.mark.parametrize("radius", [3, 6])
def test_refined_lee_follows_its_definition(calc, rng, radius, device):
    power = rng.gamma(2, 0.5, (24, 24)) * (1 + 9 * (rng.random((24, 24)) > 0.9))
    power[rng.random(power.shape) < 0.05] = np.nan
    write_raster("p.tif", power)
    actual = compute_raster(calc, f"refined_lee(p, square({radius}), 2)", "p=p.tif", *device)
    inside = range(radius, 24 - radius)
    expected = [[compute_refined_lee(power, i, j, radius, 2) for j in inside] for i in inside]
    actual = np.ma.filled(actual, np.nan)[radius:-radius, radius:-radius]
    np.testing.assert_allclose(actual, expected, 1e-10)


@pytest.mark.parametrize("name", [*FILTERS, "multilook"])
def test_decibel_input_is_rejected(calc, name):
    binding = f"a={find_real_raster('s1_db_20150309.tif')}"
    extra_arguments = ", 2, 2" if name == "multilook" else ""
    assert "from_db" in calc.assert_exit_code(
        1, f"{name}(a{extra_arguments})", binding, "-o", "out.tif"
    )
    assert "from_db" in calc.assert_exit_code(
        2, f"{name}(db(a){extra_arguments})", binding, "-o", "out.tif"
    )
    assert compute_raster(calc, f"{name}(from_db(a){extra_arguments})", binding).min() > 0


def test_decibel_unit_is_stored_and_checked(calc):
    write_raster("p.tif", np.full((9, 9), 1000, np.float32))
    calc.run("db(p)", "p=p.tif", "-o", "db.tif")
    assert "from_db" in calc.assert_exit_code(2, "lee(a)", "a=db.tif", "-o", "out.tif")
    assert (
        compute_raster(calc, "multilook(-p, 3, power=False)", "p=p.tif").tolist()
        == [[-1000] * 3] * 3
    )


def test_coherence(calc, rng):
    a = write_raster("a.tif", make_complex_noise(rng, (40, 50))).data.astype(complex)
    b = write_raster(
        "b.tif", (0.8 * a + 0.6 * make_complex_noise(rng, a.shape)).astype(np.complex64)
    ).data
    cross, first, second = (
        ndimage.uniform_filter(x, 5, mode="constant")
        for x in (a * b.conj(), abs(a) ** 2, abs(b.astype(complex)) ** 2)
    )
    actual = compute_raster(calc, "coherence(a, b, square(2))", "a=a.tif", "b=b.tif")
    assert_rasters_equal(actual, abs(cross) / np.sqrt(first * second), 1e-6)
    assert actual.mean() == pytest.approx(0.8, abs=0.02)
    assert "complex" in calc.assert_exit_code(2, "coherence(abs(a), a)", "a=a.tif", "-o", "no.tif")


def test_multilook_rescales_the_grid(calc, rng, device):
    cells = write_raster("p.tif", add_nodata(rng, rng.random((1403, 1300)).astype(np.float32)), -1)
    expected = cells[:1402, :1299].astype(float).reshape(701, 2, 433, 3).mean(axis=(1, 3))
    assert_rasters_equal(
        compute_raster(calc, "multilook(p, 2, 3)", "p=p.tif", "--memory", "20M", *device),
        expected,
        1e-6,
    )
    assert read_properties("out.tif", "transform") == GRID * Affine.scale(3, 2)
    part = compute_raster(calc, "multilook(p, 2, 3)", "p=p.tif", "--window", 30, 20, 60, 40)
    assert_rasters_equal(part, expected[10:30, 10:30], 1e-6)
    printed = calc.run("global_mean(multilook(p, 2, 3)) - global_mean(p)", "p=p.tif").stdout
    assert float(printed) == pytest.approx(expected.mean() - cells.astype(float).mean(), abs=1e-7)


@no_georeferencing
def test_multilook_rescales_control_points(calc):
    source = find_real_raster("s1_grd_gcps.tif")
    calc.run("multilook(a ** 2.0, 4, 2)", f"a={source}", "-o", "out.tif")
    with rasterio.open(source) as before, rasterio.open("out.tif") as after:
        assert after.shape == (before.height // 4, before.width // 2)
        expected = [(p.row / 4, p.col / 2, p.x, p.y) for p in before.gcps[0]]
        np.testing.assert_allclose([(p.row, p.col, p.x, p.y) for p in after.gcps[0]], expected)


def test_sar_cs_image_output_is_accepted_as_input(calc):
    for arguments in ["simulate --size 64x64 --snr 0 -o echo.npy", "echo.npy -o image.tif"]:
        subprocess.run([BIN / "sar-cs-image", *arguments.split()], check=True, capture_output=True)
    assert_rasters_equal(
        compute_raster(calc, "lee(z)", "z=image.tif"),
        compute_raster(calc, "lee(power(z))", "z=image.tif"),
    )
