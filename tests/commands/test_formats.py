"""Each format gives the matrix that MATLAB or NumPy shows, and a damaged file a clear error."""

import struct
import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from scipy import io

import model

MATRIX = model.generate_noise((5, 7), np.random.default_rng(1)).astype(np.complex64)


def write_big_endian_mat4(path, matrix):
    header = struct.pack(">5i", 1000, *matrix.shape, 1, 2) + b"X\0"
    parts = (part.astype(">f8").tobytes("F") for part in (matrix.real, matrix.imag))
    Path(path).write_bytes(header + b"".join(parts))


def to_compound_array(matrix, names, kind):
    """Returns the complex `matrix` as a structured array with two fields `names` of type `kind`."""
    stored = np.empty(matrix.shape, [(name, kind) for name in names])
    for name in names:
        stored[name] = matrix.real if name[0] in "rI" else matrix.imag
    return stored


def write_mat73(path, matrix):
    """Writes `matrix` as the variable echo of a MATLAB 7.3 (HDF5) file."""
    with h5py.File(path, "w", userblock_size=512) as file:
        file["echo"] = to_compound_array(matrix.T, ("real", "imag"), "f8")
        file["echo"].attrs["MATLAB_class"] = np.bytes_("double")
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def write_hdf5(path, stored):
    with h5py.File(path, "w") as file:
        file.create_dataset("radar/echo", data=stored, compression="gzip")
        file["radar/times"] = np.arange(5.0)


def write_npy_version(path, matrix, version):
    with Path(path).open("wb") as file:
        np.lib.format.write_array(file, matrix, version)


WRITERS = {
    "c64.npy": np.save,
    "c128.npy": lambda path, m: np.save(path, m.astype(complex)),
    "big_endian.npy": lambda path, m: np.save(path, m.astype(">c8")),
    "fortran.npy": lambda path, m: np.save(path, np.asfortranarray(m)),
    "three_axes.npy": lambda path, m: np.save(path, m[:, None, :]),
    "version3.npy": lambda path, m: write_npy_version(path, m, (3, 0)),
    "misnamed.dat": lambda path, m: write_npy_version(path, m, (1, 0)),
    "stored.npz": lambda path, m: np.savez(path, note="text", axis=m[0], echo=m),
    "deflated.npz": lambda path, m: np.savez_compressed(path, echo=np.asfortranarray(m)),
    "v4.mat": lambda path, m: io.savemat(path, {"echo": m}, format="4"),
    "v4_big_endian.mat": write_big_endian_mat4,
    "v5.mat": lambda path, m: io.savemat(path, {"name": "text", "gain": 1j, "echo": m}),
    "v7.mat": lambda path, m: io.savemat(path, {"echo": m.astype(complex)}, do_compression=True),
    "struct.mat": lambda path, m: io.savemat(path, {"a": {"n": 3, "b": {"echo": m}}}),
    "cell.mat": lambda path, m: io.savemat(path, {"c": np.array([1.5, m], dtype=object)}),
    "v73.mat": write_mat73,
    "plain.h5": write_hdf5,
    "imaginary_first.h5": lambda path, m: write_hdf5(
        path, to_compound_array(m, ("imag", "real"), ">f4")
    ),
    "iq.h5": lambda path, m: write_hdf5(path, to_compound_array(m, ("I", "Q"), "f8")),
    "raster.TIF": tifffile.imwrite,
    "numpy.csv": lambda path, m: np.savetxt(path, m, delimiter=","),
    "numpy.txt": np.savetxt,
}


@pytest.mark.parametrize("name", WRITERS)
def test_reads_matrix_in_matlab_and_numpy_orientation(sar, name):
    WRITERS[name](name, MATRIX)
    assert np.array_equal(sar.image(name, "--focused").image, MATRIX)


