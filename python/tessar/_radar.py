"""tessar.image and tessar.simulate."""

import json
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tessar import _core, _gpu
from tessar._geometry import Grid, ScanRange, convert_geometry, convert_matrix, copy_to_numpy
from tessar._messages import UsageError
from tessar._options import OptionValues, Path, Quantity, convert_options, get_paths, is_path
from tessar._radar_axes import is_data_array, label_image, read_echo_axes
from tessar._radar_gpu import try_image_on_gpu


def _join_images(images: list[Any], slice_count: int, has_frames: bool) -> Any:
    """Returns the `images` of one echo as one array, with axes for any frames and any slices."""
    if not has_frames and not slice_count:
        return images[0]
    joined = np.stack(images)
    if has_frames and slice_count:
        return joined.reshape(-1, slice_count, *joined.shape[1:])
    return joined


def image(
    echo: Any,
    *,
    variable: str | None = None,
    frequency_axis: str | None = None,
    range_compressed: bool = False,
    conjugate: bool = False,
    bursts: tuple[int | None, int | None] | str | None = None,
    raw: tuple[str, int] | str | None = None,
    background: Path | ArrayLike | None = None,
    focused: bool = False,
    burst_index: Path | ArrayLike | None = None,
    frequency_index: Path | ArrayLike | None = None,
    size: tuple[int, int] | str | None = None,
    index_base: int | None = None,
    azimuth_matrix: Path | ArrayLike | None = None,
    range_matrix: Path | ArrayLike | None = None,
    start_frequency: Quantity | None = None,
    frequency_step: Quantity | None = None,
    prf: Quantity | None = None,
    angle_step: Quantity | None = None,
    frequencies: Path | ArrayLike | None = None,
    fmcw_slope: Quantity | None = None,
    sample_rate: Quantity | None = None,
    positions: Path | ArrayLike | None = None,
    receiver_positions: Path | ArrayLike | None = None,
    pairs: Path | ArrayLike | None = None,
    rail: ScanRange | None = None,
    arc: tuple[float, ScanRange] | str | None = None,
    scanner: tuple[ScanRange, ScanRange] | str | None = None,
    turntable: Quantity | None = None,
    elevation: Quantity | None = None,
    reference_range: Path | ArrayLike | None = None,
    permittivity: float | None = None,
    delay: Quantity | None = None,
    grid: Grid | None = None,
    accuracy: Quantity | None = None,
    algorithm: str | None = None,
    channel: str | None = None,
    target_crs: str | None = None,
    resolution: float | None = None,
    dem: Path | None = None,
    geoid_offset: Quantity | None = None,
    keep: float | tuple[float, float] | str | None = None,
    mask: Path | ArrayLike | None = None,
    snr: Quantity | None = None,
    seed: int | None = None,
    save_mask: Path | None = None,
    method: str | None = None,
    atoms: int | tuple[int, int] | str | None = None,
    strength: Quantity | None = None,
    segments: int | None = None,
    texture: str | None = None,
    oversample: int | None = None,
    extrapolate: float | tuple[float, float] | str | None = None,
    velocity: Quantity | None = None,
    align: bool = False,
    autofocus: bool = False,
    keystone: bool = False,
    taper: str | tuple[str, float] | None = None,
    upsample: int | None = None,
    frames: int | tuple[int, int] | str | None = None,
    output: Path | None = None,
    scatterers: Path | None = None,
    points: int | None = None,
    preview: Path | None = None,
    range: tuple[float, float] | str | None = None,
    report: bool | Path = False,
    overwrite: bool = False,
    device: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    resume: bool = False,
    quiet: bool = False,
    no_cluster: bool = False,
) -> Any:
    """Forms a SAR or ISAR image from a stepped-frequency echo, as sar-cs-image does.

    A quantity is a number in the stated unit, or a string with a unit, such as "9.5GHz". In a pair
    of sizes, the bursts come first.

    Args:
        echo: A complex matrix with a row for each burst, a path, or a list of paths to join.
            Missing samples are NaN, masked, or rows and columns of zeros. Without `scanner`, a
            complex array with three axes is a stack of echoes, which are imaged concurrently.
            A DataArray's coordinates "frequency" and "angle" give those keywords' defaults.
        variable: The variable to read from the file. The default is its only complex matrix.
        frequency_axis: "rows" or "columns". The default is "rows" for MAT files, else "columns".
        range_compressed: The frequency axis already contains range profiles.
        conjugate: The echo uses the opposite phase convention.
        bursts: Uses the bursts (first, end), counted from 0 and without `end`.
        raw: The (type, samples per pulse) of a file without a header, such as ("int16", 256).
        background: The echo of an empty scene to subtract, or "mean" for the mean over bursts.
        focused: `echo` is already an image, which is only autofocused, plotted and measured.
        burst_index: The indices of the bursts that `echo` contains, as an array or a file.
        frequency_index: The indices of the frequencies that it contains.
        size: The bursts and frequencies of the complete echo, which those indices require.
        index_base: The first index, 0 or 1. It is required unless the indices show it.
        azimuth_matrix: The dense measurement matrix that mixed the bursts, as an array or a file.
        range_matrix: The dense measurement matrix that mixed the frequencies.
        start_frequency: The first frequency, in Hz.
        frequency_step: The frequency spacing, in Hz. It gives range in metres.
        prf: The pulse repetition frequency, in Hz. It gives Doppler in Hz.
        angle_step: The rotation per burst, in degrees, or "search". It gives cross-range in metres.
        frequencies: The frequency of each sample in Hz, even or not, as an array or a file.
        fmcw_slope: The samples are FMCW beat signals of this slope, in Hz per second.
        sample_rate: The sample rate of those beat signals, in Hz.
        positions, receiver_positions, pairs, rail, arc, scanner, turntable, elevation:
            The antennas; see `backproject`. Any of them, or `grid`, selects back-projection.
        reference_range, permittivity, delay, accuracy, algorithm: See `backproject`. `delay` may
            also be "search".
        grid: The pixels, as for `backproject`. The default is the unambiguous scene.
        channel: The channel of a CPHD file. The default is its reference channel.
        target_crs: The CRS of a CPHD file's map. The default is the scene's UTM zone.
        resolution: The map's pixel size, in the units of that CRS.
        dem: A raster of the terrain on which a CPHD file's pixels lie.
        geoid_offset: The height of the datum of `dem` above the ellipsoid, in metres.
        keep: Keeps random bursts and frequencies: a fraction such as 0.7, or a pair of counts.
        mask: Keeps the samples where this array or file is not zero.
        snr: Adds white noise for this signal-to-noise ratio, in dB.
        seed: The random seed for `keep` and `snr`. The default is 0.
        save_mask: A file for the mask of the samples that were used.
        method: "joint", "points", "omp", "fft", or "auto" (the default), which selects by
            cross-validation.
        atoms: OMP's atoms per line, or a pair for (azimuth, range). Implies "omp".
        strength: The dynamic range to model below the peak, in dB. Implies "joint".
        segments: The number of burst ranges with separate scenes. Implies "joint".
        texture: The scene prior, "isolated", "points", "mixed" or "clutter". Implies "joint".
        oversample: Forms the sparse image on a grid this many times as fine.
        extrapolate: Predicts the samples of an aperture and a band this many times as wide, or
            with a pair of factors for (bursts, frequencies).
        velocity: The radial velocity to compensate, in m/s, or "search".
        align: Aligns the bursts in range, then applies autofocus.
        autofocus: Corrects each burst's phase to minimize the image's entropy.
        keystone: Corrects range migration. Like the three before it, it is applied only if it
            sharpens the image.
        taper: The sidelobe window: "hann", "hamming", "taylor", or ("taylor", level in dB).
        upsample: Interpolates to this many times as many pixels per axis.
        frames: Forms an image of `length` bursts every `step` bursts, given as (length, step).
        output: A .tif, .npy, .npz or .mat file that also receives the image.
        scatterers: A CSV file for the list of fitted point scatterers; see `scatterers`.
        points: The number of scatterers in that list.
        preview: A PNG file to plot the image in.
        range: The plot's colour range (low, high), in dB from the peak. The default is (-50, 0).
        report: True also returns the report as a dict; a path writes it as JSON.
        overwrite: Replaces existing files.
        device: "auto", "cpu", "cuda" or "cuda:N". The default is the GPU of `echo`, or "auto".
        threads: The number of CPU threads. The default is all cores.
        memory: The host memory limit, in bytes or such as "4G". The default is 80% of the total.
        resume: Continues an interrupted job, and journals this call's progress.
        quiet: No effect: notes go to the logger "tessar".
        no_cluster: No effect: a call always runs in one process.

    Returns:
        The complex64 image, in the array library of `echo`; for a DataArray, one with the image's
        axes as coordinates. For a stack or with `frames` it has a leading axis of images.
        With `report=True`, the pair of the image and the report, which is
        a list of reports for a stack.

    Raises:
        UsageError: An option is invalid, or does not fit the echo.
        IoError: A file cannot be read or written.
        OutOfMemoryError: The method does not fit in `memory`.
        DeviceError: The requested GPU is unavailable or has failed.
        Error: No image can be formed from the samples.
        TypeError: An array does not contain numbers.
    """
    keywords = {**locals(), "report": report if is_path(report) else None}
    del keywords["echo"]
    if is_data_array(echo):
        return _image_data_array(echo, keywords, report is True)
    if _gpu.is_on_gpu(echo) and report is not True:
        gpu_image = try_image_on_gpu(echo, keywords)
        if gpu_image is not None:
            return gpu_image
    result, details = _form_images(echo, keywords, report is True)
    return (result, details) if report is True else result


