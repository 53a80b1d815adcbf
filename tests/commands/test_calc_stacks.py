"""Reducers, and the ways to bind and pair stacks."""

import functools
import resource
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from rasters import (
    GRID,
    Affine,
    add_nodata,
    assert_expressions_equal,
    assert_rasters_equal,
    compute_raster,
    make_row,
    write_raster,
)


def reduce_each_cell(s, function):
    """Applies `function` to each cell's valid values. Returns NaN where there are too few."""

    def reduce_valid(values):
        values = values[~np.isnan(values)]
        try:
            return float(function(values)) if values.size else np.nan
        except IndexError:
            return np.nan

    return np.apply_along_axis(reduce_valid, 0, s.astype(float).filled(np.nan))


def sort_by_frequency(values, sign):
    """Returns the distinct `values`: rarest first if `sign` is 1, most frequent first if -1."""
    counts = Counter(values.tolist())
    return sorted(counts, key=lambda value: (sign * counts[value], value))


REDUCERS = {
    "sum(s)": np.sum,
    "min(s)": np.min,
    "max(s)": np.max,
    "mean(s)": np.mean,
    "median(s)": np.median,
    "percentile(s, 0)": np.min,
    "percentile(s, 37.5)": lambda v: np.percentile(v, 37.5),
    "percentile(s, q=100)": np.max,
    "variance(s)": np.var,
    "std(s)": np.std,
    "variance(s, ddof=1)": lambda v: v.var(ddof=1) if v.size > 1 else np.nan,
    "std(s, ddof=1)": lambda v: v.std(ddof=1) if v.size > 1 else np.nan,
    "variety(s)": lambda v: len(set(v)),
    "majority(s)": lambda v: sort_by_frequency(v, -1)[0],
    "majority(s, rank=2)": lambda v: sort_by_frequency(v, -1)[1],
    "minority(s)": lambda v: sort_by_frequency(v, 1)[0],
    "minority(s, rank=3)": lambda v: sort_by_frequency(v, 1)[2],
    "max_n(s, 2)": lambda v: np.sort(v)[-2],
    "min_n(s, 2)": lambda v: np.sort(v)[1],
    "pick(s, argmax(s))": np.max,
}


def write_constant(name, value):
    """Writes the file `name` as a 1 x 2 int16 raster of `value`, and returns its cells."""
    return write_raster(name, make_row([value, value], np.int16))


def get_first_cells(cells):
    """Returns the top-left cell of each layer."""
    return cells[:, 0, 0].tolist()


@pytest.mark.parametrize(
    ("layers", "dtype", "nodata_fraction"),
    [(3, "int16", 0.3), (5, "uint8", 0), (6, "int64", 0.4), (24, "float32", 0.5), (70, "f8", 0.3)],
)
def test_reducers_skip_nodata(calc, rng, device, layers, dtype, nodata_fraction):
    cells = rng.integers(0, 7, (layers, 7, 19)) - (0 if dtype == "uint8" else 3)
    s = add_nodata(rng, (cells / 4 if dtype[0] == "f" else cells).astype(dtype), nodata_fraction)
    s.mask[:, 0, 0] = nodata_fraction > 0
    write_raster("s.tif", s, 99 if nodata_fraction else None)
    table = {expression: reduce_each_cell(s, function) for expression, function in REDUCERS.items()}
    table["count(s)"] = s.count(axis=0)
    table["product(s[:4])"] = reduce_each_cell(s[:4], np.prod)
    for name in ("argmin", "argmax"):
        table[f"{name}(s)"] = np.ma.array(getattr(s, name)(axis=0), mask=s.mask.all(axis=0))
    assert_expressions_equal(calc, table, "s=s.tif", *device, rtol=1e-6, atol=1e-7)


def test_layers_folds_and_broadcasting(calc, rng):
    names = ["B02", "B04", "B08", "QA"]
    cells = add_nodata(rng, rng.integers(0, 6, (4, 7, 9), np.uint8), 0.1)
    s = write_raster("s.tif", cells, 255, descriptions=names, photometric="MINISBLACK").astype(int)
    index = np.ma.masked_greater(s[0], 3)
    picked = np.take_along_axis(s, index.filled(0)[None], 0)[0]
    table = {
        "s[0]": s[0],
        "s[-1]": s[3],
        "sum(s[1:3])": s[1:3].sum(axis=0),
        "band(s, 2)": s[1],
        "band(s, 'B08')": s[2],
        "s - s[0]": s - s[0],
        "s - min(s)": s - s.min(axis=0),
        "stack(s[3], s[:2])": s[[3, 0, 1]],
        "max(s[0], s[2], 3)": s[[0, 2]].max(axis=0).filled(0).clip(3),
        "pick(s, s[0])": np.ma.masked_where(index.mask, picked),
        "fold(s, '-')": functools.reduce(np.subtract, s),
        "fold(s, '*')": functools.reduce(np.multiply, s),
        "fold(s, 'xor')": functools.reduce(np.bitwise_xor, s),
    }
    assert_expressions_equal(calc, table, "s=s.tif")
    printed = calc.run("global_sum(s)", "s=s.tif").stdout.split()
    assert list(map(float, printed)) == s.sum(axis=(1, 2)).tolist()