@pytest.mark.parametrize("name", WRITERS)
def test_rejects_truncated_or_empty_file(sar, name):
    WRITERS[name](name, MATRIX)
    original = Path(name).read_bytes()
    for length in (0, 3, len(original) // 2, len(original) - 40, len(original) - 9):
        Path(name).write_bytes(original[:length])
        assert name in sar.assert_echo_rejected(1, name)


@pytest.mark.parametrize("extension", ["npy", "npz", "mat", "h5", "tif", "csv", "xyz"])
def test_rejects_content_that_contradicts_extension(sar, extension):
    name = f"echo.{extension}"
    for content in (b"Dear colleague,\nthe data follow.\n" * 9, bytes(range(255, -1, -1))):
        Path(name).write_bytes(content)
        assert name in sar.assert_echo_rejected(1, name)


@pytest.mark.parametrize(
    "declared_shape", [b"(5, 8)", b"(4, 7)", b"(99999999999, 99999999999)", b"(-5, 7)"]
)
def test_rejects_npy_header_with_wrong_shape(sar, declared_shape):
    np.save("echo", MATRIX)
    original = Path("echo.npy").read_bytes()
    Path("echo.npy").write_bytes(
        original[:128].replace(b"(5, 7)", declared_shape)[:128] + original[128:]
    )
    assert "damaged" in sar.assert_echo_rejected(1, "echo.npy")


@pytest.mark.parametrize("form", ["4", "5", "compressed", "struct"])
@pytest.mark.parametrize("rows", [4, 6, 2**31 - 1])
def test_rejects_mat_header_with_wrong_shape(sar, form, rows):
    content = {"s": {"echo": MATRIX}} if form == "struct" else {"echo": MATRIX}
    if form != "compressed":
        content["more"] = np.full(99, 0.3)
    io.savemat("echo.mat", content, format="4" if form == "4" else "5")
    lie = Path("echo.mat").read_bytes().replace(struct.pack("2i", 5, 7), struct.pack("2i", rows, 7))
    if form == "compressed":
        packed = zlib.compress(lie[128:])
        lie = lie[:128] + struct.pack("2i", 15, len(packed)) + packed
    Path("echo.mat").write_bytes(lie)
    assert "header" in sar.assert_echo_rejected(1, "echo.mat")


def test_rejects_array_above_memory_limit_before_reading(sar):
    with h5py.File("echo.h5", "w") as file:
        file.create_dataset("echo", (900_000, 900_000), np.complex64, chunks=(64, 64))
    assert "TiB of memory" in sar.assert_echo_rejected(1, "echo.h5")


def test_rejects_npz_with_checksum_mismatch(sar):
    np.savez("echo", echo=MATRIX)
    original = Path("echo.npz").read_bytes()
    Path("echo.npz").write_bytes(original.replace(MATRIX[2, 2].tobytes(), bytes(8)))
    assert "damaged" in sar.assert_echo_rejected(1, "echo.npz")


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (MATRIX.real, "5 x 7 real"),
        (np.stack([MATRIX, MATRIX]), "2 x 5 x 7 complex"),
        (MATRIX[:0], "0 x 7"),
        (np.array([{"a": 1}]), "not numbers"),
        (MATRIX * 0, "every sample is zero or missing"),
        (MATRIX * np.nan, "every sample is zero or missing"),
        (np.where(np.arange(35).reshape(5, 7) == 17, np.inf, MATRIX), "sample 3 of burst 2"),
        (MATRIX.astype(complex) * 1e60, "past float32"),
    ],
)
def test_rejects_array_without_usable_samples(sar, content, expected_message):
    np.save("echo", content)
    assert expected_message in sar.assert_echo_rejected(1, "echo.npy")


def test_rejects_missing_file(sar):
    assert "nowhere.mat: No such file" in sar.assert_echo_rejected(1, "nowhere.mat")


def test_lists_matrices_and_selects_one_by_name(sar):
    io.savemat("echo.mat", {"hh": MATRIX, "s": {"vv": 2 * MATRIX}})
    message = sar.assert_echo_rejected(2, "echo.mat")
    assert "hh (5 x 7 complex), s.vv (5 x 7 complex); pick one with --variable" in message
    assert "no variable 'vv'" in sar.assert_echo_rejected(2, "echo.mat", "--variable", "vv")
    assert np.array_equal(
        sar.image("echo.mat", "--variable", "s.vv", "--focused").image, 2 * MATRIX
    )


def test_complex_nodata_must_match_both_parts(sar):
    stored = MATRIX.copy()
    stored[0, :2] = -9, -9 + 1j
    tifffile.imwrite("echo.tif", stored, extratags=[(42113, "s", 0, "-9", True)])
    assert sar.image("echo.tif").report["kept"]["samples"] == 34


