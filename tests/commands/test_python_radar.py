"""tessar.image, tessar.simulate and tessar.omp."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp

import model
import tessar


def test_stack_gives_the_image_of_each_echo(rng):
    full = [model.generate_off_grid_echo((24, 20), 3, rng) for _ in range(3)]
    stack = np.stack([full[0], *(model.subsample_echo(echo, 0.8, rng) for echo in full[1:])])
    for options in ({"strength": 20}, {"atoms": 3, "frequency_axis": "rows", "upsample": 2}):
        images, reports = tessar.image(stack[::-1], report=True, **options)
        for echo, image, report in zip(stack[::-1], images, reports, strict=True):
            expected, expected_report = tessar.image(echo, report=True, **options)
            assert np.array_equal(image, expected)
            assert report["kept"] == expected_report["kept"]
    for options in ({"frames": 8}, {"output": "image.npy"}):
        with pytest.raises(tessar.UsageError, match="applies to a single echo"):
            tessar.image(stack, **options)
    with pytest.raises(tessar.UsageError, match="without echoes"):
        tessar.image(stack[:0])
    stack[2] = 0
    with pytest.raises(tessar.Error, match=r"echo 2: .*zero or missing"):
        tessar.image(stack, method="fft")


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_image_of_cuda_arrays_matches_the_cpu(rng, library):
    module = pytest.importorskip(library)
    if not module.cuda.is_available():
        pytest.skip("needs a GPU")
    echo = model.subsample_echo(model.generate_off_grid_echo((48, 40), 4, rng), 0.8, rng)
    stack = np.stack([echo, 2j * echo[::-1]]).astype("complex64")
    selections = [
        (lambda cells: cells[0], {"strength": 30, "taper": "hann"}),
        (lambda cells: cells[1, ::2].T, {"method": "fft", "frequency_axis": "rows"}),
        (lambda cells: cells[0].conj(), {"method": "fft", "frames": (32, 8)}),
        (lambda cells: cells, {"strength": 30}),
        (lambda cells: cells[0], {"method": "fft", "bursts": (4, 40)}),
    ]
    stream = module.cuda.Stream()
    with stream if library == "cupy" else module.cuda.stream(stream):
        resident = module.asarray(stack) if library == "cupy" else module.from_numpy(stack).cuda()
        for select, options in selections:
            image = tessar.image(select(resident), **options)
            assert type(image) is type(resident)
            actual = image.get() if library == "cupy" else image.cpu().numpy()
            expected = tessar.image(select(stack), device="cpu", **options)
            assert actual.shape == expected.shape
            assert model.compute_error(actual, expected) < 1e-3


def test_image_matches_the_command_in_any_layout(sar, rng):
    echo = model.subsample_echo(model.generate_off_grid_echo((48, 40), 6, rng), 0.7, rng)
    expected = sar.image(echo)
    wide = np.zeros((96, 40), complex)
    wide[::-2] = echo
    masked = np.ma.array(np.where(echo == 0, 99, echo), mask=echo == 0)
    for argument in (
        echo,
        np.asfortranarray(echo),
        wide[::-2],
        masked,
        echo.astype(">c8"),
        echo.tolist(),
        Path("echo.npy"),
    ):
        np.testing.assert_array_equal(tessar.image(argument), expected.image, strict=True)
    _, report = tessar.image(echo, report=True)
    assert report.keys() == expected.report.keys()
    assert report["expected_error_db"] == expected.report["expected_error_db"]


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ({"keep": 0.75, "atoms": (5, 7), "seed": 3}, "--keep 75% --atoms 5x7 --seed 3"),
        ({"keep": (30, 20), "method": "fft", "autofocus": False}, "--keep 30x20 --method fft"),
        (
            {"frames": (16, 8), "bursts": (8, None), "taper": "hann"},
            "--frames 16:8 --bursts 8: --taper hann",
        ),
        (
            {"frequency_axis": "rows", "range_compressed": True},
            "--frequency-axis rows --range-compressed",
        ),
    ],
)
def test_keywords_match_the_flags(sar, rng, options, arguments):
    echo = model.generate_off_grid_echo((48, 40), 6, rng)
    np.testing.assert_array_equal(
        tessar.image(echo, **options), sar.image(echo, *arguments.split()).image
    )


def test_indices_masks_and_matrices_are_arrays(rng):
    scene = model.generate_sparse_image((32, 24), 3, rng)
    echo, bursts = model.compute_echo(scene), rng.permutation(32)[:20]
    mixing = model.generate_noise((20, 32), rng)
    mask = np.isin(np.indices(echo.shape)[0], bursts)
    for image in (
        tessar.image(echo[bursts], burst_index=bursts, size=(32, 24), atoms=3),
        tessar.image(echo, mask=mask, atoms=3),
        tessar.image(mixing @ echo, azimuth_matrix=mixing, atoms=3),
    ):
        assert model.compute_error(image, scene) < 1e-4


def test_output_files_are_also_written(sar):
    echo = tessar.simulate("point", size=(16, 8), output="echo.npy")
    image = tessar.image(echo, output="image.npy", preview="image.png", report="report.json")
    np.testing.assert_array_equal(np.load("echo.npy"), echo)
    np.testing.assert_array_equal(np.load("image.npy"), image)
    assert len(list(Path().iterdir())) == 4


def test_a_real_echo(sar, radar):
    path = radar / "mig25.mat"
    np.testing.assert_array_equal(
        tessar.image(path, keep="70%"), sar.image(path, "--keep", "70%").image
    )


def test_simulate_accepts_names_and_rows(sar):
    Path("points.csv").write_text("1,2,3,90\n-4,0.5,1,0\n")
    for target, argument in (("ship", "ship"), ("points.csv", [(1, 2, 3, 90), (-4, 0.5, 1, 0)])):
        sar.run(
            "simulate",
            "--target",
            target,
            "--size",
            "32x16",
            "--snr",
            9,
            "-o",
            "e.npy",
            "--overwrite",
        )
        np.testing.assert_allclose(
            tessar.simulate(argument, size=(32, 16), snr=9), np.load("e.npy"), atol=1e-5
        )


def test_errors_name_the_invalid_argument():
    echo = np.ones((4, 4), complex)
    for call, message in (
        (lambda: tessar.image(echo.real), "no complex matrix"),
        (lambda: tessar.image(echo[None, None]), "4 axes"),
        (lambda: tessar.image(echo[:0]), "no complex matrix"),
        (lambda: tessar.image(echo, output="{name}.npy"), "only on the command line"),
        (lambda: tessar.image(echo, mask=np.ones((3, 4))), "must have the echo's shape"),
        (lambda: tessar.simulate([(1, np.nan)]), "rows of range"),
        (lambda: tessar.omp(echo, echo[1:]), "a row for each sample"),
        (lambda: tessar.omp(echo, echo, 0), "at least 1"),
        (lambda: tessar.omp(echo, echo * np.nan), "NaN"),
        (lambda: tessar.omp(echo, np.ma.masked_all((4, 1))), "masked"),
    ):
        with pytest.raises(tessar.Error, match=message):
            call()


@pytest.mark.parametrize(("dtype", "atol"), [("float32", 1e-4), ("float64", 1e-12)])
def test_omp_matches_scikit_learn(rng, device, dtype, atol):
    dictionary = rng.standard_normal((512, 2048)).astype(dtype)
    dictionary /= np.linalg.norm(dictionary, axis=0)
    signals = rng.standard_normal((512, 6)).astype(dtype)
    for keywords, sklearn_keywords in (
        ({"atoms": 64}, {"n_nonzero_coefs": 64}),
        ({"tolerance": 300}, {"tol": 300}),
    ):
        amplitudes = tessar.omp(dictionary, signals, device=device[1], **keywords)
        assert amplitudes.dtype == dtype
        np.testing.assert_allclose(
            amplitudes,
            orthogonal_mp(dictionary.astype(float), signals.astype(float), **sklearn_keywords),
            atol=atol,
        )
    assert np.count_nonzero(tessar.omp(dictionary, signals[:, 0])) == 204


def test_omp_on_complex_atoms_of_any_length_and_layout(rng, device):
    dictionary = (model.generate_noise((90, 40), rng) * rng.uniform(0.1, 9, (90, 1))).T[::-1, ::2]
    signals = rng.integers(-9, 9, (40, 5))
    expected = np.transpose([model.solve_omp(dictionary, signal, 9) for signal in signals.T])
    np.testing.assert_allclose(
        tessar.omp(dictionary, signals, 9, device=device[1]), expected, atol=1e-10
    )
    np.testing.assert_allclose(tessar.omp(dictionary, signals[:, 2], 9), expected[:, 2], atol=1e-10)
    assert tessar.omp(dictionary, signals[:, :0]).shape == (45, 0)
