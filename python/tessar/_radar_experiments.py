"""tessar.compare and tessar.sweep."""

import csv
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tessar import _core
from tessar._geometry import convert_geometry, convert_matrix, copy_to_numpy
from tessar._messages import UsageError
from tessar._options import Path, Quantity, convert_options, get_paths, is_path
from tessar._radar_axes import is_data_array, read_echo_axes

_TEXT_COLUMNS = ("method", "chosen", "device")
_INTEGER_COLUMNS = ("trial", "seed", "bursts", "frequencies", "azimuth_atoms", "range_atoms")


class Comparison(NamedTuple):
    """The difference between an image and a reference image.

    Attributes:
        relative_error_db: 20 log10(|image - reference| / |reference|), and -300 for equal images.
        correlation: From 0 to 1. It ignores a common gain and phase.
        histogram_cosine: The similarity of the histograms of magnitude, which ignores positions.
    """

    relative_error_db: float
    correlation: float
    histogram_cosine: float


def compare(
    image: Any,
    reference: Any,
    *,
    variable: str | None = None,
    preview: Path | None = None,
    range: tuple[float, float] | str | None = None,
    report: Path | None = None,
    overwrite: bool = False,
    device: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    resume: bool = False,
    quiet: bool = False,
    no_cluster: bool = False,
) -> Comparison:
    """Measures the difference between an image and a reference, as `sar-cs-image compare` does.

    Args:
        image: An array, or a path as "FILE" or "FILE:VARIABLE". NaN and masked pixels count as 0.
        reference: The same, with the shape of `image`. Two arrays may be volumes or stacks, and the
            dimensions of two DataArrays are matched by name.
        variable: The variable to read from a file that has several.
        preview: A PNG file to plot the difference in.
        report: A JSON file for the report.
        range, overwrite, device, threads, memory, resume, quiet, no_cluster: See `tessar.image`.

    Returns:
        The relative error in dB, the correlation and the histogram cosine.

    Raises:
        UsageError: An option is invalid, or two arrays differ in shape.
        IoError: A file cannot be read or written, or changes during the call.
        Error: The shape of a file differs, or `reference` is all zero.
        TypeError: An array does not contain numbers.
    """
    keywords = dict(locals())
    sources = {name: keywords.pop(name) for name in ("image", "reference")}
    if all(map(is_data_array, sources.values())) and set(image.dims) == set(reference.dims):
        sources["reference"] = reference.transpose(*image.dims)
    pixels = {
        f"<{name}>": np.atleast_2d(copy_to_numpy(name, value))
        for name, value in sources.items()
        if not is_path(value)
    }
    shapes = [array.shape for array in pixels.values()]
    if len(set(shapes)) > 1:
        raise UsageError(f"image and reference must have one shape, but have {shapes}")
    arrays = {
        name: convert_matrix(name, array.reshape(-1, array.shape[-1]), 0)
        for name, array in pixels.items()
    }
    files = [(get_paths(value) or [f"<{name}>"])[0] for name, value in sources.items()]
    options = convert_options(keywords, _core.compare_options)
    return Comparison(*_core.compare_images(options, files, arrays))


def _join_settings(keyword: str, value: Any, none_text: str) -> str | None:
    """Returns one setting or several as a comma-separated list, with `none_text` for each None.

    A tuple of two is one setting, a pair for the two axes, if `tessar.image` takes such a pair.
    """
    if value is None:
        return None
    is_pair = isinstance(value, tuple) and len(value) == 2 and keyword in ("keep", "atoms")
    is_single = is_pair or isinstance(value, str) or not isinstance(value, Iterable)
    texts = []
    for setting in [value] if is_single else value:
        if keyword == "keep" and isinstance(setting, int | np.integer):
            raise UsageError(f"keep={value!r}: expected fractions such as 0.5, and 1.0 to keep all")
        options = convert_options({keyword: setting}, _core.image_options)
        texts.append(options[0][1] if options else none_text)
    return ",".join(texts)


def _parse_cell(column: str, text: str) -> str | int | float | None:
    if column in _TEXT_COLUMNS:
        return text
    return (int if column in _INTEGER_COLUMNS else float)(text) if text else None