@pytest.mark.parametrize(
    ("arguments", "order"),
    [
        ("s=in/*.tif", [1, 2, 3]),
        ("s=in/[ac].tif", [1, 3]),
        ("s=i?/?.tif", [1, 2, 3]),
        ("s=in/c.tif in/a.tif", [3, 1]),
        ("s=in/c.tif,in/a.tif", [3, 1]),
        ("s=in/c.tif s=in/b.tif", [3, 2]),
    ],
)
def test_stack_binding_syntaxes(calc, arguments, order):
    for name, value in [("b", 2), ("c", 3), ("a", 1)]:
        write_constant(f"in/{name}.tif", value)
    assert get_first_cells(compute_raster(calc, "s", *arguments.split())) == order


@pytest.mark.parametrize("name", ["a,b.tif", "a[1].tif", "a b.tif", "a=b.tif", "a:b.tif", "é.tif"])
def test_special_characters_in_a_file_name_are_literal(calc, name):
    a = write_constant("plain.tif", 4)
    Path("plain.tif").rename(name)
    assert_rasters_equal(compute_raster(calc, "a", f"a={name}"), a)


@pytest.mark.parametrize(
    "masks",
    [
        ["q/z_20240105.tif", "q/a_20240210.tif"],
        ["q/z_2024-01-05.tif", "q/a_2024-02-10.tif"],
        ["q/z.A2024005.tif", "q/a.A2024041.tif"],
        ["q/z_20240105T101010_20240210.tif", "q/a_20240210T101010_20240105.tif"],
        ["q/LC09_L2SP_190031_20240105_20240301.tif", "q/LC08_L2SP_190031_20240210_20240301.tif"],
        ["z20240105/q.tif", "a20240210/q.tif"],
    ],
)
def test_stacks_pair_by_date(calc, masks):
    write_constant("r_20240105.tif", 1), write_constant("r_20240210.tif", 2)
    write_constant(masks[0], 10), write_constant(masks[1], 20)
    assert get_first_cells(compute_raster(calc, "r + q", "r=r_*.tif", "q=*/*.tif")) == [11, 22]


def test_layers_of_one_day_and_layers_without_dates_pair_in_order(calc):
    for i, tile in enumerate("xy", 1):
        (
            write_constant(f"r_20240105_{tile}.tif", i),
            write_constant(f"q_20240105_{tile}.tif", 10 * i),
        )
        write_constant(f"u_{tile}.tif", 100 * i)
    inputs = ["r=r_*.tif", "q=q_*.tif", "u=u_*.tif"]
    assert get_first_cells(compute_raster(calc, "r + q + u", *inputs)) == [111, 222]
    lines = calc.run("r + q", *inputs, "--explain").stdout.splitlines()
    assert any("r_20240105_y" in line and "q_20240105_y" in line for line in lines)


@pytest.mark.parametrize("days", [(1, 3), (1, 3, 4), (1,)])
def test_unpaired_scene_is_named_in_the_error(calc, days):
    for day in (1, 2) if len(days) == 1 else (1, 2, 3):
        write_constant(f"r_2024010{day}.tif", day)
    for day in days:
        write_constant(f"q_2024010{day}.tif", day)
    result = calc.run_unchecked("max(r * q)", "r=r_*.tif", "q=q_*.tif", "-o", "out.tif")
    assert result.returncode != 0
    assert "r_20240102.tif" in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "path,time\nb.tif,2024-02-10\na.tif,2024-01-05\n",
        "time;path\r\n2024/02/10;b.tif\r\n2024/1/5;a.tif\r\n",
        "path\ttime\nb.tif\t20240210\na.tif\t20240105",
        '\ufeffPath, Time\n"b.tif", 2024-02-10T10:30:00Z\n"a.tif", 2024-01-05 10:30\n\n',
        "Scenes of 2024\n\npath,cloud,time\nb.tif,3,2024-02-10\na.tif,5,2024-01-05\n",
    ],
)
def test_csv_list_sets_dates_and_relative_paths(calc, text):
    write_constant("in/a.tif", 1), write_constant("in/b.tif", 2)
    write_constant("q_20240105.tif", 10), write_constant("q_20240210.tif", 20)
    Path("in/list.csv").write_text(text, encoding="utf-8")
    assert sorted(get_first_cells(compute_raster(calc, "s + q", "s=in/list.csv", "q=q_*.tif"))) == [
        11,
        22,
    ]


