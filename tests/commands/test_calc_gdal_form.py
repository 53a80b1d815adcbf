"""Tests gdal_calc.py's command lines. The results match its own, except where those are wrong."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from rasterio.shutil import copy

from rasters import (
    GRID,
    Affine,
    add_nodata,
    assert_rasters_equal,
    make_row,
    rasterio,
    read_properties,
    read_raster,
    run_gdal,
    write_raster,
)

SHAPE = (20, 30)
F, G, FG = "-A f.tif", "-A g.tif", "-A f.tif -B g.tif"
BYTES = "-A byte.tif -B class.tif"
STACK = "-A f.tif g.tif h.tif"


@pytest.fixture
def input_files(calc, rng):
    """Writes the rasters and the options file that the gdal_calc.py command lines read."""
    write_raster("f.tif", add_nodata(rng, rng.normal(0, 20, SHAPE).astype(np.float32), 0.1), -9999)
    write_raster("g.tif", add_nodata(rng, rng.uniform(1, 9, SHAPE).astype(np.float32), 0.1), -9999)
    write_raster("h.tif", rng.uniform(-1, 1, SHAPE).astype(np.float32))
    write_raster("nan.tif", add_nodata(rng, rng.random(SHAPE, np.float32), 0.3).filled(np.nan))
    write_raster("byte.tif", rng.integers(1, 255, SHAPE, np.uint8))
    write_raster("class.tif", rng.integers(0, 3, SHAPE, np.uint8))
    write_raster(
        "dem.tif",
        add_nodata(rng, rng.integers(-99, 3000, SHAPE, np.int16), 0.1),
        -32768,
        scales=[2],
    )
    write_raster("rgb.tif", rng.integers(0, 80, (3, *SHAPE), np.uint8))
    moved = GRID * Affine.translation(4, 3)
    write_raster("moved.tif", rng.random(SHAPE, np.float32), -9999, transform=moved)
    Path("options.txt").write_text('-A f.tif\n--calc="A * 2"  # doubles\n--type Float64\n')


def run_command_line(calc, line):
    """Runs raster-calc with the gdal_calc.py arguments in `line`. Returns the output's cells."""
    calc.run(*shlex.split(line), "--outfile=out.tif")
    return read_raster("out.tif")


def format_calc_flags(*expressions):
    return " ".join(f'--calc="{expression}"' for expression in expressions)


