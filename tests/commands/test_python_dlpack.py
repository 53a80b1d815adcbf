"""The Python functions on PyTorch and CuPy arrays."""

import numpy as np
import pytest

import tessar


@pytest.fixture(params=["torch", "cupy"])
def converters(request, device):
    """Returns functions that convert a NumPy array to the library's array, and to NumPy again."""
    library = pytest.importorskip(request.param)
    if request.param == "torch":
        return lambda array: library.tensor(array, device=device[1]), lambda tensor: tensor.numpy(
            force=True
        )
    if device[1] == "cpu":
        pytest.skip("CuPy has no arrays on the host")
    return library.asarray, library.asnumpy


@pytest.mark.parametrize(
    "expression", ["a * 2 + b", "a > b", "focal_median(a) - b", "median(s)", "s - global_mean(a)"]
)
def test_calc_preserves_the_library_and_the_device(rng, converters, expression):
    from_numpy, to_numpy = converters
    s = rng.random((3, 70, 70), "float32")
    array = from_numpy(s)
    result = tessar.calc(expression, a=array[0].T, b=array[1, 5], s=array[:, ::1])
    assert (type(result), result.device) == (type(array), array.device)
    expected = tessar.calc(expression, a=s[0].T, b=s[1, 5], s=s)
    np.testing.assert_allclose(to_numpy(result).astype(float), expected.astype(float), atol=1e-6)


def test_omp_and_image_preserve_the_device(rng, converters):
    from_numpy, to_numpy = converters
    echo = tessar.simulate(size=(40, 60), snr=10)
    array = from_numpy(echo)
    amplitudes = tessar.omp(array.conj(), array.real[:, ::7], 3)
    image = tessar.image(array.conj())
    assert amplitudes.device == image.device == array.device
    np.testing.assert_allclose(
        to_numpy(amplitudes), tessar.omp(echo.conj(), echo.real[:, ::7], 3), atol=1e-3
    )
    np.testing.assert_allclose(
        to_numpy(image), np.fft.fftshift(np.fft.ifft2(echo.conj())), atol=1e-4
    )


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_calc_waits_for_work_on_another_stream(device):
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        a = torch.zeros(2048, 2048, device=device[1])
        for step in range(1, 4):
            torch.cuda._sleep(200_000_000)
            a += 1
            assert (tessar.calc("a * 2", a=a) == 2 * step).all()
