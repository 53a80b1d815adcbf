"""Windows through files: halos, areas, kernels and shapes."""

from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from rasters import (
    add_nodata,
    assert_expressions_equal,
    assert_rasters_equal,
    compute_raster,
    make_row,
    read_properties,
    read_raster,
    write_polygons,
    write_raster,
)

CHAIN = "s = slope(a); where(s > 30, focal_mean(s, circle(5)), focal_median(a, square(2)))"


def test_no_seam_for_any_layout_threads_or_memory(calc, rng, device):
    cells = add_nodata(rng, rng.normal(500, 9, (600, 1300)).astype(np.float32), 0.01)
    write_raster("strips.tif", cells, -1, blockysize=7)
    write_raster(
        "tiles.tif", cells, -1, tiled=True, blockxsize=128, blockysize=64, compress="deflate"
    )
    write_raster("bands.tif", np.ma.stack([cells, cells]), -1, tiled=True, interleave="pixel")
    first = compute_raster(calc, CHAIN, "a=strips.tif", *device)
    assert first.count() == cells.count()
    for name in ["strips", "tiles", "bands"]:
        options = ["--threads", 1, "--memory", "3M"] if name != "bands" else []
        assert_rasters_equal(
            compute_raster(calc, "a = b[0];" + CHAIN, f"b={name}.tif", *options, *device), first
        )


def test_no_seam_in_a_convolution_by_fft(calc, rng):
    write_raster("a.tif", add_nodata(rng, rng.normal(500, 9, (300, 1100)), 0.01), -1)
    np.savetxt("k.txt", rng.random((23, 23)))
    complete = compute_raster(calc, "convolve(a, 'k.txt')", "a=a.tif")
    assert_rasters_equal(
        compute_raster(calc, "convolve(a, 'k.txt')", "a=a.tif", "--memory", "4M"), complete
    )
    part = compute_raster(calc, "convolve(a, 'k.txt')", "a=a.tif", "--window", 33, 77, 50, 60)
    assert_rasters_equal(part, complete[77:137, 33:83])


def test_halo_is_read_outside_a_window_or_clip(calc, rng):
    write_raster("a.tif", rng.normal(500, 9, (90, 80)).astype(np.float32))
    write_polygons("box.geojson", [([(20, 30), (50, 30), (50, 70), (20, 70)], {})])
    part = compute_raster(calc, CHAIN, "a=a.tif")[30:70, 20:50]
    assert_rasters_equal(compute_raster(calc, CHAIN, "a=a.tif", "--window", 20, 30, 30, 40), part)
    assert_rasters_equal(compute_raster(calc, CHAIN, "a=a.tif", "--clip", "box.geojson"), part)
    box = [500_200, 3_999_700, 500_500, 3_999_300]
    assert_rasters_equal(compute_raster(calc, CHAIN, "a=a.tif", "--projwin", *box), part)


def test_halos_add_up(calc):
    write_raster("a.tif", np.ones((9, 9), np.uint8))
    assert "halo    6 x 6 cells" in calc.run(CHAIN, "a=a.tif", "--explain").stdout


def test_windows_are_clipped_at_the_edge(calc):
    cells = np.ma.masked_equal(np.arange(1, 13, dtype=np.uint8).reshape(3, 4), 6)
    write_raster("a.tif", cells, 6)
    corners = compute_raster(calc, "stack(focal_sum(a), focal_mean(a), focal_median(a))", "a=a.tif")
    assert corners[:, 0, 0].tolist() == pytest.approx([8, 8 / 3, 2])


@pytest.mark.parametrize(
    ("shape", "cells"),
    [
        ("circle(1)", 5),
        ("circle(1.5)", 9),
        ("circle(2)", 13),
        ("circle(3)", 29),
        ("nesw(3)", 13),
        ("annulus(1, 2)", 12),
        ("wedge(2, 0, 90)", 6),
        ("wedge(2, 270, 360)", 4),
        ("wedge(2, 270, 0)", 6),
    ],
)
def test_shapes_have_geotrellis_cells(calc, shape, cells):
    write_raster("a.tif", np.ones((7, 7), np.uint8))
    assert compute_raster(calc, f"focal_count(a, {shape})", "a=a.tif")[3, 3] == cells


def test_bytes_do_not_wrap_and_floats_are_not_truncated(calc):
    write_raster("b.tif", np.full((3, 3), 100, np.uint8))
    write_raster("f.tif", np.arange(49, dtype=np.float32).reshape(7, 7) / 100)
    write_raster("pair.tif", make_row([14, 15], np.int16))
    assert compute_raster(calc, "focal_sum(b)", "b=b.tif")[1, 1] == 900
    assert read_properties("out.tif", "dtypes", "nodata") == [("uint16",), None]
    ops = "stack(focal_variety(f, square(3)), focal_median(f, square(3)), focal_mode(f, square(3)))"
    assert compute_raster(calc, ops + " + 0.0", "f=f.tif")[:, 3, 3].tolist() == [
        49,
        np.float32(0.24),
        0,
    ]
    assert compute_raster(calc, "focal_median(p)", "p=pair.tif").tolist() == [[14.5, 14.5]]


def test_a_window_maps_over_a_stack_and_feeds_a_reducer(calc, rng):
    cells = write_raster("s.tif", rng.integers(0, 99, (3, 20, 30), dtype=np.int16))
    peaks = ndimage.maximum_filter(cells, (1, 5, 5), mode="nearest")
    table = {"mean(focal_max(s, square(2)))": peaks.mean(axis=0), "focal_max(s, square(2))": peaks}
    assert_expressions_equal(calc, table, "s=s.tif", rtol=1e-6)