@pytest.mark.parametrize("name", ["c64.npy", "deflated.npz", "v73.mat", "plain.h5", "raster.TIF"])
def test_reads_a_virtual_path(sar, name):
    WRITERS[name](name, MATRIX)
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.write(name)
    assert np.array_equal(sar.image(f"/vsizip/all.zip/{name}", "--focused").image, MATRIX)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("image.npy", np.load),
        ("image.tif", tifffile.imread),
        ("image.mat", lambda path: io.loadmat(path)["image"]),
    ],
)
def test_writes_complex64_locally_and_to_a_virtual_path(sar, name, read):
    np.save("echo", MATRIX)
    sar.run("echo.npy", "--focused", "-o", name)
    sar.run("echo.npy", "--focused", "-o", f"/vsizip/out.zip/{name}")
    zipfile.ZipFile("out.zip").extractall("unpacked")
    for image in (read(name), read(f"unpacked/{name}")):
        assert image.dtype == np.complex64
        assert np.array_equal(image, MATRIX)


PLAIN_CSV = "1.5+2i,-3-0.25i,0+1e-3i\n4+0i,5.5-6i,-7+8i\n1+1i,2+2i,3+3i\n"
CSV_VARIANTS = {
    "semicolons and decimal commas": PLAIN_CSV.replace(",", ";").replace(".", ","),
    "tabs": PLAIN_CSV.replace(",", "\t"),
    "windows": "\ufeff" + PLAIN_CSV.replace("\n", "\r\n"),
    "old mac": PLAIN_CSV.replace("\n", "\r"),
    "title and header": "Run 12\n\nf1,f2,f3\n" + PLAIN_CSV,
    "comments": "# 1, 2, 3\n" + PLAIN_CSV.replace("\n", "\n% next\n"),
    "empty rows at the ends": ",,\n\n" + PLAIN_CSV + "\n,,\n",
    "double spacing": PLAIN_CSV.replace("\n", "\n\n"),
    "julia": PLAIN_CSV.replace("i", "im").replace("+", " + ").replace("1e-3", "1.0f-3"),
    "margins": "".join(f",{line},,\n" for line in PLAIN_CSV.split()),
    "capitals and spaces": PLAIN_CSV.replace("i", "J").replace("+", " + ").replace(",", " , "),
    "matlab's display": " 1.5 + 2i -3 - 0.25i 0 + 1e-3i\n 4 + 0i 5.5 - 6i -7 + 8i\n1+1i 2+2i 3+3i",
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in PLAIN_CSV.split()),
    "pandas": ",0,1,2\n" + "".join(f"{n},{line}\n" for n, line in enumerate(PLAIN_CSV.split())),
    "excel": PLAIN_CSV.replace("0+1e-3i", "1E-3i").replace("4+0i", "4").replace("1+1i", "1+i"),
    "typographic minus": PLAIN_CSV.replace("-", "\u2212"),
}


@pytest.mark.parametrize("form", CSV_VARIANTS)
def test_reads_csv_variants(sar, form):
    Path("echo.csv").write_bytes(CSV_VARIANTS[form].encode())
    expected = [[1.5 + 2j, -3 - 0.25j, 1e-3j], [4, 5.5 - 6j, -7 + 8j], [1 + 1j, 2 + 2j, 3 + 3j]]
    assert np.array_equal(sar.image("echo.csv", "--focused").image, np.complex64(expected))


def test_empty_and_nan_csv_fields_are_missing_samples(sar):
    Path("echo.csv").write_text(PLAIN_CSV.replace("5.5-6i", "").replace("2+2i", "NaN+NaNi"))
    assert sar.image("echo.csv").report["kept"]["samples"] == 7


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (PLAIN_CSV.replace("1.5+2i", "1.5+2k").encode(), "line 1: '1.5+2k'"),
        (PLAIN_CSV.replace(",-7+8i", "").encode(), "line 2 has 2 values"),
        (
            "".join(f"9.{n}e9,{row}\n" for n, row in enumerate(PLAIN_CSV.split())).encode(),
            "first column",
        ),
        (PLAIN_CSV.replace("4+0i", "#REF!").encode(), "line 2: '#REF!'"),
        (PLAIN_CSV.replace("8i\n", "8i\n\n").encode(), "line 3 is empty"),
        (PLAIN_CSV.replace("\n", "\n,,\n").encode(), "line 2 is empty"),
        (PLAIN_CSV.encode("utf-16"), "UTF-16"),
    ],
)
def test_rejects_ambiguous_csv_and_reports_cause(sar, text, expected_message):
    Path("echo.csv").write_bytes(text)
    assert expected_message in sar.assert_echo_rejected(1, "echo.csv")
