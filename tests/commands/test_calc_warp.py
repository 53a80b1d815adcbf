"""warp(), which computes on the inputs' own grid, and warps by control points."""

from pathlib import Path

import numpy as np
import pytest

from ranks import make_mpi_environment
from rasters import (
    GRID,
    Affine,
    add_nodata,
    assert_expressions_equal,
    assert_rasters_equal,
    compute_raster,
    make_control_points,
    no_georeferencing,
    read_properties,
    read_raster,
    run_gdalwarp_onto,
    write_raster,
)

pytestmark = no_georeferencing
TARGET = ["--target-crs", "EPSG:32634", "--resolution", 8]


@pytest.fixture
def a(calc, rng):
    """Writes a.tif, a random raster of positive cells with NoData, and returns its cells."""
    return write_raster(
        "a.tif", add_nodata(rng, rng.gamma(4, 1, (280, 350)).astype("f4"), 0.02), -1
    )


def test_the_operand_is_computed_before_it_is_warped(calc, a, device):
    operands = ["lee(a)", "a - global_mean(a)", "patch_size(a > 6) * 0.5", "multilook(a, 2)"]
    table = {}
    for operand in operands:
        calc.run(operand, "a=a.tif", "-o", "own.tif", "--overwrite", *device)
        options = ["--like", "out.tif"] if table else TARGET
        calc.run(
            "v", "v=own.tif", *options, "--resample", "bilinear", "-o", "two.tif", "--overwrite"
        )
        table[f"warp({operand})"] = read_raster("two.tif")
        Path("two.tif").rename("out.tif")
    assert_expressions_equal(calc, table, "a=a.tif", *TARGET, *device, atol=1e-5)


def test_variables_and_nested_calls(calc, a):
    write_raster("b.tif", np.full((140, 175), 3, "uint8"), transform=GRID * Affine.scale(2))
    script = "v = a * 2; v = v + warp(b, 'nearest'); w = warp(v, resample='max'); w - b"
    actual = compute_raster(calc, script, "a=a.tif", "b=b.tif")
    assert_rasters_equal(actual, 2 * a.reshape(140, 2, 175, 2).max(axis=(1, 3)), atol=1e-5)
    assert read_properties("out.tif", "res") == (20, 20)


def test_nearest_keeps_integers_booleans_and_dates(calc, rng):
    days = ["2024-01-05", "2024-02-07"]
    s = np.ma.stack(
        [
            write_raster(f"s_{day}.tif", add_nodata(rng, rng.integers(1, 9, (9, 12), "int16")), -1)
            for day in days
        ]
    ).repeat(2, axis=1).repeat(2, axis=2)  # fmt: skip
    table = {"warp(s, 'nearest')": s, "~warp(s[0] > 4, 'nearest')": s[0] <= 4}
    assert_expressions_equal(calc, table, "s=s_*.tif", "--resolution", 5)
    assert read_properties("r0.tif", "dtypes", "descriptions") == [("int16",) * 2, tuple(days)]


def test_scenes_with_different_control_points_are_each_filtered(calc, rng):
    for index in range(2):
        points = make_control_points((60, 80), west=15 + 0.004 * index)
        cells = rng.random((60, 80), "float32")
        write_raster(f"s{index}.tif", cells, crs="EPSG:4326", transform=None, gcps=points)
    actual = compute_raster(calc, "warp(focal_mean(s))", "s=s?.tif")
    for index in range(2):
        arguments = [f"s=s{index}.tif", "--like", "out.tif", "-o", f"one{index}.tif"]
        calc.run("warp(focal_mean(s))", *arguments)
        assert_rasters_equal(actual[index], read_raster(f"one{index}.tif"))
        assert actual[index].count() > 4000
    message = calc.assert_exit_code(1, "warp(mean(s))", "s=s?.tif", "-o", "mean.tif")
    assert "control points differ" in message


def test_scenes_on_their_own_grids_pair_by_date(calc):
    for index, day in enumerate(["20240105", "20240207"]):
        transform = GRID * Affine.translation(0.5 * index, 0)
        for name in "ab":
            write_raster(f"{name}_{day}.tif", np.full((4, 6), index, "uint8"), transform=transform)
    inputs = ["a=a_*.tif", "b=b_20240207.tif", "b_20240105.tif", "--like", "a_20240105.tif"]
    actual = compute_raster(calc, "warp(a + 10 * b)", *inputs)
    assert actual.mean(axis=(1, 2)).tolist() == [0, 11]


def test_ranks_warp_and_mosaic_the_same_cells(calc, a):
    for index in range(4):
        transform = GRID * Affine.translation(80 * index, 0)
        write_raster(f"s{index}.tif", a[:, :80] * index, -1, transform=transform)
    arguments = ["warp(lee(a) - global_mean(a)) + mosaic(s)", "a=a.tif", "s=s?.tif", *TARGET]
    expected = compute_raster(calc, *arguments)
    actual = compute_raster(calc, *arguments, "--hosts", "localhost:2", env=make_mpi_environment(4))
    assert_rasters_equal(actual, expected)
    assert actual.count() > 100_000


def test_warns_about_saturation_in_the_operand(calc, a):
    result = calc.run("warp(uint8(a * 100))", "a=a.tif", *TARGET, "--stats")
    assert result.stderr.count("saturated") == 1


@pytest.mark.parametrize("method", ["nearest", "lanczos", "average"])
def test_warps_by_control_points_do_not_depend_on_the_tiles(calc, method):
    rows, columns = np.indices((300, 400), "float32")
    points = make_control_points((300, 400))
    write_raster("a.tif", rows + columns, crs="EPSG:4326", transform=None, gcps=points)
    arguments = [f"warp(focal_max(a), '{method}')", "a=a.tif", "--resolution", 8e-5]
    part = compute_raster(calc, *arguments, "--window", 201, 77, 150, 190, "--threads", 1)
    assert_rasters_equal(part, compute_raster(calc, *arguments)[77:267, 201:351])
    # A cell's value is its position, plus 2 from the window.
    expected = run_gdalwarp_onto("out.tif", "a.tif", "bilinear", "-tps")[77:267, 201:351] + 2
    assert_rasters_equal(part, expected, atol=0.1 if method == "lanczos" else 1.01)


@pytest.mark.parametrize(
    ("expression", "expected_message"),
    [
        ("warp()", "expected warp(v, resample="),
        ("warp(a, resample=3)", "in quotes"),
        ("warp(a, 'smooth')", "expected one of"),
        ("a + warp(2)", "must depend on a raster"),
        ("warp(lee(b))", "unknown name 'b'"),
    ],
)
def test_rejects_invalid_calls(calc, a, expression, expected_message):
    assert expected_message in calc.assert_exit_code(2, expression, "a=a.tif", "-o", "out.tif")


def test_an_operand_is_protected_from_the_output(calc, a):
    calc.assert_exit_code(2, "warp(a + 1)", "a=a.tif", *TARGET, "-o", "a.tif", "--overwrite")