def _image_data_array(echo: Any, keywords: dict[str, Any], returns_report: bool) -> Any:
    """Implements `image` for a DataArray. The report gives the axes of the result."""
    echo = read_echo_axes(echo, keywords)
    pixels, report = _form_images(echo.data, keywords, True)
    result = label_image(pixels, report, echo)
    return (result, report) if returns_report else result


def convert_image_arguments(
    echo: Any, keywords: dict[str, Any]
) -> tuple[OptionValues, list[str], dict[str, Any], bool]:
    """Converts the arguments of `image`.

    Returns the options, the files, the arrays that they name, and whether `echo` is a stack.
    """
    arrays = convert_geometry(keywords)
    files = get_paths(echo)
    is_scan = keywords["scanner"] is not None
    is_stack = False
    if not files:
        files = ["<echo>"]
        samples = copy_to_numpy("echo", echo)
        is_stack = not is_scan and samples.ndim == 3 and samples.dtype.kind == "c"
        allows_cube = is_stack or is_scan
        arrays["<echo>"] = convert_matrix("echo", samples, np.nan, allows_cube=allows_cube)
    if keywords["device"] is None and _gpu.is_on_gpu(echo):
        keywords["device"] = _gpu.get_device_name([echo])
    return convert_options(keywords, _core.image_options), files, arrays, is_stack