LINES = [
    f'{FG} --calc="(A-B)/(A+B)"',
    f'{F} --calc="A*(A>0)" --NoDataValue=0',
    '-A class.tif --calc="(A==0)*5+(A==1)*10+(A==2)*20"',
    '-A byte.tif --calc="255*(A>220)" --NoDataValue=0 --type=Byte',
    f'{F} --calc="A<=-19.5" --type Byte --co COMPRESS=DEFLATE --creation-option TILED=YES',
    f'{FG} --calc="numpy.where((A<=0)|(B<=2), -9999, A*B)" --NoDataValue=-9999',
    '-A h.tif -B class.tif --calc="numpy.where(B==1, A, numpy.nan)"',
    '-A dem.tif --calc="numpy.uint8(1)*(A==A)" --type=Byte --quiet',
    "-A dem.tif --calc=\"10.0*numpy.log10(A.astype('float32')**2+1.0)\" --type=Float32",
    "-A=dem.tif --calc=A*0.3048 --type=Float32",
    "-A dem.tif --calc=A/2 --type=Int16",
    f'{F} --calc="A*20" --type=Byte --NoDataValue=7',
    '-A dem.tif --calc="A.astype(float)/7" --type=Float64 --format GTiff --debug',
    '-A dem.tif --calc="where(A==-32768, 0, A)" --hideNoData',
    f'{FG} --calc="A+1"',
    f'{FG} -C h.tif --calc="numpy.max((A,B,C), axis=0)"',
    f'{FG} -C h.tif --calc="median([A,B,C], axis=0)"',
    '-a f.tif -z g.tif --calc="-a**2+z"',
    '-A rgb.tif --calc="A+1"',
    '-A rgb.tif --A_band=3 -B rgb.tif --B_band 2 --calc="A+B"',
    '-A rgb.tif -B class.tif --allBands=A --calc="A*B"',
    '-A f.tif -B moved.tif --extent=intersect --calc="A+B"',
    '-A f.tif -B moved.tif --extent=union --calc="A+B"',
    f'{FG} --extent=fail --projectionCheck --calc="A*B"',
    "--optfile options.txt",
    "@options.txt",
    f"{F} "
    + format_calc_flags(
        "full_like(A,3)", "cbrt(A)", "arcsinh(A)", "A.clip(0,5)", "isclose(A,1,atol=5)"
    ),
    f"{FG} "
    + format_calc_flags("logical_and(A>0,B>5)", "logical_or(A>0,B>5)", "logical_xor(A>0,B>5)"),
    f"{FG} "
    + format_calc_flags("minimum(A,B)", "fmax(A,B)", "clip(A,-5,5)", "absolute(A)", "square(A)"),
    f"{FG} " + format_calc_flags("mod(A,B)", "fmod(A,B)", "A//B", "power(B,1.5)", "arctan2(A,B)"),
    f"{F} "
    + format_calc_flags("rint(A)", "around(A,1)", "sign(A)", "deg2rad(A)", "A.astype(int16)"),
    f"{G} "
    + format_calc_flags("logical_not(A>5)", "~(A>5)", "A*pi+e", "float32(A>5)", "isfinite(A)"),
    f"{G} " + format_calc_flags("digitize(A,[2,4,8])", "interp(A,[2,4,8],[0,10,11])"),
    f"{G} " + format_calc_flags("select([A<3,A<6],[1,2],default=9)", "select([A<3],[A])"),
    f"{BYTES} --type=Int16 "
    + format_calc_flags("A^B", "~A", "A&15|B", "right_shift(A,B)", "invert(B)"),
    f"{BYTES} " + format_calc_flags("bitwise_and(A,8)>0", "isin(A,[1,5,77])", "choose(B,[A,7,9])"),
    "-A h.tif "
    + format_calc_flags("arcsin(A)", "arccos(A)", "log1p(A)", "angle(A+1j)", "real(conj(A*1j)*1j)"),
    "-A nan.tif "
    + format_calc_flags("isnan(A)", "nan_to_num(A)", "where(isnan(A),-1,A)", "fmin(A,0.5)"),
    f"{STACK} "
    + format_calc_flags("average(A,axis=0)", "sum(A,axis=0)", "std(A,axis=0)", "A[0]-A[2]"),
    f"{STACK} " + format_calc_flags("percentile(A,25,axis=0)", "argmax(A,axis=0)", "A.min(axis=0)"),
    f"{STACK} "
    + format_calc_flags("count_nonzero(A>0,axis=0)", "any(A>8,axis=0)", "all(A>0,axis=0)"),
    "-A nan.tif -A h.tif "
    + format_calc_flags("nanmax(A,axis=0)", "nanmean(A,axis=0)", "nanvar(A,axis=0)"),
    "-A nan.tif nan.tif " + format_calc_flags("nansum(A,axis=0)"),
    "-A nan.tif h.tif " + format_calc_flags("mean(A,axis=0)"),
    '-A "[fg].ti?" --calc="prod(A,axis=0)"',
]


@pytest.mark.parametrize("line", LINES, ids=lambda line: line[:70])
def test_the_same_cells_as_gdal_calc(calc, input_files, line):
    run_gdal("gdal_calc.py", *shlex.split(line), "--outfile=theirs.tif")
    assert_rasters_equal(
        run_command_line(calc, line), read_raster("theirs.tif"), rtol=2e-6, atol=2e-6
    )
    kept = ["crs", "transform"]
    kept += ["dtypes"] * ("--type" in line) + ["nodata"] * ("--NoDataValue" in line)
    assert read_properties("out.tif", *kept) == read_properties("theirs.tif", *kept)


@pytest.mark.parametrize(
    ("dtype", "nodata", "cells", "line", "expected"),
    [
        ("uint16", None, [1000], "(A-3*A)/(A+3*A) --type Float32", [-0.5]),
        ("uint8", None, [200], "A+A --type UInt16", [400]),
        ("uint8", None, [200], "A*1000", [200_000]),
        ("uint8", None, [200], "sqrt(A) --type Float64", [200**0.5]),
        ("uint8", None, [255], "A", [255]),
        ("float32", np.nan, [None, 1], "A>0", [None, 1]),
        ("float32", np.nan, [None, 1], "A+1 --NoDataValue=-9999", [None, 2]),
        ("uint8", 0, [None, 1], "log(A)+1/A", [None, 1]),
        ("int16", -1, [None, 1], "A --NoDataValue=nan --type Float32", [None, 1]),
        ("int16", -1, [None, 1], "A --NoDataValue=nan", [None, 1]),
        ("uint8", None, [7], "(A>5)+(A>6)", [2]),
        ("uint8", None, [7], "maximum(A,A+1,A+2)", [9]),
        ("uint8", None, [0, 2], "np.sqrt(8/A)", [None, 2]),
        ("uint8", 0, [None, 2], "numpy.uint8(1)", [None, 1]),
        ("uint8", None, [None, 2], "A", [None, 2]),
        ("uint8", None, [5, 200], "A --NoDataValue=-9999", [5, 200]),
    ],
)
def test_gdal_calc_pitfalls_are_not_reproduced(calc, dtype, nodata, cells, line, expected):
    write_raster("a.tif", make_row(cells, dtype), nodata)
    assert_rasters_equal(
        run_command_line(calc, f"-A a.tif --calc={line}"), make_row(expected, float), rtol=1e-7
    )


