"""Converts keyword arguments to option values, by the types in the library's option tables."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tessar._messages import UsageError

Path = str | os.PathLike[str]
Quantity = float | str
"""A number in the documented unit, or a string with its own unit, such as "9.5GHz"."""
OptionValues = tuple[tuple[str, str], ...]
"""Pairs of an option's name in the table and a value for its parser."""

_SEPARATORS = {"dimensions": "x", "fraction": "x", "interval": ":"}


def is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


def get_paths(value: Any) -> list[str]:
    """Returns the paths if `value` is a path or a list of paths, and otherwise an empty list."""
    items = value if isinstance(value, (list, tuple)) else [value]
    return [os.fspath(item) for item in items] if all(map(is_path, items)) else []


def is_instance(value: object, module_name: str, class_name: str) -> bool:
    """Like `isinstance`, but never imports the module."""
    module = sys.modules.get(module_name)
    return module is not None and isinstance(value, getattr(module, class_name))


def _format_value(value: Any, value_type: str) -> str:
    """Returns `value` in the syntax that the parser of `value_type` expects."""
    if is_path(value):
        return str(os.fspath(value))
    if value_type == "cell_type":
        return str(np.dtype(value).name)
    if value_type == "fraction" and isinstance(value, float | np.floating):
        return f"{100 * value:g}%"
    if isinstance(value, Sequence | np.ndarray):
        item_type = "interval" if value_type == "list" else value_type
        return _SEPARATORS.get(value_type, ",").join(
            "" if item is None else _format_value(item, item_type) for item in value
        )
    return str(value)


def _has_ambiguous_one(value: Any) -> bool:
    """Returns whether `value` is a sequence with both a fraction and the integer 1."""
    items = list(value) if isinstance(value, list | tuple) else []
    return any(isinstance(item, float | np.floating) for item in items) and any(
        isinstance(item, int | np.integer) and item == 1 for item in items
    )


def _format_values(keyword: str, value: Any, value_type: str) -> Iterator[str]:
    """Yields one string for each time that the option is set."""
    if isinstance(value, bool | np.bool_):
        if value and value_type != "flag":
            raise UsageError(f"{keyword}=True: expected a value")
        yield from ["true"] if value else []
    elif value_type == "fraction" and _has_ambiguous_one(value):
        raise UsageError(
            f"{keyword}={value!r}: 1 may be a count or a fraction; write 1.0 to keep all"
        )
    elif not isinstance(value, Mapping):
        yield _format_value(value, value_type)
    elif value_type == "input_settings":
        for name, settings in value.items():
            yield from (f"{name}:{key}={setting}" for key, setting in settings.items())
    else:
        yield from (f"{name}={_format_value(item, value_type)}" for name, item in value.items())


def get_option_name(keyword: str) -> str:
    """Converts a keyword such as "start_frequency" or "from_" to its name in the table."""
    return keyword.rstrip("_").replace("_", "-")


def convert_options(keywords: Mapping[str, object], types: Mapping[str, str]) -> OptionValues:
    """Converts `keywords` by `types`, a table of `_core`. None and False leave an option unset."""
    return tuple(
        (name, text)
        for keyword, value in keywords.items()
        if value is not None
        for name in [get_option_name(keyword)]
        for text in _format_values(keyword, value, types[name])
    )
