"""Times the module tessar beside its peers, in one process and on the same arrays."""

import importlib
import importlib.util
import json
import os
import re
import sys
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import functions
import tessar
import timing

Array = np.ndarray[Any, Any]
Row = dict[str, Any]
CORES = len(os.sched_getaffinity(0))
RNG = np.random.default_rng(1)


def to_host_array(array: Any) -> Array:  # noqa: ANN401
    """Converts a PyTorch or CuPy array, a SciPy sparse matrix or an array-like to a NumPy array."""
    if type(array).__module__.startswith("cupy"):
        return np.asarray(array.get())
    return np.asarray(
        array.cpu()
        if hasattr(array, "cpu")
        else array.toarray()
        if hasattr(array, "toarray")
        else array
    )


def compute_cell_mismatch(expected: Array, actual: Array) -> float:
    """Returns the fraction of cells that differ by more than the tolerance."""
    return float(1 - np.isclose(expected, actual, 1e-4, 1e-4, equal_nan=True).mean())


def compute_signal_mismatch(expected: Array, actual: Array) -> float:
    """Returns the fraction of signals that differ. Rounding can change the atom at a near tie."""
    return float(1 - np.isclose(expected, actual, 1e-3, 1e-3).all(axis=0).mean())


class Comparison:
    """Times several tools, and compares each result with that of the first, which is Tessar."""

    def __init__(self, peers: list[str]) -> None:
        self.peers = peers
        self.rows: list[Row] = []
        self.reference: Array | None = None
        self.compute_mismatch = compute_cell_mismatch
        self.tolerance = 0.0

    def import_peer(self, tool: str, module: str) -> Any:  # noqa: ANN401
        """Returns `module`, or None if `tool` is not selected or not installed."""
        if self.peers and tool.lower() not in self.peers:
            return None
        try:
            return importlib.import_module(module)
        except ImportError:
            self.rows.append({"tool": tool, "skipped": "not installed"})
            return None

    def measure_tool(
        self, tool: str, call: Callable[[], Any], calls: int = 1, on_gpu: bool = False
    ) -> None:
        """Appends a row with the seconds per `call`, timed `calls` at a time, and its mismatch."""
        result = to_host_array(call())
        _, seconds, _ = timing.measure_best_time(lambda: timeit.timeit(call, number=calls))
        row = {
            "tool": tool,
            "seconds": seconds / calls,
            "on_gpu": on_gpu,
            "tolerance": self.tolerance,
        }
        if self.reference is None:
            self.reference = result
        else:
            row["difference"] = self.compute_mismatch(
                self.reference, result.reshape(self.reference.shape)
            )
        self.rows.append(row)


