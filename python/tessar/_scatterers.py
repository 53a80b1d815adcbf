"""tessar.scatterers."""

import inspect
import json
from typing import Any

import numpy as np

from tessar import _core
from tessar._messages import UsageError
from tessar._options import Path, is_path
from tessar._radar import convert_image_arguments, image
from tessar._radar_axes import is_data_array, read_echo_axes


def scatterers(
    echo: Any, *, points: int | None = None, report: bool | Path = False, **options: Any
) -> Any:
    """Fits point scatterers with continuous positions to an echo, as `--scatterers` does.

    Args:
        echo: One echo, as for `image`.
        points: The number of scatterers. By default, the fit stops at the noise level.
        report: True also returns the report as a dict; a path writes it as JSON.
        options: Any keyword of `image`, such as the radar's settings, a geometry or a mask.

    Returns:
        A structured array of float64 with a record for each scatterer, strongest first. Its fields
        are the columns of the CSV list, and `simulate` takes it as a target. With `report=True`,
        the pair of the array and the report.

    Raises:
        UsageError: An option is invalid, or does not fit the echo.
        IoError: A file cannot be read or written.
        OutOfMemoryError: The fit does not fit in `memory`.
        DeviceError: The requested GPU is unavailable or has failed.
        TypeError: A keyword is unknown, or an array does not contain numbers.
    """
    arguments = inspect.signature(image).bind(echo, points=points, **options)
    arguments.apply_defaults()
    keywords = {**arguments.kwargs, "report": report if is_path(report) else None}
    if is_data_array(echo):
        echo = read_echo_axes(echo, keywords).data
    values, files, arrays, is_stack = convert_image_arguments(echo, keywords)
    if is_stack:
        raise UsageError("echo is a stack of echoes; make one call for each")
    names, cells, report_json = _core.list_scatterers(values, files, arrays, report is True)
    table = np.array(cells, np.float64).view([(name, np.float64) for name in names])
    return (table, json.loads(report_json)) if report is True else table
