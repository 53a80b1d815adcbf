"""The files of network analysers, I/Q recorders and FMCW boards give the image of their samples."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import rasterio
import skrf
from scipy import io, sparse

import model
from model import SPEED_OF_LIGHT, compute_error

ECHO = np.rint(40 * model.generate_noise((12, 10), np.random.default_rng(3)))
IMAGE = model.form_zero_filled_image(ECHO)
FREQUENCIES = 8e9 + 1e7 * np.arange(10)
PARTS = {"real": ECHO.real, "imag": ECHO.imag, "abs": abs(ECHO), "rad": np.angle(ECHO)}
PARTS |= {"db": 20 * np.log10(abs(ECHO)), "deg": np.angle(ECHO, deg=True)}
CUBE = np.stack([ECHO * 0 + 1, ECHO, ECHO * 0 + 2], -1)


def make_record(dtype, **fields):
    """Returns a structured array whose `fields` hold the entries of PARTS that they name."""
    return np.rec.fromarrays(
        [PARTS[part].astype(dtype) for part in fields.values()], names=list(fields)
    )


def write_hdf5(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)


def write_bands(path, **bands):
    transform = rasterio.Affine(2, 0, 0, 0, -2, 0)
    with rasterio.open(path, "w", "GTiff", 10, 12, 2, dtype="int16", transform=transform) as raster:
        raster.write(np.stack([PARTS[part] for part in bands.values()]))
        raster.descriptions = tuple(bands)


def write_words(path, dtype, group):
    """Writes ECHO as raw words: `group` real parts, then as many imaginary parts, and so on."""
    np.hstack([ECHO.real.reshape(-1, group), ECHO.imag.reshape(-1, group)]).astype(dtype).tofile(
        path
    )


SINGLE_FILES = {
    "q_first.h5": (lambda p: write_hdf5(p, e=make_record("i2", Q="imag", I="real")), []),
    "polar.h5": (lambda p: write_hdf5(p, e=make_record("f8", phase="rad", magnitude="abs")), []),
    "levels.h5": (lambda p: write_hdf5(p, e=make_record("f8", mag_dB="db", phase_deg="deg")), []),
    "last_axis.h5": (lambda p: write_hdf5(p, e=np.dstack([ECHO.real, ECHO.imag])), []),
    "record.npy": (lambda p: np.save(p, make_record(">i2", re="real", im="imag")), []),
    "reversed.npy": (lambda p: np.save(p, make_record("f4", i="imag", r="real")), []),
    "last_axis.npy": (
        lambda p: np.save(p, np.dstack([ECHO.real, ECHO.imag]).astype("i2", "F")),
        [],
    ),
    "parts.npz": (lambda p: np.savez(p, imag=ECHO.imag, real=ECHO.real, t=np.arange(3)), []),
    "named.npz": (lambda p: np.savez(p, b=ECHO.real, a=ECHO.imag), ["--variable", "b,a"]),
    "parts.mat": (lambda p: io.savemat(p, {"I": ECHO.real, "Q": ECHO.imag}), ["--variable", "I,Q"]),
    "sparse.mat": (lambda p: io.savemat(p, {"echo": sparse.csc_matrix(ECHO)}), []),
    "cube.mat": (lambda p: io.savemat(p, {"cube": CUBE}), ["--variable", "cube(:,:,2)"]),
    "cube.npz": (lambda p: np.savez(p, cube=CUBE), ["--variable", "cube[:, :, -2]"]),
    "cube.npy": (lambda p: np.save(p, np.tile(ECHO, (2, 2, 1))), ["--variable", "[1,12:,:]"]),
    "planes.mat": (
        lambda p: io.savemat(p, {"c": np.stack([ECHO.imag, ECHO.real])}),
        ["--variable", "c(2,:,:),c(1,:,1:end)"],
    ),
    "bands.tif": (lambda p: write_bands(p, first="real", second="imag"), []),
    "q_band_first.tif": (lambda p: write_bands(p, Q="imag", I="real"), []),
    "int16.bin": (lambda p: write_words(p, "<i2", 1), ["--raw", "int16:10"]),
    "float32.bin": (lambda p: write_words(p, "<f4", 1), ["--raw", "float32:10"]),
    "dca1000.bin": (lambda p: write_words(p, "<i2", 2), ["--raw", "dca1000:10"]),
}


@pytest.mark.parametrize("name", SINGLE_FILES)
def test_reads_each_form_of_complex_samples(sar, name):
    write_file, options = SINGLE_FILES[name]
    write_file(name)
    image = sar.image(name, *options).image
    assert compute_error(image, IMAGE) < 1e-6


@pytest.mark.parametrize(
    ("name", "content", "options", "expected_message"),
    [
        ("e.npy", make_record("f4", a="real", b="imag"), [], "fields 'a' and 'b' are not known"),
        ("e.npy", make_record("f4", mag="abs", phase="deg"), [], "phase_deg or phase_rad"),
        ("e.npy", CUBE, [], "select a slice with --variable [:,:,0]"),
        ("e.npy", CUBE, ["--variable", "(:,:,0)"], "within 1 to 3"),
        ("e.npy", CUBE, ["--variable", "[:,0]"], "needs 3 subscripts"),
        ("e.bin", ECHO, ["--raw", "int16:7"], "not a whole number of pulses of 28 bytes"),
        ("e.npy", ECHO, ["--fmcw-slope", "1MHz/us"], "--sample-rate"),
    ],
)
def test_refuses_samples_of_unknown_meaning(sar, name, content, options, expected_message):
    with Path(name).open("wb") as file:
        np.save(file, content)
    result = sar.run_unchecked(name, *options, "-o", "image.npy")
    assert result.returncode != 0
    assert expected_message in result.stderr


def format_sweep(pulse, heading, columns, unit=1, separator=","):
    rows = zip(FREQUENCIES / unit, *(PARTS[part][pulse] for part in columns), strict=True)
    return heading + "\n" + "".join(separator.join(map(str, row)) + "\n" for row in rows)


SWEEP_FILES = {
    "plain.csv": lambda m: format_sweep(m, "Frequency,S21_Real,S21_Imag", ["real", "imag"]),
    "keysight.csv": lambda m: (
        format_sweep(
            m,
            "!CSV A.01.01\n!Date: Monday, May 05, 2025\n\nBEGIN CH1_DATA\n"
            "Freq(Hz),S11(DB),S11(DEG),S21(DB),S21(DEG)",
            ["abs", "abs", "db", "deg"],
        )
        + "END\n"
    ),
    "rohde.csv": lambda m: format_sweep(
        m, "# Version 1.00\nfreq[GHz];ang:Trc1_S21;db:Trc1_S21;", ["deg", "db"], 1e9, ";"
    ).replace(".", ","),
    "numpy.txt": lambda m: format_sweep(m, "# f (MHz) ImS21 ReS21", ["imag", "real"], 1e6, " "),
    "units.tsv": lambda m: format_sweep(
        m, "Frequency\tS21 Mag\tS21 Phase\nkHz\tlin\trad", ["abs", "rad"], 1e3, "\t"
    ),
    "two_port.S2P": lambda m: format_sweep(
        m, "# MHz S RI R 50", ["abs", "abs", "real", "imag", *["abs"] * 4], 1e6, " "
    ),
}


@pytest.mark.parametrize("name", SWEEP_FILES)
def test_joins_a_sweep_for_each_pulse_in_numeric_order(sar, name):
    for pulse in range(12):
        Path(f"p{pulse}_{name}").write_text(SWEEP_FILES[name](pulse))
    result = sar.image(*sorted(map(str, Path().glob("p*"))), "--variable", "s21")
    assert compute_error(result.image, IMAGE) < 1e-6
    assert result.report["radar"]["start_frequency"] == pytest.approx(8e9)
    assert result.report["axes"]["columns"]["step"] == pytest.approx(SPEED_OF_LIGHT / 2e8)


@pytest.mark.parametrize(
    ("name", "text", "expected_message"),
    [
        ("a.csv", format_sweep(0, "", ["db", "deg"]), "need headings such as"),
        ("a.csv", format_sweep(0, "Freq,Re,Im", ["real", "imag"], 1e9), "'Freq' has no unit"),
        ("a.csv", format_sweep(0, "Hz,dB,Phase", ["db", "rad"]), "degrees or radians"),
        ("a.csv", format_sweep(0, "Hz,Re,Im", ["real", "imag"]) + "9e9,1", "line 12: column 3"),
        ("a.s1p", format_sweep(0, "# Hz Z RI", ["real", "imag"], 1, " "), "holds Z parameters"),
        ("a.s2p", format_sweep(0, "# Hz S RI", ["real", "imag"], 1, " "), "9 numbers for 2 ports"),
        ("a.s1p", "# Hz S RI\n1e9 1 0\n2e9 1", "may be truncated"),
    ],
)
def test_refuses_an_ambiguous_or_damaged_sweep(sar, name, text, expected_message):
    Path(name).write_text(text)
    assert expected_message in sar.assert_echo_rejected(1, name)


@pytest.mark.parametrize(
    ("pattern", "numbers"),
    [
        ("s{}.npy", range(12)),
        ("run1.{}.npy", range(12)),
        ("x{}mm.npy", np.arange(-6, 6) * 2.5),
        ("{}.mat", range(5, 17)),
    ],
)
def test_a_vector_is_one_pulse_as_a_row_or_a_column(sar, pattern, numbers):
    is_mat = pattern.endswith("mat")
    for pulse, number in enumerate(numbers):
        sweep = ECHO[pulse].reshape([(1, -1), (-1, 1)][pulse % 2])
        path = pattern.format(number)
        io.savemat(path, {"f": FREQUENCIES, "s21": sweep}) if is_mat else np.save(path, sweep)
    image = sar.image(*sorted(pattern.format(number) for number in numbers)).image
    assert compute_error(image, IMAGE.T if is_mat else IMAGE) < 1e-6


def test_padded_numbers_keep_the_given_order(sar):
    np.save("part2", ECHO[:5])
    np.save("part1", ECHO[5:])
    assert compute_error(sar.image("part2.npy", "part1.npy").image, IMAGE) < 1e-6


def assert_touchstone_matches_skrf(sar, path, elements):
    _, expected = skrf.io.Touchstone(str(path)).get_sparameter_arrays()
    for row, column in elements:
        name = f"S{row + 1}{column + 1}"
        image = sar.image(path, "--focused", "--variable", name, "--frequency-step", 1).image
        # A segmented sweep is placed on an even grid, with zeros in its gaps.
        trace = expected[:, row, column]
        np.testing.assert_allclose(image[image != 0], trace[trace != 0], rtol=1e-5)


@pytest.mark.parametrize(
    ("port_count", "form", "version"),
    [(1, "db", "1.0"), (2, "ma", "1.0"), (2, "ri", "2.0"), (5, "db", "2.1")],
)
def test_touchstone_files_that_skrf_writes(sar, rng, port_count, form, version):
    values = model.generate_noise((10, port_count, port_count), rng)
    network = skrf.Network(frequency=skrf.Frequency.from_f(FREQUENCIES, unit="Hz"), s=values)
    network.write_touchstone("a", form=form, version=version)
    (path,) = Path().glob("a.*")
    assert_touchstone_matches_skrf(sar, path, [(0, port_count - 1), (port_count - 1, 0)])


@pytest.mark.parametrize(
    ("name", "keywords", "number_count"),
    [
        ("a.ts", "[Number of Ports] 2\n[Two-Port Data Order] 12_21", 8),
        ("a.ts", "[Number of Ports] 3\n[Matrix Format] Lower\n[Reference] 50 50\n75", 12),
        ("a.ts", "[NUMBER OF PORTS] 3\n[Matrix Format] upper", 12),
        ("a.s2p", None, 8),
    ],
)
def test_touchstone_layouts_and_noise_data(sar, rng, name, keywords, number_count):
    rows = "".join(f"{n} {' '.join(map(str, rng.random(number_count)))} ! row\n" for n in (1, 2, 3))
    Path(name).write_text(
        f"[Version] 2.0\n#\n{keywords}\n[Number of Frequencies] 3\n[Network Data]\n{rows}[End]\n"
        if keywords
        else f"#\n{rows}1 0.7 0.6 69 0.4\n2 2.7 0.4 -33 0.4\n"
    )
    last = 1 if number_count == 8 else 2
    assert_touchstone_matches_skrf(sar, Path(name), [(0, last), (last, 1), (1, 0)])


def test_real_touchstone_files(sar, radar):
    for path in (radar.parent / "touchstone").iterdir():
        if path.name == "comments.s3p":
            assert "no network data" in sar.assert_echo_rejected(1, path)
        else:
            elements = [(0, 0)] if path.suffix == ".s1p" else [(0, 1), (1, 0)]
            assert_touchstone_matches_skrf(sar, path, elements)


@pytest.mark.parametrize("is_real", [False, True])
@pytest.mark.parametrize("slope", [30, -30])
def test_fmcw_beat_signals_peak_at_the_target_range(sar, is_real, slope):
    frequencies = 77e9 + slope * 1e12 * np.arange(64) / 2e6
    distance = 9 * SPEED_OF_LIGHT / (2 * 64 * 15e6)
    beat = np.tile(np.exp(4j * np.pi * frequencies * distance / SPEED_OF_LIGHT), (4, 1))
    options = [
        "--fmcw-slope",
        f"{slope}MHz/us",
        "--sample-rate",
        "2MHz",
        "--start-frequency",
        "77GHz",
    ]
    report = sar.image(beat.real if is_real else beat, *options).report
    axis = report["axes"]["columns"]
    assert axis["first"] + axis["step"] * report["peak"]["column"] == pytest.approx(distance)
    assert report["peak"]["amplitude"] == pytest.approx(1, abs=1e-5)


def test_background_subtraction_keeps_gaps(sar, rng):
    clutter = model.generate_noise(10, rng)
    echo = ECHO + clutter
    echo[3] = 0
    expected = ECHO.copy()
    expected[3] = 0
    np.savez("empty", sweep=clutter[:, None], full=np.tile(clutter, (12, 1)))
    for source in ("empty.npz:sweep", "empty.npz:full"):
        result = sar.image(echo, "--background", source, "--method", "fft")
        assert compute_error(result.image, model.form_zero_filled_image(expected)) < 1e-6
    expected[np.arange(12) != 3] -= expected.sum(0) / 11
    result = sar.image(echo, "--background", "mean", "--method", "fft")
    assert compute_error(result.image, model.form_zero_filled_image(expected)) < 1e-6
    assert result.report["kept"]["bursts"] == 11
    np.save("short", ECHO[:5])
    assert "5 x 10 and the echo is 12 x 10" in sar.assert_echo_rejected(
        2, "echo.npy", "--background", "short.npy"
    )