def measure_calc(comparison: Comparison, expression: str, dtype: str, side: str) -> None:
    """Times `expression` in Tessar, numexpr and NumPy, on random arrays of `side` x `side`."""
    shape = (int(side), int(side))
    arrays = {
        name: (RNG.uniform(0.05, 2, shape) * (1 if dtype[0] == "f" else 5000)).astype(dtype)
        for name in "abc"
        if name in expression.replace("(", " ").replace(")", " ").split()
    }
    calls = max(1, min(5000, 20_000_000 // int(side) ** 2))
    comparison.measure_tool("Tessar", lambda: tessar.calc(expression, arrays), calls)
    if numexpr := comparison.import_peer("numexpr", "numexpr"):
        numexpr.set_num_threads(CORES)
        comparison.measure_tool("numexpr", lambda: numexpr.evaluate(expression, arrays), calls)
    if comparison.import_peer("NumPy", "numpy"):
        code = compile(expression, "expression", "eval")
        comparison.measure_tool("NumPy", lambda: eval(code, vars(np), arrays), calls)


def measure_function(comparison: Comparison, line: str) -> None:
    """Times one line of functions.txt: an expression, and optionally its equivalent in a peer."""
    expression, _, peer = line.partition(" | ")
    identifiers = re.findall(r"\w+", expression)
    arrays = {name: make() for name, make in functions.INPUTS.items() if name in identifiers}
    options: dict[str, Any] = {"times": functions.make_times(arrays), **functions.GEOREFERENCING}
    # Peers pad the edge, and round in other ways.
    inside = (..., slice(8, -8), slice(8, -8))
    comparison.compute_mismatch = lambda *both: compute_cell_mismatch(
        *(np.asarray(array[inside] if array.ndim else array) + 0.0 for array in both)
    )
    comparison.tolerance = 1e-4
    comparison.measure_tool("Tessar", lambda: tessar.calc(expression, arrays, **options), 4)
    name = next((name for name in functions.LIBRARIES if f"{name}." in peer), "numpy")
    tool = functions.LIBRARIES.get(name, "NumPy")
    if peer and (library := comparison.import_peer(tool, name.replace("ndimage", "scipy.ndimage"))):
        names = vars(np) | vars(functions) | arrays | {name: library}
        code = compile(peer.removeprefix("~"), "peer", "eval")
        comparison.measure_tool(tool, lambda: eval(code, names), 4)
        if peer.startswith("~"):
            del comparison.rows[-1]["difference"]


def make_gaussian_problem(dtype: str, samples: int, size: int, count: int) -> Iterator[Array]:
    """Yields a random dictionary of `size` atoms and then `count` signals, as unit columns."""
    for columns in (size, count):
        matrix = RNG.standard_normal((columns, samples)).astype(dtype).T
        yield matrix / np.linalg.norm(matrix, axis=0)


def measure_omp(comparison: Comparison, dtype: str, *sizes: str) -> None:
    """Times OMP on the CPU. `sizes`: samples, dictionary size, atoms per signal, signal count."""
    samples, size, atoms, count = map(int, sizes)
    dictionary, signals = make_gaussian_problem(dtype, samples, size, count)
    comparison.compute_mismatch, comparison.tolerance = (
        compute_signal_mismatch,
        0.02 if dtype == "float32" else 0,
    )
    calls = max(1, 50 // count)
    comparison.measure_tool(
        "Tessar", lambda: tessar.omp(dictionary, signals, atoms, device="cpu"), calls
    )
    if spams := comparison.import_peer("SPAMS", "spams"):
        # SPAMS selects the atom that lowers the residual most, so it is only timed.
        comparison.measure_tool(
            "SPAMS", lambda: spams.omp(signals, dictionary, L=atoms, numThreads=CORES), calls
        )
        del comparison.rows[-1]["difference"]
    if models := comparison.import_peer("scikit-learn", "sklearn.linear_model"):
        comparison.measure_tool(
            "scikit-learn",
            lambda: models.orthogonal_mp(
                dictionary, signals, n_nonzero_coefs=atoms, precompute=True
            ),
        )


def measure_gpu_omp(comparison: Comparison, dtype: str, *sizes: str) -> None:
    """Times OMP on GPU tensors against PyTorch. `sizes` are as for `measure_omp`."""
    samples, size, atoms, count = map(int, sizes)
    torch = comparison.import_peer("PyTorch", "torch")
    if not torch or not torch.cuda.is_available():
        comparison.rows = [{"tool": "Tessar", "skipped": "needs PyTorch and a GPU"}]
        return
    from omp_torch import solve_batch_omp

    dictionary, signals = (
        torch.from_numpy(array).cuda()
        for array in make_gaussian_problem(dtype, samples, size, count)
    )

    def run_pytorch() -> Any:  # noqa: ANN401
        coefficients = solve_batch_omp(dictionary.T @ dictionary, signals.T @ dictionary, atoms).T
        torch.cuda.synchronize()
        return coefficients

    comparison.compute_mismatch, comparison.tolerance = compute_signal_mismatch, 0.02
    comparison.measure_tool("Tessar", lambda: tessar.omp(dictionary, signals, atoms), on_gpu=True)
    comparison.measure_tool("PyTorch", run_pytorch, on_gpu=True)


def measure_gpu_calc(comparison: Comparison, expression: str, peer: str = "") -> None:
    """Times whole calls on CuPy arrays, beside the CPU and the CuPy expression `peer`."""
    if not importlib.util.find_spec("cupy") or not importlib.import_module("cupy").is_available():
        comparison.rows = [{"tool": "Tessar", "skipped": "needs CuPy and a GPU"}]
        return
    import gpu_arrays

    arrays = gpu_arrays.make_inputs(expression)
    host_arrays = {name: array.get() for name, array in arrays.items()}
    options: dict[str, Any] = gpu_arrays.GRID
    # Rounding can move a cell across a threshold.
    comparison.tolerance = 1e-4
    comparison.measure_tool(
        "Tessar, cpu", lambda: tessar.calc(expression, host_arrays, device="cpu", **options)
    )

    def run_tessar() -> Any:  # noqa: ANN401
        return gpu_arrays.wait_for_result(tessar.calc(expression, arrays, **options))

    comparison.measure_tool("Tessar, cuda", run_tessar, 10, on_gpu=True)
    comparison.rows[-1]["bytes"] = sum(array.nbytes for array in (*arrays.values(), run_tessar()))
    if peer and comparison.import_peer("CuPy", "cupy"):
        # SciPy's filters mirror the edges, and the peers truncate and round in their own ways.
        inside = np.s_[64:-64, 64:-64]
        comparison.compute_mismatch = lambda expected, actual: float(
            1 - np.isclose(expected[inside], actual[inside], 5e-3, 5e-3, equal_nan=True).mean()
        )
        code = compile(peer, "<peer>", "eval")
        names = vars(gpu_arrays) | arrays
        comparison.measure_tool(
            "CuPy", lambda: gpu_arrays.wait_for_result(eval(code, names)), on_gpu=True
        )


def make_noisy_echo(shape: tuple[int, int], kept: tuple[int, int], scatterer_count: int) -> Array:
    """Returns an echo of off-grid scatterers at an SNR of 20 dB, zero outside `kept` lines."""
    factors = [
        np.exp(2j * np.pi * np.outer(np.arange(size), RNG.uniform(-0.25, 0.25, scatterer_count)))
        for size in shape
    ]
    echo = factors[0] * RNG.uniform(0.3, 1, scatterer_count) @ factors[1].T
    echo += echo.std() / np.sqrt(200) * (RNG.normal(size=shape) + 1j * RNG.normal(size=shape))
    echo[RNG.permutation(shape[0])[kept[0] :]] = 0
    echo[:, RNG.permutation(shape[1])[kept[1] :]] = 0
    return np.asarray(echo, np.complex64)


def measure_gpu_image(comparison: Comparison, name: str) -> None:
    """Times whole calls of tessar.image on a CuPy array, beside the same call on the CPU."""
    if not importlib.util.find_spec("cupy"):
        comparison.rows = [{"tool": "Tessar", "skipped": "needs CuPy and a GPU"}]
        return
    import gpu_arrays

    host_echo = make_noisy_echo((1024, 512), (1024, 512) if name == "complete" else (900, 450), 330)
    if name == "stack":
        host_echo = np.stack([np.roll(host_echo, shift, 0) for shift in range(16)])
    echo = gpu_arrays.copy_to_gpu(host_echo)
    options_by_name: dict[str, dict[str, Any]] = {
        "published": {"atoms": 100},
        "stack": {"atoms": 100},
        "strength": {"strength": 40},
    }
    options = options_by_name.get(name, {})
    comparison.compute_mismatch = lambda expected, actual: float(
        np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    )
    # In noise, rounding changes an atom or a model at a near tie.
    comparison.tolerance = 1e-4 if name in ("complete", "strength") else 0.05
    comparison.measure_tool("Tessar, cpu", lambda: tessar.image(host_echo, device="cpu", **options))
    wait = gpu_arrays.wait_for_result
    comparison.measure_tool(
        "Tessar, cuda", lambda: wait(tessar.image(echo, **options)), 10, on_gpu=True
    )
    if name == "complete" and (cupy := comparison.import_peer("CuPy", "cupy")):
        comparison.measure_tool(
            "CuPy", lambda: wait(cupy.fft.fftshift(cupy.fft.ifft2(echo))), 10, on_gpu=True
        )


def measure_dask(comparison: Comparison, name: str) -> None:
    """Times the function `name`, slope or focal_mean, on a Dask array against xarray-spatial."""
    import dask.array as da
    import xarray as xr

    axis = 30.0 * np.arange(8192)
    heights = (300 * np.sin(axis / 900)[:, None] * np.cos(axis / 700)).astype("f4")
    heights += RNG.random(heights.shape, "f4")
    dem = xr.DataArray(
        da.from_array(heights, 2048, name=False), {"y": -axis, "x": axis}, ("y", "x")
    )
    # The peer leaves the edge empty.
    comparison.compute_mismatch = lambda expected, actual: float(
        1 - np.isclose(expected, actual, 1e-4, 1e-3)[1:-1, 1:-1].mean()
    )
    comparison.measure_tool("Tessar", lambda: tessar.calc(f"{name}(dem)", dem=dem).compute())
    if spatial := comparison.import_peer("xarray-spatial", "xrspatial"):
        peer = spatial.slope if name == "slope" else spatial.focal.mean
        comparison.measure_tool("xarray-spatial", lambda: peer(dem).compute())


def measure_cpp_equivalent(comparison: Comparison, name: str) -> None:
    """Times the call `name` with the arguments that python_cases.cpp uses from C++."""
    echo = tessar.simulate(size=(1024, 512), snr=20)
    if name == "image":
        comparison.measure_tool(
            "Python", lambda: tessar.image(echo, keep="88%", atoms=100, device="cpu")
        )
    elif name == "omp":
        comparison.measure_tool("Python", lambda: tessar.omp(echo.T, echo.T, 32, device="cpu"))
    else:
        a = tessar.calc("float32(col() + row())", a=np.zeros((8192, 8192), "u1"))
        comparison.measure_tool("Python", lambda: tessar.calc("sqrt(a) * 2 + a", a=a))


def main(result: str, peers: str, kind: str, *arguments: str) -> None:
    """Runs the benchmark `kind` with the comma-separated `peers`, and writes JSON to `result`."""
    comparison = Comparison(peers.split(",") if peers else [])
    kinds: dict[str, Callable[..., None]] = {
        "calc": measure_calc,
        "function": measure_function,
        "omp": measure_omp,
        "omp-gpu": measure_gpu_omp,
        "calc-gpu": measure_gpu_calc,
        "image-gpu": measure_gpu_image,
        "dask": measure_dask,
        "cpp": measure_cpp_equivalent,
    }
    kinds[kind](comparison, *arguments)
    Path(result).write_text(json.dumps(comparison.rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
