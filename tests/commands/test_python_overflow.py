"""Results at the limits of float32, float64 and 64-bit integers are exact, finite or an error."""

import numpy as np
import pytest

import tessar

REDUCERS = {"sum": sum, "min": min, "max": max}


def generate_integers(rng, dtype, bit_count):
    """Returns masked integers that differ only in their lowest bits from three large values."""
    low = 0 if dtype == "uint64" else -(2**bit_count)
    centres = rng.integers(low, 2**bit_count - 9, 3, dtype)
    cells = rng.choice(centres, (9, 13)) + rng.integers(0, 9, (9, 13), dtype)
    return np.ma.masked_where(rng.random(cells.shape) < 0.2, cells)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
@pytest.mark.parametrize("name", REDUCERS)
def test_reductions_of_64_bit_integers_are_exact(rng, name, dtype):
    for _ in range(5):
        a = generate_integers(rng, dtype, 56 if name == "sum" else np.iinfo(dtype).max.bit_length())
        zones = rng.integers(0, 4, a.shape)
        reduce = REDUCERS[name]
        assert tessar.calc(f"global_{name}(a)", a=a).item() == reduce(a.compressed().tolist())
        by_zone = [reduce(a[zones == zone].compressed().tolist()) for zone in range(4)]
        result = tessar.calc(f"zonal_{name}(a, z)", a=a, z=zones)
        assert result.ravel().tolist() == [by_zone[zone] for zone in zones.ravel()]


@pytest.mark.parametrize(
    "cells", [[-(2**63) + 5, -2, -3], [2**63 - 1, 2**63 - 1, -(2**63) + 1], [-1] * 3]
)
def test_a_sum_overflows_only_if_its_result_does(cells):
    assert tessar.calc("global_sum(a)", a=np.array(cells)).item() == sum(cells)
    with pytest.raises(tessar.Error, match="overflows 64 bits"):
        tessar.calc("global_sum(a)", a=np.array([*cells, -(2**63), -(2**63)]))


@pytest.mark.parametrize(
    "expression", ["zonal_count(a, a)", "zonal_variety(a, a * 0)", "patch_size(a)"]
)
def test_codes_that_float64_would_merge_are_an_error(expression):
    codes = np.array([[2**53, 2**53 - 1]])
    assert tessar.calc(expression, a=codes).max() == (2 if "variety" in expression else 1)
    with pytest.raises(tessar.Error, match="float64"):
        tessar.calc(expression, a=codes + 1)


@pytest.mark.parametrize(
    "expression",
    [
        "a * a",
        "a * a > 1",
        "sum(a, a)",
        "global_mean(a + a)",
        "focal_sum(a, square(1))",
        "exp(a / 1e36)",
        "a + float32(1e30) * float32(1e30)",
    ],
)
def test_float32_overflow_is_an_error(expression):
    a = np.array([[1, 3e38, 3e38]], "float32")
    with pytest.raises(tessar.Error, match=r'overflows float32.*precision="double"'):
        tessar.calc(expression, a=a)
    assert np.isfinite(tessar.calc(expression, a=a, precision="double")).all()


@pytest.mark.parametrize(("dtype", "limit"), [("float32", 89.4), ("float64", 710.4)])
@pytest.mark.parametrize("name", ["sinh", "cosh"])
def test_hyperbolic_functions_are_finite_up_to_the_limit(name, dtype, limit):
    a = np.linspace(limit - 3, limit, 200, dtype=dtype) * np.resize([1, -1], 200).astype(dtype)
    expected = getattr(np, name)(a.astype(np.longdouble))
    result = tessar.calc(f"{name}(a)", a=a)
    np.testing.assert_allclose(result, expected, rtol=4 * np.finfo(dtype).eps)
