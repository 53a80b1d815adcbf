"""Operators, cell functions, types and error messages, against NumPy."""

from pathlib import Path

import numpy as np
import pytest

from conftest import CHECKOUT, require
from rasters import (
    add_nodata,
    assert_expressions_equal,
    assert_rasters_equal,
    compute_raster,
    make_row,
    read_properties,
    read_raster,
    write_raster,
)

SHAPE = (23, 37)
where = np.ma.where


def apply_masked(function, *layers):
    """Applies `function` in float64, masking masked operands and results that are not finite."""
    with np.errstate(all="ignore"):
        cells = function(*(layer.astype(np.result_type(layer, float)).data for layer in layers))
    invalid = np.any([np.ma.getmaskarray(layer) for layer in layers], axis=0)
    return np.ma.array(cells, mask=invalid | ~np.isfinite(cells))


@pytest.fixture
def integer_rasters(calc, rng):
    """Writes a.tif (int16) and b.tif (uint8) with NoData, and returns their cells as int64."""
    a = write_raster("a.tif", add_nodata(rng, rng.integers(-20, 21, SHAPE, np.int16)), -9999)
    b = write_raster("b.tif", add_nodata(rng, rng.integers(0, 6, SHAPE, np.uint8)), 255)
    return a.astype(np.int64), b.astype(np.int64)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-6), (np.float64, 2e-15)])
def test_float_functions(calc, rng, device, dtype, rtol):
    cells = rng.uniform(-4, 4, (2, *SHAPE)).astype(dtype)
    cells[:, 0, :9] = [0, 1, -1, 0.5, 1.5, 2.5, -0.5, -2.5, 1e-9]
    a, b = (
        write_raster("a.tif", add_nodata(rng, cells[0]), -99),
        write_raster("b.tif", add_nodata(rng, cells[1]), np.nan),
    )
    names = "abs sign ceil floor trunc sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos"
    names += " atan sinh cosh tanh round degrees radians"
    table = {f"{name}(a)": apply_masked(getattr(np, name), a) for name in names.split()}
    for name in ("minimum", "maximum", "atan2", "hypot"):
        table[f"{name}(a, b)"] = apply_masked(getattr(np, name), a, b)
    table |= {
        "a + b": apply_masked(np.add, a, b),
        "a - b": apply_masked(np.subtract, a, b),
        "a * b": apply_masked(np.multiply, a, b),
        "a / b": apply_masked(np.divide, a, b),
        "a // b": apply_masked(np.floor_divide, a, b),
        "a % b": apply_masked(np.mod, a, b),
        "a ** b": apply_masked(np.power, a, b),
        "a ** 3": a**3,
        "a ** -2": apply_masked(lambda a: a**-2, a),
        "a ** 0.5": apply_masked(np.sqrt, a),
        "a ** 0": apply_masked(np.ones_like, a),
        "1 ** a": apply_masked(np.ones_like, a),
        "2 ** a": apply_masked(np.exp2, a),
        "a * 0": apply_masked(np.zeros_like, a),
        "a - a": apply_masked(np.zeros_like, a),
        "a / a": apply_masked(np.divide, a, a),
        "a == a": apply_masked(np.ones_like, a),
        "db(a)": apply_masked(lambda a: 10 * np.log10(a), a),
        "from_db(a)": apply_masked(lambda a: 10 ** (a / 10), a),
        "round(a, 2)": apply_masked(lambda a: np.round(a, 2), a),
        "clip(a, -1, 2.5)": a.clip(-1, 2.5),
        "maximum(a, b, 1)": apply_masked(lambda a, b: np.maximum(a, b).clip(1), a, b),
    }
    assert_expressions_equal(calc, table, "a=a.tif", "b=b.tif", *device, rtol=rtol)


