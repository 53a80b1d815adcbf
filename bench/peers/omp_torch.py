"""Batch OMP in PyTorch, replayed as a CUDA graph.

In its favour, its dictionaries, Gram matrices and lists of occupied signals are made beforehand.
"""

import statistics
from collections.abc import Sequence

import torch

from omp_problems import Array, get_measured_samples, make_dictionaries


def solve_batch_omp(gram: torch.Tensor, correlations: torch.Tensor, count: int) -> torch.Tensor:
    """As omp_solvers.solve_batch_omp, on all problems at once. Overwrites `correlations`."""
    problems = torch.arange(len(correlations), device=correlations.device)
    directions = correlations.new_empty(len(correlations), count, correlations.shape[1])
    chosen, coefficients = [], []
    for step in range(count):
        atom = correlations.abs().argmax(dim=1)
        projections = directions[problems, :step, atom].conj_physical()
        direction = torch.baddbmm(
            gram[atom][:, None], projections[:, None], directions[:, :step], alpha=-1
        )
        inverse_length = direction[problems, 0, atom].real.rsqrt()[:, None]
        torch.mul(direction[:, 0], inverse_length, out=directions[:, step])
        chosen.append(atom)
        coefficients.append(correlations.gather(1, atom[:, None]) * inverse_length)
        correlations.addcmul_(directions[:, step], coefficients[-1], value=-1)
    # The directions' entries at the chosen atoms are the conjugate of the Cholesky factor.
    support = torch.stack(chosen, dim=1)
    factor = directions.gather(2, support[:, None].expand(-1, count, -1)).conj_physical()
    weights = torch.linalg.solve_triangular(factor, torch.stack(coefficients, dim=1), upper=True)
    return torch.zeros_like(correlations).scatter_(1, support, weights[..., 0])


def measure_imaging(
    echo: Array, sensing_matrices: Sequence[Array | None], count: int
) -> tuple[str, Array, float, float]:
    """Returns the peer's name, its image, its median GPU seconds, and the total of all replays."""
    samples = torch.from_numpy(get_measured_samples(echo)).cuda()
    passes = []
    for unit_atoms, lengths in make_dictionaries(echo, sensing_matrices):
        atoms = torch.from_numpy(unit_atoms).cuda()
        adjoint = atoms.mH.resolve_conj()
        passes.append((adjoint, atoms @ adjoint, torch.from_numpy(lengths).cuda()))
    occupied: list[torch.Tensor] = []

    def form_image() -> torch.Tensor:
        signals = samples
        for index, (adjoint, gram, norms) in enumerate(passes):
            if index == len(occupied):
                occupied.append(signals.any(dim=1).nonzero().ravel())
            rows = occupied[index]
            scenes = signals.new_zeros(len(signals), len(gram))
            scenes[rows] = solve_batch_omp(gram, signals[rows] @ adjoint, count) / norms
            signals = scenes.T
        image: torch.Tensor = torch.fft.fftshift(signals)
        return image

    form_image()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        image = form_image()
    times: list[float] = []
    while len(times) < 3 or (len(times) < 11 and sum(times) < 2):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1e3)
    name = f"PyTorch {torch.__version__.split('+')[0]}, graph"
    return name, image.cpu().numpy(), statistics.median(times), sum(times)