def test_csv_list_sets_scale_and_offset(calc):
    write_constant("a.tif", 4), write_constant("b.tif", 4)
    Path("list.csv").write_text("path,scale,offset\na.tif,0.5,-1\nb.tif,,10\n")
    assert get_first_cells(compute_raster(calc, "stack(s, raw(s))", "s=list.csv")) == [1, 14, 4, 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,time\na.tif,2024-13-45\n", "2024-13-45"),
        ("path,scale\na.tif,big\n", "big"),
        ("path\nabsent.tif\n", "absent.tif"),
        ("path\n", "list.csv"),
    ],
)
def test_invalid_csv_list_is_rejected(calc, text, message):
    write_constant("a.tif", 1)
    Path("list.csv").write_text(text)
    assert message in calc.assert_exit_code(1, "max(s)", "s=list.csv", "-o", "out.tif")


def test_several_multi_band_files_need_a_band(calc, rng):
    s = rng.integers(0, 256, (3, 2, 4, 5), np.uint8)
    for i, cells in enumerate(s):
        write_raster(f"s{i}.tif", cells, descriptions=["red", "nir"])
    assert "band(" in calc.assert_exit_code(2, "max(s)", "s=s?.tif", "-o", "out.tif")
    assert "band(" in calc.assert_exit_code(2, "max(s * 2)", "s=s?.tif", "-o", "out.tif")
    expected = (s[:, 1].astype(int) - s[:, 0]).max(axis=0)
    assert_rasters_equal(
        compute_raster(calc, "max(band(s, 'nir') - band(s, 1))", "s=s?.tif"), expected
    )


def test_a_thousand_files_with_256_descriptors(calc, rng):
    kinds = np.ma.stack(
        [
            write_raster(f"k{i}.tif", add_nodata(rng, rng.integers(0, 999, (9, 9), "i2")), -1)
            for i in range(11)
        ]
    )
    chosen = rng.integers(0, 11, 1000)
    for i, kind in enumerate(chosen):
        shutil.copy(f"k{kind}.tif", f"s{i:04}.tif")
    s = kinds[chosen]
    actual = compute_raster(
        calc,
        "stack(median(s), sum(s), count(s), argmax(s))",
        "s=s*.tif",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
    )
    assert_rasters_equal(
        actual, np.ma.stack([np.ma.median(s, 0), s.sum(0), s.count(0), s.argmax(0)])
    )


def test_deep_stack_of_mixed_files_under_a_memory_limit(calc, rng):
    s = add_nodata(rng, rng.integers(0, 200, (12, 300, 530), np.uint8))
    for i, layer in enumerate(s):
        dtype = ["uint8", "int16", "float32"][i % 3]
        options = {"tiled": i % 2 == 0, "compress": "deflate" if i < 6 else None}
        write_raster(f"s{i:02}.tif", layer.astype(dtype), None if i == 4 else 255, **options)
    expected = np.ma.stack([np.ma.median(s, axis=0), s.sum(axis=0)])
    assert_rasters_equal(
        compute_raster(calc, "stack(median(s), sum(s))", "s=s*.tif", "--memory", "2M"), expected
    )


def test_a_sentinel_2_composite_is_one_command(calc, rng, device):
    red = add_nodata(rng, rng.integers(1, 9000, (5, 40, 60), np.uint16), 0.1)
    scl = rng.integers(3, 10, (5, 20, 30), np.uint8)
    for day in range(5):
        scene = f"T33SVV_2024060{day + 1}T100031"
        write_raster(f"{scene}_B04_10m.tif", red[day].filled(0))
        write_raster(f"{scene}_SCL_20m.tif", scl[day], transform=GRID * Affine.scale(2))
    actual = compute_raster(
        calc,
        "median(where(isin(scl, [4, 5, 6]), red, nodata))",
        *["red=*_B04_10m.tif", "scl=*_SCL_20m.tif", "--like", "red", *device],
        *["--input", "red:nodata=0,scale=0.0001,offset=-0.1"],
    )
    clear = np.isin(scl, [4, 5, 6]).repeat(2, axis=1).repeat(2, axis=2)
    assert_rasters_equal(
        actual, np.ma.median(np.ma.masked_where(~clear, red * 1e-4 - 0.1), axis=0), atol=2e-7
    )


def test_stacks_of_different_lengths_are_rejected(calc):
    write_raster("a.tif", np.ones((2, 2), np.uint8))
    assert "no partner" in calc.assert_exit_code(
        1, "stack(a, a) + stack(a, a, a)", "a=a.tif", "--stats"
    )