def _form_images(echo: Any, keywords: dict[str, Any], returns_report: bool) -> tuple[Any, Any]:
    """Returns the result of `image` for its `keywords`, and the report or None."""
    options, files, arrays, is_stack = convert_image_arguments(echo, keywords)
    if is_stack:
        if len(arrays["<echo>"]) == 0:
            raise UsageError("echo is a stack without echoes")
        results = _core.form_image_stack(options, arrays, returns_report)
        result = np.stack([_join_images(images, count, False) for images, _, count in results])
        report_json = f"[{','.join(text for _, text, _ in results)}]"
    else:
        images, report_json, slice_count = _core.form_images(options, files, arrays, returns_report)
        result = _join_images(images, slice_count, keywords["frames"] is not None)
    if _gpu.is_torch_or_cupy(echo):
        result = _gpu.convert_like(echo, result)
    return result, json.loads(report_json) if returns_report else None


def _select_target_fields(records: Any) -> Any:
    """Returns rows of x, y, z, amplitude and phase from the structured array of `scatterers`."""
    fields = {name: records[name] for name in records.dtype.names}
    x, y = (
        fields.get(name, fields.get(alias))
        for name, alias in (("x_m", "range_m"), ("y_m", "cross_range_m"))
    )
    if x is None or y is None:
        raise UsageError("target needs the fields range_m and cross_range_m, or x_m and y_m")
    defaults = {"z_m": 0, "amplitude": 1, "phase_deg": 0}
    optional = (fields.get(name, default) for name, default in defaults.items())
    return np.stack(np.broadcast_arrays(x, y, *optional), axis=1)


def _convert_scatterers(target: Any, has_z: bool) -> list[tuple[float, float, float, complex]]:
    """Returns the three coordinates and the complex amplitude of each row of `target`."""
    if getattr(getattr(target, "dtype", None), "names", None):
        target, has_z = _select_target_fields(np.ravel(target)), True
    table = np.atleast_2d(np.asarray(target, complex))
    is_table = table.ndim == 2 and len(table) > 0 and 2 <= table.shape[1] <= 4 + has_z
    if not is_table or not np.isfinite(table).all():
        columns = "x, y, and optionally z," if has_z else "range, cross-range, and optionally"
        raise UsageError(f"target must have finite rows of {columns} amplitude and phase")
    if not has_z:
        table = np.insert(table, 2, 0, axis=1)
    rows = np.tile(np.array([0, 0, 0, 1, 0], complex), (len(table), 1))
    rows[:, : table.shape[1]] = table
    amplitudes = rows[:, 3] * np.exp(1j * np.radians(rows[:, 4].real))
    x, y, z = rows[:, :3].real.T.tolist()
    return list(zip(x, y, z, amplitudes.tolist(), strict=True))