def test_kernels_by_name_matrix_and_file(calc, rng):
    cells = write_raster("a.tif", rng.integers(0, 999, (30, 40), dtype=np.int16)).data.astype(float)
    kernel = rng.integers(-3, 9, (3, 5))
    np.savetxt("k.txt", kernel, "%d")
    Path("k.csv").write_text("\r\n".join(";".join(f"{w},0" for w in line) for line in kernel))
    table = {
        f"convolve(a, {kernel.tolist()})": ndimage.convolve(cells, kernel),
        "convolve(a, 'k.txt')": ndimage.convolve(cells, kernel),
        "convolve(a, 'k.csv')": ndimage.convolve(cells, kernel),
        "convolve(a, 'sobel_x')": ndimage.sobel(cells, 1),
        "convolve(a, 'sobel_y')": -ndimage.sobel(cells, 0),
        "convolve(a, 'laplacian')": ndimage.laplace(cells),
        "gaussian(a, 1.5)": ndimage.gaussian_filter(cells, 1.5),
    }
    for expression, expected in table.items():
        assert_rasters_equal(
            compute_raster(calc, expression, "a=a.tif")[6:-6, 6:-6], expected[6:-6, 6:-6], 1e-6
        )


def test_constant_is_preserved_next_to_edges_and_nodata(calc, rng):
    cells = write_raster("a.tif", add_nodata(rng, np.full((20, 20), 7, np.float32)), -1)
    table = {
        "gaussian(a, 2)": cells,
        "convolve(a, 'sharpen')": cells,
        "convolve(a, 'sobel_x')": cells * 0,
        "focal_std(a + 1e7, square(4))": cells * 0,
        "gaussian(a, 2, target='nodata')": cells.filled(7),
    }
    assert_expressions_equal(calc, table, "a=a.tif", rtol=1e-6)


def test_shift_moves_down_and_right(calc):
    write_raster("a.tif", np.ma.masked_equal(np.array([[1, 2, 3], [4, 0, 6]], np.uint8), 0), 0)
    assert compute_raster(calc, "shift(a, 1, -1)", "a=a.tif").tolist() == [[None] * 3, [2, 3, None]]
    assert compute_raster(calc, "shift(a, 0, 1)", "a=a.tif").tolist() == [
        [None, 1, 2],
        [None, 4, None],
    ]


def test_local_moran(calc, rng):
    cells = write_raster("a.tif", rng.normal(5, 2, (12, 15))).data
    scores = (cells - cells.mean()) / cells.std()
    ring = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]])
    others = [ndimage.convolve(x, ring, mode="constant") for x in (scores, np.ones_like(cells))]
    assert_rasters_equal(
        compute_raster(calc, "focal_moran(a)", "a=a.tif"),
        scores * others[0] / others[1],
        atol=1e-12,
    )


def test_global_statistic_between_two_windows(calc, rng):
    cells = write_raster("a.tif", rng.random((40, 50))).data
    low = ndimage.minimum_filter(cells, 3, mode="nearest")
    expected = ndimage.maximum_filter(low - low.mean(), 3, mode="nearest")
    calc.run("m = focal_min(a); focal_max(m - global_mean(m))", "a=a.tif", "-o", "out.tif")
    assert_rasters_equal(read_raster("out.tif"), expected, atol=1e-14)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("focal_mean(a, 3)", "square(1)"),
        ("focal_mean(a, square(1.5))", "whole"),
        ("focal_mean(a, circle(1e9))", "2000"),
        ("focal_mean(a, annulus(3, 2))", "no cell"),
        ("focal_mean(a, square(1), 'some')", "'all'"),
        ("convolve(a, [[1, 2], [3, 4]])", "odd"),
        ("convolve(a, [[1, 2, 3], [4], [5]])", "equally"),
        ("convolve(a, 'sobel')", "sobel_x"),
        ("multilook(a, 2, 2) + a", "looks"),
        ("multilook(a, 20, 1)", "side"),
        ("a + square(1)", "shape"),
    ],
)
def test_invalid_windows_are_rejected(calc, expression, message):
    write_raster("a.tif", np.ones((9, 9), np.uint8))
    assert message in calc.assert_exit_code(2, expression, "a=a.tif", "-o", "out.tif")


def test_tiles_with_and_without_nodata_are_bit_identical(calc, rng):
    complete = write_raster("complete.tif", rng.random((900, 1300)))
    with_nodata = complete.data.copy()
    with_nodata[::50, ::100] = np.nan
    write_raster("with_nodata.tif", with_nodata)
    unaffected = ndimage.minimum_filter(np.isfinite(with_nodata), 17, mode="constant")
    disc = np.hypot(*np.ogrid[-3:4, -3:4]) <= 3
    for expression, expected in {
        "gaussian(a, 2)": ndimage.gaussian_filter(complete, 2),
        "convolve(a, 'sobel_x')": ndimage.sobel(complete, 1),
        "focal_mean(a, circle(3))": ndimage.convolve(complete, disc / disc.sum()),
        "focal_count(a)": np.full(complete.shape, 9),
    }.items():
        cells = compute_raster(calc, expression, "a=complete.tif")[unaffected]
        np.testing.assert_allclose(cells, expected[unaffected], atol=1e-13)
        np.testing.assert_array_equal(
            cells, compute_raster(calc, expression, "a=with_nodata.tif")[unaffected]
        )