def test_mean_covers_the_entire_raster(calc):
    a = write_raster("a.tif", np.arange(600 * 600, dtype=np.int32).reshape(600, 600), tiled=True)
    assert_rasters_equal(run_command_line(calc, "-A a.tif --calc=A-mean(A)"), a - a.mean())


def test_nodata_none_computes_on_every_cell(calc, input_files):
    assert_rasters_equal(
        run_command_line(calc, "-A dem.tif --calc=A//2 --NoDataValue=none"),
        read_raster("dem.tif").data // 2,
    )
    assert read_properties("out.tif", "nodata") is None


def test_all_bands_of_two_inputs(calc, input_files, rng):
    b = write_raster("b.tif", rng.integers(0, 80, (3, *SHAPE), np.int16))
    actual = run_command_line(calc, "-A rgb.tif -B b.tif --calc=A-B --allBands=A --allBands=B")
    assert_rasters_equal(actual, read_raster("rgb.tif") - b)


def test_all_bands_include_an_alpha_band(calc, rng):
    a = write_raster(
        "a.tif", rng.integers(0, 3, (4, *SHAPE), np.uint8), photometric="rgb", alpha="yes"
    )
    assert_rasters_equal(run_command_line(calc, "-A a.tif --calc=A --allBands=A"), a)


def test_projwin(calc, input_files):
    got = run_command_line(calc, "-A f.tif --projwin 500050 3999970 500200 3999850 --calc=A")
    assert_rasters_equal(got, read_raster("f.tif")[3:15, 5:20])
    assert read_properties("out.tif", "transform") == GRID * Affine.translation(5, 3)


def test_cells_outside_an_input_are_nodata(calc):
    write_raster("a.tif", make_row([1, 2], np.uint8))
    write_raster("b.tif", make_row([10, 20], np.uint8), transform=GRID * Affine.translation(1, 0))
    assert_rasters_equal(
        run_command_line(calc, "-A a.tif -B b.tif --calc=A+B --extent=union"),
        make_row([None, 12, None], int),
    )


@pytest.mark.parametrize(
    ("status", "line", "message"),
    [
        (1, "-A f.tif -B moved.tif --calc=A+B", "--extent"),
        (1, "-A f.tif -B moved.tif --calc=A+B --extent=fail", "moved.tif"),
        (2, "-A f.tif --calc=A+B", "B"),
        (2, "-A f.tif --A_band=2 --calc=A", "band"),
        (2, "-A f.tif", "--calc"),
    ],
)
def test_invalid_command_lines(calc, input_files, status, line, message):
    assert message in calc.assert_exit_code(status, *line.split(), "--outfile", "out.tif")


def test_an_existing_output_needs_overwrite(calc, input_files):
    Path("out.tif").write_text("an earlier result")
    assert "--overwrite" in calc.assert_exit_code(1, "-A", "f.tif", "--calc=A", "--outfile=out.tif")
    assert_rasters_equal(
        run_command_line(calc, "-A f.tif --calc=A --overwrite"), read_raster("f.tif")
    )


def test_format_and_colour_table(calc, input_files):
    Path("colours.txt").write_text("0 1 2 3\n1 4 5 6\n")
    run_command_line(calc, "-A byte.tif --calc=A>99 --format=HFA --color-table=colours.txt")
    with rasterio.open("out.tif") as file:
        assert file.driver == "HFA"
        assert file.colormap(1)[1] == (4, 5, 6, 255)


@pytest.mark.parametrize(
    "name",
    ["Int8", "UInt16", "UInt32", "Int32", "UInt64", "Int64", "CInt16", "CInt32", "CFloat64"],
)
def test_types(calc, name):
    a = write_raster("a.tif", make_row([0, 100, None], np.uint8), 255)
    assert_rasters_equal(run_command_line(calc, f"-A a.tif --calc=A --type={name}"), a)
    copy("out.tif", "out.vrt", driver="VRT")
    assert f'dataType="{name}"' in Path("out.vrt").read_text()
