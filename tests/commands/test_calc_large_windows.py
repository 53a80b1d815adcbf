"""Tests windows that are applied one axis at a time, and percentages of many distinct values."""

import numpy as np
from scipy import ndimage

from rasters import (
    add_nodata,
    assert_expressions_equal,
    assert_rasters_equal,
    compute_raster,
    read_raster,
    write_raster,
)


def blur_valid_cells(cells, sigma):
    """Returns the Gaussian mean of the valid cells, by direct sums. It is NaN without any."""
    sums, weights = (
        ndimage.gaussian_filter(layer.astype(float), sigma, mode="constant")
        for layer in (cells.filled(0), ~np.ma.getmaskarray(cells))
    )
    with np.errstate(invalid="ignore"):
        return sums / weights


def test_wide_gaussians_equal_direct_sums_for_any_memory_limit(calc, rng):
    noise = write_raster("a.tif", add_nodata(rng, rng.random((330, 420), "float32") + 1), -1)
    sparse = np.ma.array(np.zeros(noise.shape), mask=np.indices(noise.shape)[1] > 250)
    sparse[5, 7], sparse[320, 200] = 1e30, 1
    write_raster("b.tif", sparse, -1)
    inputs = ["a=a.tif", "b=b.tif"]
    table = {
        "gaussian(a, 40)": np.ma.array(blur_valid_cells(noise, 40), mask=noise.mask),
        "gaussian(a, 140, 'all')": blur_valid_cells(noise, 140),
        "gaussian(b, 33, 'all')": blur_valid_cells(sparse, 33),
    }
    assert_expressions_equal(calc, table, *inputs, rtol=2e-7)
    expected = read_raster("r2.tif")
    arguments = ["gaussian(b, 33, 'all')", *inputs]
    assert_rasters_equal(compute_raster(calc, *arguments, "--memory", "8M"), expected)
    assert_rasters_equal(
        compute_raster(calc, *arguments, "--window", 130, 90, 40, 50), expected[90:140, 130:170]
    )


def test_boxes_beyond_the_memory_limit_give_the_same_bits(calc, rng):
    write_raster("a.tif", add_nodata(rng, rng.normal(size=(300, 410))), -99)
    write_raster("k.tif", add_nodata(rng, rng.integers(0, 999, (300, 410), "int16")), -99)
    script = (
        "stack(focal_mean(a, square(400)), focal_sum(k, square(150), 'all'), "
        "focal_max(k, square(110)), focal_min(a, square(105), 'nodata'), "
        "focal_count(a, square(120)), focal_mean(k, square(100)))"
    )
    arguments = [script, "a=a.tif", "k=k.tif"]
    expected = compute_raster(calc, *arguments)
    assert_rasters_equal(compute_raster(calc, *arguments, "--memory", "8M"), expected)


def test_zonal_percentage_of_many_distinct_values(calc, rng):
    shape = (300, 530)
    values = write_raster("v.tif", add_nodata(rng, rng.normal(size=shape).round(4)), -99)
    zones = write_raster("z.tif", add_nodata(rng, rng.integers(0, 3, shape, "uint8")), 255)

    def count_classes(rows):
        expected = np.full(values[rows].shape, np.nan)
        for zone in range(3):
            is_inside = (zones[rows] == zone).filled(False) & ~values.mask[rows]
            _, inverse, counts = np.unique(
                values.data[rows][is_inside], return_inverse=True, return_counts=True
            )
            expected[is_inside] = 100 * counts[inverse] / is_inside.sum()
        return expected

    arguments = ["zonal_percentage(v, z)", "v=v.tif", "z=z.tif", "--memory", "6M"]
    assert_rasters_equal(compute_raster(calc, *arguments), count_classes(slice(None)))
    assert_rasters_equal(
        compute_raster(calc, *arguments, "--window", 0, 200, 530, 70),
        count_classes(slice(200, 270)),
    )