def simulate(
    target: Path | ArrayLike = "aircraft",
    *,
    size: tuple[int, int] | str | None = None,
    carrier: Quantity | None = None,
    start_frequency: Quantity | None = None,
    frequency_step: Quantity | None = None,
    prf: Quantity | None = None,
    rotation_rate: Quantity | None = None,
    angle_step: Quantity | None = None,
    frequencies: Path | ArrayLike | None = None,
    positions: Path | ArrayLike | None = None,
    receiver_positions: Path | ArrayLike | None = None,
    pairs: Path | ArrayLike | None = None,
    rail: ScanRange | None = None,
    arc: tuple[float, ScanRange] | str | None = None,
    scanner: tuple[ScanRange, ScanRange] | str | None = None,
    turntable: Quantity | None = None,
    elevation: Quantity | None = None,
    reference_range: Path | ArrayLike | None = None,
    permittivity: float | None = None,
    delay: Quantity | None = None,
    index_base: int | None = None,
    velocity: Quantity | None = None,
    acceleration: Quantity | None = None,
    range_jitter: Quantity | None = None,
    phase_error: Quantity | None = None,
    snr: Quantity | None = None,
    seed: int | None = None,
    output: Path | None = None,
    frequency_axis: str | None = None,
    preview: Path | None = None,
    range: tuple[float, float] | str | None = None,
    report: bool | Path = False,
    overwrite: bool = False,
    device: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    resume: bool = False,
    quiet: bool = False,
    no_cluster: bool = False,
) -> Any:
    """Simulates the echo of point scatterers, as `sar-cs-image simulate` does.

    A quantity is a number in the stated unit, or a string with a unit, such as "9.5GHz".

    Args:
        target: "aircraft", "ship", "point", a CSV file, or rows of range and cross-range in metres,
            optionally followed by amplitude and by phase in degrees. With an antenna layout, a row
            starts with x, y and z. The result of `scatterers` is also a target.
        size: The numbers of bursts and frequencies. The default is (256, 256).
        carrier: The centre frequency, in Hz. The default is 35 GHz.
        start_frequency: The first frequency, in Hz, instead of `carrier`.
        frequency_step: The frequency spacing, in Hz. The default is 2 MHz.
        prf: The pulse repetition frequency, in Hz. The default is 20 kHz.
        rotation_rate: In degrees per second. The default gives square pixels.
        angle_step: The rotation of a turntable between bursts, in degrees.
        frequencies, positions, receiver_positions, pairs, rail, arc, scanner, turntable, elevation:
            The geometry; see `backproject`.
        reference_range, permittivity, delay, index_base: See `backproject`.
        velocity: The radial velocity away from the radar, in m/s.
        acceleration: The radial acceleration, in m/s².
        range_jitter: The standard deviation of each burst's range error, in metres.
        phase_error: The standard deviation of each burst's phase error, in degrees, or "random".
        snr: Adds white noise for this signal-to-noise ratio, in dB.
        seed: The random seed for the errors and the noise. The default is 0.
        output: A .npy, .mat or .tif file that also receives the echo.
        frequency_axis: "rows" or "columns". The default is "rows" for MAT files, else "columns".
        preview, range, report, overwrite, device, threads, memory, resume, quiet, no_cluster:
            See `image`.

    Returns:
        The complex64 echo. With `report=True`, the pair of the echo and the report.

    Raises:
        UsageError: The target or an option is invalid.
        IoError: A file cannot be read or written.
        OutOfMemoryError: The echo does not fit in `memory`.
        DeviceError: The requested GPU is unavailable or has failed.
    """
    keywords = {**locals(), "report": report if is_path(report) else None}
    has_z = any(layout is not None for layout in (positions, rail, arc, scanner, turntable))
    scatterers = [] if is_path(target) else _convert_scatterers(target, has_z)
    keywords["target"] = "<target>" if scatterers else target
    arrays = convert_geometry(keywords)
    options = convert_options(keywords, _core.simulate_options)
    samples, report_json, shape = _core.simulate_echo(options, scatterers, arrays, report is True)
    echo = samples.reshape(shape)
    return (echo, json.loads(report_json)) if report is True else echo
