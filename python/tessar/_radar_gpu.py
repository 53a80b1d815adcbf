"""Forms the images of CuPy and PyTorch echoes without leaving their GPU."""

from collections.abc import Mapping
from typing import Any

from tessar import _core, _gpu
from tessar._options import convert_options

_SAMPLE_BYTES = 8

# The keywords of `image` that the GPU applies. Any other one needs the echo on the host.
_GPU_KEYWORDS = frozenset(
    {
        *("frequency_axis", "range_compressed", "conjugate", "start_frequency", "frequency_step"),
        *("prf", "method", "atoms", "strength", "segments", "texture", "oversample", "align"),
        *("autofocus", "keystone", "taper", "upsample", "frames", "threads", "memory", "quiet"),
        *("no_cluster", "overwrite", "extrapolate"),
    }
)


def try_image_on_gpu(echo: _gpu.GpuArray, keywords: Mapping[str, Any]) -> _gpu.GpuArray | None:
    """Returns the image of the GPU array `echo`, or None if the call needs the echo on the host.

    `keywords` are the other arguments of `image`.
    """
    given = {name: value for name, value in keywords.items() if value is not None}
    ordinal = _gpu.get_device_ordinal([echo])
    if given.pop("device", "cuda") not in ("auto", "cuda", f"cuda:{ordinal}"):
        return None
    if any(value is not False and name not in _GPU_KEYWORDS for name, value in given.items()):
        return None
    if given.get("align") and "frames" in given:  # The frames are registered on the host.
        return None
    is_stack = echo.ndim == 3
    if echo.ndim not in (2, 3) or 0 in echo.shape or (is_stack and "frames" in given):
        return None
    is_complex = _gpu.get_dtype_name(echo) in ("complex64", "complex128")
    if not is_complex or getattr(echo, "requires_grad", False):
        return None
    with _gpu.select_device(echo):
        echo = _gpu.convert_dtype(echo, "complex64")
    address, strides = _gpu.describe_memory(echo)
    if any(offset % _SAMPLE_BYTES for offset in (address, *strides)):
        return None

    images = []

    def allocate_images(count: int, rows: int, columns: int) -> int:
        shape = (count, rows, columns) if is_stack or "frames" in given else (rows, columns)
        images.append(_gpu.allocate_like(echo, shape, "complex64"))
        return _gpu.describe_memory(images[0])[0]

    _core.form_gpu_images(
        convert_options(given, _core.image_options),
        address,
        (1, *echo.shape)[-3:],
        [stride // _SAMPLE_BYTES for stride in (0, *strides)[-3:]],
        ordinal,
        _gpu.get_stream(echo),
        allocate_images,
    )
    return images[0]
