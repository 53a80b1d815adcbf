"""OMP on the CPU as a researcher would implement it, in NumPy, scikit-learn or SPAMS."""

import os
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version

import numpy as np

from omp_problems import Array, Solver


def solve_batch_omp(gram: Array, first: Array, count: int) -> Array:
    """Batch OMP (Rubinstein, Zibulevsky and Elad, 2008) on a few problems at once.

    Row p of `gram` holds all atoms' products with atom p, and `first` the first correlations.
    """
    problems = np.arange(len(first))
    correlations = first.copy()
    directions = np.empty((len(first), count, first.shape[1]), first.dtype)
    chosen = np.empty((len(first), count), np.intp)
    for step in range(count):
        atom = chosen[:, step] = np.abs(correlations).argmax(axis=1)
        projections = directions[problems, :step, atom].conj()
        direction = gram[atom] - np.matmul(projections[:, None], directions[:, :step])[:, 0]
        inverse_length = direction[problems, atom].real ** -0.5
        direction *= inverse_length[:, None]
        directions[:, step] = direction
        direction *= (correlations[problems, atom] * inverse_length)[:, None]
        correlations -= direction
    normal = gram[chosen[:, None], chosen[..., None]]
    right_sides = np.take_along_axis(first, chosen, axis=1)[..., None]
    weights = np.zeros_like(first)
    np.put_along_axis(weights, chosen, np.linalg.solve(normal, right_sides)[..., 0], axis=1)
    return weights


def solve_with_numpy(threads: int, atoms: Array, signals: Array, count: int) -> Array:
    """Returns each signal's OMP weights for `count` atoms, solved in batches on a thread pool."""
    adjoint = atoms.conj().T
    gram = atoms @ adjoint
    # Batches whose directions stay in the cache are the fastest.
    batch = max(4, min(128, 800_000 // (count * len(atoms))))
    parts = [signals[start : start + batch] for start in range(0, len(signals), batch)]
    with ThreadPoolExecutor(threads) as pool:
        return np.vstack(
            list(pool.map(lambda part: solve_batch_omp(gram, part @ adjoint, count), parts))
        )


def make_complex_solver(real_solver: Callable[[Array, Array, int], Array]) -> Solver:
    """Adapts `real_solver` to complex data, as a real problem of twice the size and atom count."""

    def solve_complex(atoms: Array, signals: Array, count: int) -> Array:
        real_atoms = np.block([[atoms.real, atoms.imag], [-atoms.imag, atoms.real]])
        parts = real_solver(real_atoms, np.hstack([signals.real, signals.imag]), 2 * count)
        weights: Array = parts[:, : len(atoms)] + 1j * parts[:, len(atoms) :]
        return weights

    return solve_complex


def load_peer(peer: str) -> tuple[str, Solver]:
    """Returns a peer's name with its version, and its solver."""
    cores = len(os.sched_getaffinity(0))
    if peer == "scikit-learn":
        from sklearn.linear_model import orthogonal_mp_gram

        warnings.filterwarnings("ignore", "Orthogonal matching pursuit ended prematurely")
        return f"scikit-learn {version(peer)}", make_complex_solver(
            lambda atoms, signals, count: (
                orthogonal_mp_gram(atoms @ atoms.T, atoms @ signals.T, n_nonzero_coefs=count).T
            )
        )
    if peer == "spams":
        import spams

        def solve_with_spams(atoms: Array, signals: Array, count: int) -> Array:
            # Without `eps` at float32's precision, SPAMS continues past an exact fit and loses it.
            lengths = np.linalg.norm(signals, axis=1, keepdims=True)
            coefficients = spams.omp(
                (signals / lengths).T, atoms.T, L=count, eps=1e-5, numThreads=cores
            )
            weights: Array = coefficients.toarray().T * lengths
            return weights

        return "SPAMS", make_complex_solver(solve_with_spams)
    if peer == "numpy-threads":
        return f"NumPy {np.__version__}, {cores} threads", partial(solve_with_numpy, cores)
    return f"NumPy {np.__version__}", partial(solve_with_numpy, 1)
