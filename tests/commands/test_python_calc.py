"""tessar.calc on NumPy arrays and on files."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tessar
from rasters import (
    GRID,
    UTM,
    add_nodata,
    assert_rasters_equal,
    read_properties,
    read_raster,
    write_polygons,
    write_raster,
)

pytestmark = pytest.mark.usefixtures("calc")


def test_arithmetic_widens_and_conditions_are_boolean(rng):
    a, b = rng.integers(0, 256, (2, 40, 50), "uint8")
    total = tessar.calc("a - b", a=a, b=b)
    assert type(total) is np.ndarray
    np.testing.assert_array_equal(total, a.astype("int16") - b, strict=True)
    np.testing.assert_array_equal(
        tessar.calc("(a > 9) & (b < 99)", a=a, b=b), (a > 9) & (b < 99), strict=True
    )
    np.testing.assert_array_equal(tessar.calc("~m", m=a > 9), a <= 9, strict=True)
    np.testing.assert_array_equal(tessar.calc("a & 1", a=a), a & 1, strict=True)


@pytest.mark.parametrize("dtype", [*"?bBhHiIqQefdFD", ">f4", ">i2"])
def test_any_type_in_any_layout(rng, dtype):
    cells = rng.integers(0, 100, (3, 70, 90)).astype(dtype)
    packed = np.zeros(cells.shape, [("pad", "u1"), ("cells", dtype)])
    packed["cells"] = cells
    views = (
        cells[1],
        cells[1].T,
        cells[::-1, ::-2, 5::3],
        cells.transpose(2, 0, 1),
        cells[0, 3],
        cells[0, :, 3],
        packed["cells"],
        np.broadcast_to(cells[0, 0], (4, 90)),
    )
    for view in views:
        np.testing.assert_array_equal(
            tessar.calc("a * 2 + 1", a=view), view.astype(complex) * 2 + 1
        )


def test_numbers_and_rows_broadcast(rng):
    a = rng.random((6, 7), "float32")
    result = tessar.calc("a * k + r + c", a=a, k=np.float64(2), r=a[0], c=a[:, :1])
    np.testing.assert_array_equal(result, a * 2 + a[0] + a[:, :1], strict=True)
    assert tessar.calc("k ** 2 * z", k=-3, z=1 - 2j) == 9 - 18j
    assert np.isnan(tessar.calc("a + k", a=a, k=np.nan)).all()
    np.testing.assert_array_equal(tessar.calc("min(a, k)", a=a, k=np.inf), a)


def test_masks_propagate_to_the_result(rng):
    s = add_nodata(rng, rng.integers(-9, 9, (3, 30, 40), "int8"), 0.5)
    assert_rasters_equal(tessar.calc("s * 3", s=s[:, ::-1]), s[:, ::-1] * 3)
    assert_rasters_equal(tessar.calc("median(s)", s=s), np.ma.median(s, 0))
    assert_rasters_equal(tessar.calc("max(s)", s=list(s)), s.max(0))
    assert_rasters_equal(
        tessar.calc("a // b", a=s.data[0], b=s.data[1]), np.ma.array(s.data[0]) // s.data[1]
    )
    assert tessar.calc("global_mean(a)", a=s[0]) == pytest.approx(s[0].mean())
    assert tessar.calc("global_mean(a)", a=np.ma.masked_all((2, 2))) is np.ma.masked
    assert np.isnan(tessar.calc("1 / a", a=np.zeros(3))).all()


def test_a_repeated_call_reads_new_cells_and_keeps_earlier_results(rng):
    arrays = rng.random((3, 20, 30))
    for text, expected in {
        "a * 2": arrays * 2,
        "a - global_min(a)": arrays - arrays.min((1, 2), keepdims=True),
    }.items():
        np.testing.assert_array_equal([tessar.calc(text, a=a) for a in arrays], expected)
    for level in (1, 2):
        write_raster("a.tif", np.full((2, 2), level, "uint8"))
        assert (tessar.calc("a", a="a.tif") == level).all()


def test_out_receives_the_cells(rng):
    a, out = rng.random((2, 5, 6))
    tessar.calc("a + 1", a=a, out=out)
    np.testing.assert_array_equal(out, a + 1)
    for invalid in (a, out.T, out.astype("f4")):
        with pytest.raises(ValueError, match=r"^out "):
            tessar.calc("a + 1", a=a, out=invalid)


@pytest.mark.parametrize(
    "expression", ["slope(a)", "focal_median(a, circle(2)) + y()", "fill(a)", "multilook(a, 2, 3)"]
)
def test_arrays_and_files_match_the_command(calc, rng, expression):
    a = write_raster("a.tif", add_nodata(rng, rng.random((50, 60), "float32")), -1)
    calc.run(expression, "a=a.tif", "-o", "expected.tif")
    assert_rasters_equal(tessar.calc(expression, a=Path("a.tif")), read_raster("expected.tif"))
    assert_rasters_equal(
        tessar.calc(expression, a=a, transform=GRID, crs=UTM), read_raster("expected.tif")
    )
    tessar.calc(
        expression, a=a, transform=GRID, crs=UTM, output="out.tif", co={"COMPRESS": "DEFLATE"}
    )
    assert_rasters_equal(read_raster("out.tif"), read_raster("expected.tif"))
    assert read_properties("out.tif", "crs", "transform") == read_properties(
        "expected.tif", "crs", "transform"
    )


def test_keywords_apply_the_options(rng):
    a = write_raster("a.tif", rng.integers(0, 9, (20, 30), "uint8"))
    write_polygons("p.json", [([(2, 3), (12, 3), (12, 9), (2, 9)], {})])
    assert_rasters_equal(
        tessar.calc("a + b", a="a.tif", b=a.data, window=(1, 2, 5, 4)), 2 * a[2:6, 1:6]
    )
    assert_rasters_equal(tessar.calc("a", a="a.tif", clip="p.json"), a[3:9, 2:12])
    assert_rasters_equal(
        tessar.calc("sum(s)", s=["a.tif", "a.tif"], input={"s": {"nodata": 0}}, threads=1),
        2 * np.ma.masked_equal(a, 0),
    )
    assert tessar.calc("-like", {"like": a.data}, type=np.float64).dtype == np.float64
    assert "mean" in tessar.calc("a", a=a, output="b.tif", stats=True)
    with pytest.raises(tessar.Error, match=r"b\.tif exists.*overwrite=True"):
        tessar.calc("a", a=a, output="b.tif")


def test_errors_and_warnings_use_python_classes():
    a = np.full((2, 3), 200, "uint8")
    for expression, inputs, message in (
        ("a + * 2", {"a": a}, r"a \+ \* 2\n    \^"),
        ("a + b", {"a": a}, "b"),
        ("a + b", {"a": a, "b": a.T}, "not on one grid"),
        ("a", {"a": a[None, None]}, "4 axes"),
        ("a", {"a": a[:0]}, "no cells"),
        ("a", {"a": a, "threads": 0}, "^threads=0: expected an integer"),
        ("a * scale", {"a": a, "scale": 2}, "goes in a dict"),
    ):
        with pytest.raises(ValueError, match=message):
            tessar.calc(expression, **inputs)
    with pytest.raises(TypeError, match="not a raster"):
        tessar.calc("a", a=np.array(["text"]))
    with pytest.raises(tessar.Error, match=r"none\.tif"):
        tessar.calc("a", a="none.tif")
    with pytest.raises(tessar.Error, match="overflows"):
        tessar.calc("a * a", a=np.array([2**40]))
    with pytest.warns(tessar.TessarWarning, match="6 cells") as caught:
        assert (tessar.calc("a * 2", a=a, type="uint8") == 255).all()
    assert caught[0].filename == __file__


def test_notes_go_to_the_log(caplog):
    with caplog.at_level(logging.INFO, "tessar"):
        tessar.simulate(size=(8, 8))
    assert "start_frequency=" in caplog.text
    assert "--" not in caplog.text


def test_concurrent_calls_are_independent(rng):
    arrays = rng.random((64, 100, 100))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda a: tessar.calc("a * 3 - 1", a=a), arrays))
    np.testing.assert_array_equal(results, arrays * 3 - 1)


def generate_long_calls():
    """Yields calls that would each take minutes."""
    cells = np.broadcast_to(np.random.default_rng(0).random(20_000, "f4"), (20_000, 20_000))
    yield lambda: tessar.calc("focal_median(a, circle(60))", a=cells, output="never.tif")
    yield lambda: tessar.calc("focal_median(a, circle(60))", a=cells)
    yield lambda: tessar.image(tessar.simulate(size="2048x2048", snr=0), keep=0.9, atoms=1500)
    square = np.random.default_rng(0).standard_normal((2000, 4000), "f4")
    yield lambda: tessar.omp(square[:, :2000], square[:, 2000:], 2000)


@pytest.mark.parametrize("job", range(4))
def test_the_gil_is_released_and_sigint_cancels_the_job(job):
    call = list(generate_long_calls())[job]

    def send_interrupt():
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGINT)

    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=send_interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        call()
    signal.signal(signal.SIGINT, previous_handler)
    assert not list(Path().iterdir())
    assert tessar.calc("a + 1", a=np.ones(1)) == 2


def test_global_statistics_keep_double_precision():
    assert tessar.calc("global_mean(a)", a=np.array([[1e6 + 0.25, 1e6 + 0.3125]])) == 1e6 + 0.28125
    assert tessar.calc("global_sum(a)", a=np.array([[2**24, 1]])) == 2**24 + 1
    assert tessar.calc("global_count(a)", a=np.ones((3, 4))) * 100 == 1200


def test_a_list_of_numbers_with_a_raster_is_a_constant():
    a = np.arange(12).reshape(3, 4)
    np.testing.assert_array_equal(
        tessar.calc("isin(a, k)", a=a, k=[1, 2, 3, 9]), np.isin(a, [1, 2, 3, 9])
    )
    assert tessar.calc("a * 2", a=[1, 2]).tolist() == [2, 4]


@pytest.mark.parametrize(
    ("expression", "keywords", "message"),
    [
        ("a - mean(a)", {}, "global_mean"),
        ("slope(a)", {}, "no cell size"),
        ("slope(a)", {"transform": tuple(GRID)[:6]}, "Affine"),
        ("slope(a)", {"transform": (-85, 0.125, 0, 37, 0, -0.125)}, "may be in degrees"),
        ("a", {"ouput": "a.tif"}, "ouput is not an option"),
        ("a", {"nodata": -9999}, "input="),
    ],
)
def test_misleading_arguments_are_rejected(expression, keywords, message):
    with pytest.raises(tessar.UsageError, match=message):
        tessar.calc(expression, a=np.ones((4, 5)), **keywords)


def test_a_forked_process_writes_compressed_output(rng):
    a = rng.integers(0, 9, (1500, 1500), "uint8")
    tessar.calc("a", a=a, output="parent.tif", co={"COMPRESS": "LZW"})
    options = {"a": a, "output": "child.tif", "co": {"COMPRESS": "LZW"}}
    child = multiprocessing.get_context("fork").Process(
        target=tessar.calc, args=["a"], kwargs=options
    )
    child.start()
    child.join(60)
    child.kill()
    assert_rasters_equal(read_raster("child.tif"), a)


def test_a_repeated_call_reads_its_times_again():
    layers = np.arange(2.0).reshape(2, 1, 1)
    for expected, dates in enumerate(["2024-02-01\n2024-03-01", "2024-01-01\n2024-02-01"]):
        Path("d.csv").write_text(dates)
        assert tessar.calc("mean(select(s, months=[2]))", s=layers, times="d.csv") == expected


def test_a_complex_number_keeps_its_type_and_its_infinity():
    result = tessar.calc("a + k", a=np.ones(2, "f4"), k=complex(1, np.inf))
    assert (result.dtype, result[0]) == ("c8", complex(2, np.inf))
