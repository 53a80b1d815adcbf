"""The signal model in NumPy and double precision: the tests' independent reference."""

import numpy as np

SPEED_OF_LIGHT = 299_792_458


def generate_noise(shape, rng):
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


def generate_sparse_image(shape, count, rng):
    """Returns a complex image with `count` nonzero cells at random positions."""
    image = np.zeros(shape, complex)
    cells = rng.choice(image.size, count, replace=False)
    image.flat[cells] = rng.uniform(0.1, 1, count) * np.exp(2j * np.pi * rng.random(count))
    return image


def generate_off_grid_echo(shape, count, rng, snr_db=20):
    """Returns the noisy echo of `count` scatterers that lie between the image's cells."""
    along, across = (
        np.exp(-2j * np.pi * np.arange(side)[:, None] * rng.uniform(-0.3, 0.3, count))
        for side in shape
    )
    echo = (along * generate_noise(count, rng)) @ across.T
    return echo + generate_noise(shape, rng) * echo.std() * 10 ** (-snr_db / 20) / 2**0.5


def compute_echo(image):
    """Returns the noiseless, fully sampled echo of `image`."""
    return np.fft.fft2(np.fft.ifftshift(image))


def form_zero_filled_image(echo):
    return np.fft.fftshift(np.fft.ifft2(np.nan_to_num(echo)))


def select_random_lines(side, fraction, rng):
    """Returns a boolean mask of length `side` with a random `fraction` of it set."""
    return rng.permutation(side) < int(side * fraction)


def insert_gaps(echo, bursts, frequencies):
    """Returns `echo` with NaN outside the boolean masks `bursts` and `frequencies`."""
    return np.where(np.outer(bursts, frequencies), echo, np.nan)


def subsample_echo(echo, fraction, rng):
    """Keeps a random `fraction` of the bursts and of the frequencies. The rest becomes NaN."""
    return insert_gaps(echo, *(select_random_lines(side, fraction, rng) for side in echo.shape))


def make_dft_matrix(size):
    return np.fft.fft(np.eye(size))


def solve_omp(dictionary, signal, count):
    """Returns OMP's coefficients, by least squares at each step. Ties go to the first atom."""
    unit = dictionary / np.linalg.norm(dictionary, axis=0)
    chosen, weights, residual = [], [], signal
    while len(chosen) < count and residual.any():
        scores = np.abs(residual.conj() @ unit)
        chosen.append(np.argmax(scores >= (1 - 1e-9) * scores.max()))
        weights = np.linalg.lstsq(dictionary[:, chosen], signal)[0]
        residual = signal - dictionary[:, chosen] @ weights
    scene = np.zeros(dictionary.shape[1], complex)
    scene[chosen] = weights
    return scene


def solve_separable_omp(samples, azimuth_dictionary, range_dictionary, azimuth_atoms, range_atoms):
    """Returns the image from OMP along range for each burst, then along azimuth for each cell."""
    profiles = np.array([solve_omp(range_dictionary, burst, range_atoms) for burst in samples])
    scene = np.array([solve_omp(azimuth_dictionary, cell, azimuth_atoms) for cell in profiles.T])
    return np.fft.fftshift(scene.T)


def form_l1_image(echo, steps=150):
    """Fills the echo's gaps by L1 minimization (FISTA) on a 2x grid, and returns its image."""
    rows, columns = echo.shape
    grid = np.pad(echo, ((0, rows), (0, columns)), constant_values=np.nan).astype(np.complex64)
    known, now = ~np.isnan(grid), np.zeros_like(grid)
    before, peak = now, float(abs(np.fft.ifft2(np.nan_to_num(grid))).max())
    for step, level in enumerate(np.geomspace(0.3, 2e-4, steps).tolist()):
        scene = np.fft.ifft2(np.where(known, grid, now + step / (step + 3) * (now - before)))
        scene *= 1 - level * peak / np.maximum(abs(scene), level * peak)
        before, now = now, np.fft.fft2(scene)
    return form_zero_filled_image(np.where(known, grid, now)[:rows, :columns])


def compute_entropy(image):
    """Returns the Shannon entropy of the image's normalized power. A sharper image has less."""
    fractions = abs(image[image != 0]).astype(float) ** 2
    fractions /= fractions.sum()
    return -(fractions * np.log(fractions)).sum()


def compute_error(image, truth):
    """Returns the L2 norm of the difference, relative to that of `truth`."""
    assert image.shape == truth.shape
    return np.linalg.norm(image - truth) / np.linalg.norm(truth)


def compute_error_db(image, truth):
    return 20 * np.log10(compute_error(image, truth))
