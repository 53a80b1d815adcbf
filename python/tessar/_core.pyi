from collections.abc import Callable, Mapping, Sequence
from typing import Any

_NamedStrings = Sequence[tuple[str, str]]

version: str
calc_options: dict[str, str]
zonal_options: dict[str, str]
image_options: dict[str, str]
simulate_options: dict[str, str]
compare_options: dict[str, str]
sweep_options: dict[str, str]

class CalcJob:
    def __init__(
        self,
        expression: str,
        options: _NamedStrings,
        files: _NamedStrings,
        constants: str,
        transform: Sequence[float] | None,
        crs: str,
        grids: Sequence[tuple[str, tuple[int, int], Sequence[float], str]],
        is_zonal: bool,
        arrays: Sequence[tuple[str, str, int, bool]],
        shape: tuple[int, int],
        /,
    ) -> None: ...
    def write_outputs(self, arrays: Sequence[object], /) -> str: ...
    def compute_table(self, arrays: Sequence[object], /) -> dict[str, list[Any]]: ...
    def describe_bands(self) -> list[tuple[str, str, str]]: ...
    def compile_expression(self, nodata_mode: int, /) -> dict[str, Any]: ...
    def get_layer_coordinates(self) -> list[dict[str, float | str]]: ...
    def compile_for_gpu_arrays(self) -> bool: ...
    def evaluate_on_gpu(
        self, arrays: Sequence[Sequence[int]], cells: int, mask: int, ordinal: int, stream: int, /
    ) -> None: ...
    def evaluate_into(
        self, arrays: Sequence[object], origin: tuple[int, int], cells: object, mask: object, /
    ) -> None: ...

class OmpSolver:
    def __init__(self, options: _NamedStrings, /) -> None: ...
    def solve_signals(
        self,
        dictionary: object,
        signals: object,
        atoms: int | None,
        tolerance: float | None,
        solution: object,
        /,
    ) -> None: ...

class Projection:
    def __init__(self, options: _NamedStrings, /) -> None: ...
    def plan_projection(
        self, options: _NamedStrings, arrays: Mapping[str, object], echo_shape: Sequence[int], /
    ) -> tuple[list[int], list[int]]: ...
    def apply_projection(self, source: object, target: object, is_forward: bool, /) -> None: ...

def is_crs_compatible(given: str, own: str, is_implied: bool, /) -> bool: ...
def describe_layout(description: str, /) -> dict[str, Any]: ...
def describe_encoding(attributes: str, dtype: str, /) -> dict[str, Any]: ...
def form_images(
    options: _NamedStrings, files: Sequence[str], arrays: Mapping[str, object], report: bool, /
) -> tuple[list[Any], str, int]: ...
def list_scatterers(
    options: _NamedStrings, files: Sequence[str], arrays: Mapping[str, object], report: bool, /
) -> tuple[list[str], list[float], str]: ...
def form_image_stack(
    options: _NamedStrings, arrays: Mapping[str, object], report: bool, /
) -> list[tuple[list[Any], str, int]]: ...
def form_gpu_images(
    options: _NamedStrings,
    address: int,
    shape: Sequence[int],
    strides: Sequence[int],
    ordinal: int,
    stream: int,
    allocate: Callable[[int, int, int], int],
    /,
) -> None: ...
def compare_images(
    options: _NamedStrings, files: Sequence[str], arrays: Mapping[str, object], /
) -> tuple[float, float, float]: ...
def sweep_echo(
    options: _NamedStrings, files: Sequence[str], arrays: Mapping[str, object], report: bool, /
) -> tuple[str, str]: ...
def simulate_echo(
    options: _NamedStrings,
    scatterers: Sequence[tuple[float, float, float, complex]],
    arrays: Mapping[str, object],
    report: bool,
    /,
) -> tuple[Any, str, list[int]]: ...
