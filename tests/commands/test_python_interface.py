"""The Python functions' signatures, docstrings, exception classes and spelling of options."""

import inspect
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import tessar
from tessar import _core

ECHO = np.ones((4, 4), complex)
CELLS = np.ones((2, 3))


def get_option_keywords(function, excluded=()):
    """Maps the command-line spelling of each parameter of `function` to its inspect.Parameter."""
    return {
        name.rstrip("_").replace("_", "-"): parameter
        for name, parameter in inspect.signature(function).parameters.items()
        if name not in excluded
    }


CALC_KEYWORDS = get_option_keywords(
    tessar.calc, ("expression", "inputs", "out", "transform", "crs", "named_inputs")
)
LAUNCHER_FLAGS = {"hosts", "interface"}
# These are not keywords of calc, so that they remain available as the names of inputs.
CALC_FLAGS_ONLY = {
    "file",
    "shape",
    "size",
    "halo",
    "quiet",
    "no-cluster",
    "resume",
} | LAUNCHER_FLAGS
ZONAL_KEYWORDS = get_option_keywords(
    tessar.zonal, ("expression", "inputs", "transform", "crs", "named_inputs")
)
ZONAL_FLAGS_ONLY = CALC_FLAGS_ONLY | {"output", "format", "co", "report", "overwrite"}


@pytest.mark.parametrize(
    ("keywords", "table", "flags_only"),
    [
        (CALC_KEYWORDS, _core.calc_options, CALC_FLAGS_ONLY),
        (get_option_keywords(tessar.image, ["echo"]), _core.image_options, LAUNCHER_FLAGS),
        (ZONAL_KEYWORDS, _core.zonal_options, ZONAL_FLAGS_ONLY),
        (get_option_keywords(tessar.simulate), _core.simulate_options, LAUNCHER_FLAGS),
        (get_option_keywords(tessar.sweep, ["echo"]), _core.sweep_options, LAUNCHER_FLAGS),
        (
            get_option_keywords(tessar.compare, ["image", "reference"]),
            _core.compare_options,
            LAUNCHER_FLAGS,
        ),
    ],
)
def test_signatures_match_the_option_table(keywords, table, flags_only):
    assert keywords.keys() == table.keys() - flags_only
    for name in keywords.keys() - {"report", "target", "zones"}:
        annotation = str(keywords[name].annotation)
        assert (keywords[name].annotation in (bool, bool | None)) == (table[name] == "flag"), name
        assert "PathLike" in annotation or table[name] not in ("path", "matrix"), name
        assert not keywords[name].default, name


@pytest.mark.parametrize(
    "function",
    [
        tessar.calc,
        tessar.image,
        tessar.simulate,
        tessar.omp,
        tessar.backproject,
        tessar.project,
        tessar.compare,
        tessar.sweep,
        tessar.scatterers,
        tessar.open,
        tessar.zonal,
    ],
)
def test_docstrings_describe_every_parameter(function):
    labels = re.findall(r"^    \**([\w, ]+):", inspect.getdoc(function), re.MULTILINE)
    assert set(inspect.signature(function).parameters) <= set(", ".join(labels).split(", "))


@pytest.mark.parametrize(
    "name", ["calc", "image", "simulate", "compare", "sweep", "omp", "scatterers", "open", "zonal"]
)
def test_the_manual_shows_each_signature(name):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    signature = re.search(rf"^    tessar\.{name}\((.*?)\)$", page, re.MULTILINE | re.DOTALL)[1]
    parameters = inspect.signature(getattr(tessar, name)).parameters
    assert re.findall(r"(?<![=\w\"])\w+", signature) == list(parameters)


@pytest.mark.parametrize("name", sorted(CALC_KEYWORDS.keys() - {"output"}))
def test_each_calc_keyword_sets_the_option_of_its_name(name):
    keyword = CALC_KEYWORDS[name].name
    with pytest.raises(tessar.UsageError, match=f"^{keyword} is an option"):
        tessar.calc("1", **{keyword: CELLS})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"keep": 1.5}, 'keep="150%": expected'),
        ({"index_base": 2}, "index_base=2: expected"),
        ({"velocity": True}, "velocity=True: expected a value"),
        ({"focused": True, "keep": 0.5}, "focused=True excludes keep="),
        ({"angle_step": 0.1}, "needs start_frequency="),
    ],
)
def test_errors_name_keywords(keywords, message):
    with pytest.raises(tessar.UsageError) as caught:
        tessar.image(ECHO, **keywords)
    assert message in str(caught.value)
    assert "--" not in str(caught.value)


def test_the_report_names_keywords():
    _, report = tessar.simulate(size=(8, 8), report=True)
    assert "start_frequency=" in " ".join(report["notes"])


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="atomz"):
        tessar.image(ECHO, atomz=3)


@pytest.mark.parametrize(
    ("call", "error_class", "builtin_class"),
    [
        (lambda: tessar.calc("a +", a=CELLS), tessar.UsageError, ValueError),
        (lambda: tessar.calc("a", a="missing.tif"), tessar.IoError, OSError),
        (lambda: tessar.image("missing.npy"), tessar.IoError, OSError),
        (
            lambda: tessar.simulate(size="999x999", memory="1M"),
            tessar.OutOfMemoryError,
            MemoryError,
        ),
        (lambda: tessar.omp(CELLS, CELLS, device="cuda:999"), tessar.DeviceError, RuntimeError),
        (lambda: tessar.calc("a * a", a=np.array([2**40])), tessar.Error, RuntimeError),
    ],
)
def test_each_kind_of_error_has_its_class(call, error_class, builtin_class):
    with pytest.raises(tessar.Error) as caught:
        call()
    assert caught.type is error_class
    assert isinstance(caught.value, builtin_class)
    # Dask sends a worker's exception to the client.
    assert repr(pickle.loads(pickle.dumps(caught.value))) == repr(caught.value)