def test_integer_operators(calc, integer_rasters, device):
    a, b = integer_rasters
    table = {
        "a + b": a + b,
        "b - a": b - a,
        "a * b": a * b,
        "-b": -b,
        "~a": ~a,
        "a // b": a // b,
        "b // a": b // a,
        "a % b": a % b,
        "b % a": b % a,
        "a // -3": a // -3,
        "a // 4": a // 4,
        "a % 4": a % 4,
        "100 // a": 100 // a,
        "a ** 3": a**3,
        "a & b": a & b,
        "a | b": a | b,
        "a xor b": a ^ b,
        "xor(a, b, 5)": a ^ b ^ 5,
        "a << 20": a << 20,
        "a << b": a << b,
        "a >> b": a >> b,
        "abs(a)": abs(a),
        "sign(a)": np.sign(a),
        "round(a, -1)": a.round(-1),
        "a == b": a == b,
        "a != b": a != b,
        "a < b": a < b,
        "a <= b": a <= b,
        "a > b": a > b,
        "a >= b": a >= b,
        "a < 2.5": a < 2.5,
        "b > -1": b > -1,
        "b == 300": b == 300,
    }
    assert_expressions_equal(calc, table, "a=a.tif", "b=b.tif", *device)


def test_precedence_literals_and_logic(calc, integer_rasters):
    a, b = integer_rasters
    table = {
        "-a ** 2": -(a**2),
        "a + 2 ** 3 ** 2": a + 512,
        "a - b - 1": a - b - 1,
        "a + b * 2 << 1": (a + b * 2) << 1,
        "a & 3 == 0": (a & 3) == 0,
        "a | b & 6": a | (b & 6),
        "0 < a <= 5": (a > 0) & (a <= 5),
        "a > 0 and b > 2": (a > 0) & (b > 2),
        "a > 0 or b > 2 and a < -9": (a > 0) | ((b > 2) & (a < -9)),
        "not a > 0": a <= 0,
        "~(a > 0)": a <= 0,
        "(a > 5) + (a > 6)": (a > 5).astype(int) + (a > 6),
        "(a > 5) - (a > -6)": (a > 5).astype(int) - (a > -6),
        "a + 0x1F + 0b101 + True": a + 37,
        "a * 2.5e-1": a / 4,
        "a + floor(pi * 100) + floor(e * 10)": a + 341,
        "a < inf": a < np.inf,
        "bool(a)": a != 0,
    }
    assert_expressions_equal(calc, table, "a=a.tif", "b=b.tif")