def sweep(
    echo: Any,
    *,
    variable: str | None = None,
    frequency_axis: str | None = None,
    range_compressed: bool = False,
    conjugate: bool = False,
    bursts: tuple[int | None, int | None] | str | None = None,
    raw: tuple[str, int] | str | None = None,
    background: Path | ArrayLike | None = None,
    burst_index: Path | ArrayLike | None = None,
    frequency_index: Path | ArrayLike | None = None,
    size: tuple[int, int] | str | None = None,
    index_base: int | None = None,
    azimuth_matrix: Path | ArrayLike | None = None,
    range_matrix: Path | ArrayLike | None = None,
    start_frequency: Quantity | None = None,
    frequency_step: Quantity | None = None,
    frequencies: Path | ArrayLike | None = None,
    angle_step: Quantity | None = None,
    prf: Quantity | None = None,
    fmcw_slope: Quantity | None = None,
    sample_rate: Quantity | None = None,
    keep: Iterable[float | tuple[float, float]] | float | str | None = None,
    snr: Iterable[float | None] | Quantity | None = None,
    method: Iterable[str] | str | None = None,
    atoms: Iterable[int | tuple[int, int] | None] | int | str | None = None,
    reference: Path | ArrayLike | None = None,
    trials: int | None = None,
    seed: int | None = None,
    output: Path | None = None,
    images: Path | None = None,
    preview: Path | None = None,
    range: tuple[float, float] | str | None = None,
    report: bool | Path = False,
    overwrite: bool = False,
    device: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    resume: bool = False,
    quiet: bool = False,
    no_cluster: bool = False,
) -> Any:
    """Measures each method's error and time on a subsampled echo, as `sar-cs-image sweep` does.

    It runs each combination of `keep`, `snr`, `method` and `atoms`. Each of those takes one setting
    as `image` does, a list of settings, or the command's text such as "20:90:10".

    Args:
        echo: A complex matrix with a row for each burst, a path, or a list of paths to join.
        variable, frequency_axis, range_compressed, conjugate, bursts, raw, background: See `image`.
        burst_index, frequency_index, size, index_base, azimuth_matrix, range_matrix: See `image`.
        start_frequency, frequency_step, frequencies, angle_step, prf, fmcw_slope, sample_rate:
            The axes of the plotted images; see `image`.
        keep: Fractions to keep of both axes, or tuples of (bursts, frequencies) fractions. The
            default is [0.3, 0.5, 0.7, 0.9].
        snr: Signal-to-noise ratios in dB, with None for no added noise, which is the default.
        method: The methods. The default is ["fft", "omp", "joint"].
        atoms: OMP's atoms per line, or tuples of (azimuth, range), with None for cross-validation.
        reference: The clean image to compare with. The default is the image of the whole echo.
        trials: The number of runs of each combination. The default is 5.
        seed: The random seed of the first trial. The default is 0.
        output: A CSV file that also receives the table.
        images: A PNG file for each combination's first image.
        preview: A PNG file for charts of the error and the time.
        range, report, overwrite, device, threads, memory, resume, quiet, no_cluster: See `image`.

    Returns:
        A list with a dict for each run, whose keys are the CSV file's columns; `pandas.DataFrame`
        accepts it. An empty cell is None. With `report=True`, the pair of the list and the report.

    Raises:
        UsageError: An option is invalid, or does not fit the echo.
        IoError: A file cannot be read or written.
        OutOfMemoryError: A method does not fit in `memory`.
        DeviceError: The requested GPU is unavailable or has failed.
        TypeError: An array does not contain numbers.
    """
    keywords = {**locals(), "report": report if is_path(report) else None}
    del keywords["echo"]
    for keyword, none_text in (("keep", ""), ("snr", "none"), ("method", ""), ("atoms", "auto")):
        keywords[keyword] = _join_settings(keyword, keywords[keyword], none_text)
    if is_data_array(echo):
        echo = read_echo_axes(echo, keywords).data
    arrays = convert_geometry(keywords, _core.sweep_options)
    files = get_paths(echo) or ["<echo>"]
    if not get_paths(echo):
        arrays["<echo>"] = convert_matrix("echo", echo, np.nan)
    options = convert_options(keywords, _core.sweep_options)
    table, report_json = _core.sweep_echo(options, files, arrays, report is True)
    runs = [
        {column: _parse_cell(column, text) for column, text in row.items()}
        for row in csv.DictReader(table.splitlines())
    ]
    return (runs, json.loads(report_json)) if report is True else runs