def test_conditionals(calc, integer_rasters, device):
    a, b = integer_rasters
    masked = np.ma.masked
    table = {
        "where(a > 0, a, b)": where(a > 0, a, b),
        "b if a > 0 else 7": where(a > 0, b, 7),
        "1 if a > 5 else 2 if a > 0 else 3": where(a > 5, 1, where(a > 0, 2, 3)),
        "where(a > 0, a, nodata)": where(a > 0, a, masked),
        "where(b == 0, 0, a // b)": where(b == 0, 0, a // b),
        "where(a > 0, 1, 1)": a * 0 + 1,
        "defined(a)": ~a.mask,
        "undefined(a / b)": (a / b).mask,
        "coalesce(a, b)": where(a.mask, b, a),
        "coalesce(a, b, -1)": where(a.mask, b, a).filled(-1),
        "mask(a, b)": where((b == 1).filled(False), masked, a),
        "mask(a, b, 2, 99)": where((b == 2).filled(False), 99, a),
        "mask(a, b, nodata, 99)": where(b.mask, 99, a),
        "inverse_mask(a, b)": where((b == 1).filled(False), a, masked),
        "inverse_mask(a, b, read=2, write=99)": where((b == 2).filled(False), a, 99),
        "clip(a, -3, b)": np.minimum(np.maximum(a, -3), b),
        "isin(a, [-4, 5, 6])": (a == -4) | (a == 5) | (a == 6),
        "isin(a, 1, 2)": (a == 1) | (a == 2),
        "reclassify(b, {1: 2, 2: 1000})": where(b == 1, 2, where(b == 2, 1000, b)),
        "reclassify(b, {1: nodata}, default=0)": where(b == 1, masked, 0),
        "reclassify(a, [[-inf, 0, 1], [-5, 10, 2]], nodata)": where(
            a < 0, 1, where(a < 10, 2, masked)
        ),
    }
    assert_expressions_equal(calc, table, "a=a.tif", "b=b.tif", *device)


def test_complex_functions(calc, rng, device):
    cells = rng.normal(size=(2, *SHAPE)) + 1j * rng.normal(size=(2, *SHAPE))
    cells[1, 0] = 0
    z = write_raster("z.tif", add_nodata(rng, cells[0].astype(np.complex64)), -99)
    w = write_raster("w.tif", cells[1].astype(np.complex64))
    table = {
        f"{f}(z)": apply_masked(getattr(np, f), z) for f in ("real", "imag", "angle", "conj", "abs")
    }
    table |= {
        "power(z)": abs(z) ** 2,
        "db(w)": apply_masked(lambda w: 20 * np.log10(abs(w)), w),
        "z * conj(w) + 2j": z * w.conj() + 2j,
        "z / w": apply_masked(np.divide, z, w),
        "z ** 2 - 1": z * z - 1,
        "sqrt(z)": apply_masked(np.sqrt, z),
        "exp(1j * real(z))": apply_masked(np.exp, 1j * z.real),
        "complex(imag(z), real(w))": z.imag + 1j * w.real,
        "complex64(real(z))": z.real + 0j,
        "complex128(z)": z,
        "z == conj(z)": z == z.conj(),
        "mean(z, w)": np.ma.stack([z, w]).mean(axis=0),
    }
    assert_expressions_equal(calc, table, "z=z.tif", "w=w.tif", *device, rtol=2e-6, atol=2e-6)


def test_casts_truncate_and_saturate(calc, device):
    values = [-1e30, -300.7, -1.9, 0.9, 127.9, 128, 255.5, 70000.5, 5e9, 1e30]
    a = write_raster("a.tif", make_row([*values, None], float), np.nan)
    table = {"float32(a)": a.astype(np.float32), "float64(a)": a}
    for name in ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"):
        limits = np.iinfo(name)
        cells = [min(max(int(value), limits.min), limits.max) for value in values]
        table[f"{name}(a)"] = make_row([*cells, None], name)
    assert_expressions_equal(calc, table, "a=a.tif", *device)
    for i, expected in enumerate(table.values()):
        assert read_raster(f"r{i}.tif").dtype == expected.dtype


@pytest.mark.parametrize(
    ("dtype", "nodata", "arguments", "result", "has_nodata"),
    [
        ("uint8", None, ["a"], "uint8", False),
        ("uint8", None, ["a > 1"], "uint8", False),
        ("uint8", 0, ["a > 1"], "uint8", True),
        ("uint8", None, ["a + a"], "uint16", False),
        ("uint8", None, ["a - 200"], "int16", False),
        ("uint8", None, ["where(a > 1, a, nodata)"], "uint16", True),
        ("uint8", None, ["uint8(where(a > 1, a, nodata))"], "uint8", False),
        ("uint8", 255, ["a"], "uint8", True),
        ("uint16", None, ["a / (a - 1)"], "float32", True),
        ("int32", None, ["1 / a"], "float64", True),
        ("int32", None, ["a * a"], "int64", False),
        ("float32", None, ["a * 0.1"], "float32", True),
        ("float32", None, ["a * 0.1", "--precision", "double"], "float64", True),
        ("float32", None, ["a + x()"], "float64", True),
    ],
)
def test_result_type_is_inferred_from_the_expression(
    calc, dtype, nodata, arguments, result, has_nodata
):
    write_raster("a.tif", make_row([1, 2, 3], dtype), nodata)
    assert compute_raster(calc, arguments[0], "a=a.tif", *arguments[1:]).dtype == result
    assert (read_properties("out.tif", "nodata") is not None) == has_nodata


def test_64_bit_integers_are_exact(calc, device):
    a = write_raster("a.tif", make_row([2**53 + 1, -(2**62), 2**62 + 1, None], np.int64))
    u = write_raster("u.tif", make_row([2**64 - 1, 2**63, 2**62 + 1, 5], np.uint64))
    table = {
        "a + 1": a + 1,
        "a // 3": a // 3,
        "u // 2": u // np.uint64(2),
        "u % 10": u % np.uint64(10),
        "u > a": make_row([1, 1, 0, None], int),
        "a == 9007199254740992": make_row([0, 0, 0, None], int),
    }
    assert_expressions_equal(calc, table, "a=a.tif", "u=u.tif", *device)


@pytest.mark.parametrize("expression", ["a + a", "a * a", "a << 2", "a ** 2", "sum(a, a)"])
def test_overflowing_64_bits_is_an_error(calc, expression):
    write_raster("a.tif", make_row([3, 2**62 + 1], np.int64))
    assert "float64(" in calc.assert_exit_code(1, expression, "a=a.tif", "-o", "out.tif")


def test_unselected_cells_do_not_overflow(calc):
    write_raster("a.tif", make_row([3, 2**62, None], np.int64), -1)
    assert_rasters_equal(
        compute_raster(calc, "where(a < 9, a * a, 0)", "a=a.tif"), make_row([9, 0, None], int)
    )


def test_scale_and_offset(calc):
    a = write_raster("a.tif", make_row([0, 10, 20, None], np.int16), -1, scales=[0.5], offsets=[3])
    assert_expressions_equal(calc, {"a": a * 0.5 + 3, "raw(a)": a}, "a=a.tif")
    overridden = compute_raster(calc, "a", "a=a.tif", "--input", "a:nodata=10,scale=2,offset=-1")
    assert_rasters_equal(overridden, make_row([-1, None, 39, -3], int))
    assert_rasters_equal(
        compute_raster(calc, "raw(a)", "a=a.tif", "--input", "a:nodata=none"), a.filled(-1)
    )


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
def test_whole_raster_statistics(calc, rng, device, dtype):
    a = write_raster("a.tif", add_nodata(rng, rng.normal(50, 300, SHAPE).astype(dtype)), -9999)
    v = a.compressed().astype(float)
    table = {f"global_{f}(a)": getattr(np, f)(v) for f in ("sum", "mean", "std", "min", "max")}
    table |= {f"global_percentile(a, {q})": np.percentile(v, q) for q in (0, 2.5, 50, 100)}
    table |= {
        "global_count(a)": v.size,
        "global_variance(a)": v.var(),
        "global_variance(a, ddof=1)": v.var(ddof=1),
        "global_mean(a > global_mean(a))": (v > v.mean()).mean(),
    }
    printed = calc.run(f"stack({', '.join(table)})", "a=a.tif", *device).stdout
    np.testing.assert_allclose(np.array(printed.split(), float), list(table.values()), 1e-7)
    actual = compute_raster(calc, "(a - global_mean(a)) / global_std(a)", "a=a.tif", *device)
    assert_rasters_equal(actual, (a - v.mean()) / v.std(), atol=1e-6)


def test_otsu_maximises_the_variance_between_classes(calc, rng):
    cells = np.where(rng.random(SHAPE) < 0.3, rng.normal(70, 20, SHAPE), rng.normal(160, 25, SHAPE))
    a = write_raster("a.tif", cells.clip(0, 255).astype(np.uint8)).data

    def compute_between_class_variance(t):
        return (a > t).mean() * (a <= t).mean() * (a[a > t].mean() - a[a <= t].mean()) ** 2

    assert_rasters_equal(
        compute_raster(calc, "a > global_otsu(a)", "a=a.tif"),
        a > max(np.unique(a)[:-1], key=compute_between_class_variance),
    )


def test_statistics_without_valid_cells(calc):
    a = write_raster("a.tif", make_row([1, 2], np.uint8))
    assert calc.run("global_count(where(a > 5, a, nodata))", "a=a.tif").stdout == "0\n"
    assert compute_raster(calc, "a + global_max(where(a > 5, a, nodata))", "a=a.tif").count() == 0
    assert_rasters_equal(compute_raster(calc, "coalesce(global_mean(a / 0), a)", "a=a.tif"), a)


def test_a_script_with_names_and_comments(calc, integer_rasters):
    a, b = integer_rasters
    Path("script").write_text("# change\r\nd = a - b  # signed\n\nd = d * 2; (d +\n 1)\n")
    assert_rasters_equal(
        compute_raster(calc, "-f", "script", "a=a.tif", "b=b.tif"), (a - b) * 2 + 1
    )


def test_an_expression_may_start_with_a_minus(calc, integer_rasters):
    assert_rasters_equal(compute_raster(calc, "-a + 1", "a=a.tif"), 1 - integer_rasters[0])


def test_an_unused_input_is_not_read(calc, integer_rasters):
    assert_rasters_equal(
        compute_raster(calc, "a", "a=a.tif", "b=b.tif", "c=absent.tif"), integer_rasters[0]
    )


@pytest.mark.parametrize(
    ("expression", "column", "message"),
    [
        ("a +* 2", 3, "expected"),
        ("a ^ 2", 2, "**"),
        ("1 + sqr(a)", 4, "'sqrt'"),
        ("total = a; totl + 1", 11, "'total'"),
        ("a & 1.5", 2, "real"),
        ("a + where(a, 1)", 4, "where"),
        ("a $ 1", 2, ""),
        ("a + 1)", 5, ""),
        ("x1 = a\nx1 + * 2", 5, "expected"),
    ],
)
def test_caret_points_at_the_error_column(calc, integer_rasters, expression, column, message):
    source, caret = calc.assert_exit_code(2, expression, "a=a.tif", "-o", "out.tif").splitlines()
    assert caret.index("^") - source.index(expression.splitlines()[-1]) == column
    assert message in caret[caret.index("^") + 1 :]


@pytest.mark.parametrize(
    "expression",
    [
        "",
        "(a",
        "a[1]",
        "band(a, 0)",
        "percentile(a, a, 101)",
        "max_n(a, a, 0)",
        "a * 1j < 2",
        "std(a, a, dof=1)",
        pytest.param("s = stack(a);" + "s = stack(s, s);" * 40 + "s", id="huge stack"),
        pytest.param("s = [a];" + "s = [s, s];" * 40 + "s", id="huge list"),
        pytest.param("(" * 2000 + "a" + ")" * 2000, id="deep"),
    ],
)
def test_invalid_expression_exits_with_2(calc, integer_rasters, expression):
    calc.assert_exit_code(2, expression, "a=a.tif", "-o", "out.tif")


@pytest.mark.parametrize(
    ("status", "arguments", "message"),
    [
        (1, "a=absent.tif", "absent.tif"),
        (1, "a=absent*.tif", "absent*.tif"),
        (1, "a=text.tif", "text.tif"),
        (2, "a=a.tif --type Real", "Real"),
        (2, "a=a.tif --format Nothing", "Nothing"),
        (2, "a=a.tif --like c", "--like"),
        (2, "a=a.tif --input a:colour=1", "colour"),
        (2, "a=a.tif --input c:scale=1", "c=FILE"),
        (2, "a=a.tif --window 30 0 0 5", "--window"),
        (2, "a=a.tif --window 100 0 5 5", "--window"),
        (2, "a=a.tif --type Byte --nodata 300", "300"),
        (2, "a=a.tif --scale 0", "--scale"),
        (2, "a=a.tif -o other=other.tif", "other"),
    ],
)
def test_invalid_inputs_and_options_are_rejected(calc, integer_rasters, status, arguments, message):
    Path("text.tif").write_text("not a raster")
    assert message in calc.assert_exit_code(status, "a + 1", *arguments.split(), "-o", "out.tif")


def test_function_reference_matches_list_functions(calc):
    page = CHECKOUT / "docs" / "functions.md"
    require(page.exists(), "docs/functions.md is not in the checkout")
    listed = calc.run("--list-functions").stdout
    assert "`sqrt(x)`" in listed
    assert page.read_text().endswith(listed)


@pytest.mark.parametrize(
    ("name", "suggestion"),
    [
        ("sqr", "sqrt"),
        ("Slope", "slope"),
        ("focal_mena", "focal_mean"),
        ("erode", ""),
        ("ndvi", ""),
    ],
)
def test_an_unknown_function_gets_only_a_near_suggestion(calc, name, suggestion):
    advice = f"did you mean '{suggestion}'" if suggestion else "--list-functions"
    assert advice in calc.assert_exit_code(2, f"{name}(1)")
