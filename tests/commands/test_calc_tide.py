"""Tide-riding levels of cosine tides, of a real gauge, and on a real mesh."""

import csv
import io
from datetime import datetime, timedelta
from pathlib import Path

import netCDF4
import numpy as np
import pytest

from conftest import DATA
from ranks import make_mpi_environment
from rasters import (
    assert_rasters_equal,
    compute_raster,
    rasterio,
    read_properties,
    read_raster,
    write_raster,
)

PERIOD = 12.42
START = datetime(2024, 3, 13)
HOURS = np.arange(0, 300.0)


def simulate_cosine_tide(hours=HOURS, amplitude=2):
    """Returns the water levels of a cosine tide at the times `hours`."""
    return amplitude * np.cos(2 * np.pi * (hours - 3.3) / PERIOD)


def compute_riding_level(duration, amplitude=2):
    """Returns the level that the cosine tide exceeds for `duration` hours in each period."""
    return amplitude * np.cos(np.pi * duration / PERIOD)


def write_gauge(
    levels,
    hours=HOURS,
    header="time,level_m",
    row_format="{0:%Y-%m-%dT%H:%M},{1:.4f}",
    name="gauge.csv",
):
    """Writes a tide gauge's CSV file of `levels` at `hours` after START, and returns its name."""
    rows = [
        row_format.format(START + timedelta(hours=float(hour)), level)
        for hour, level in zip(hours, levels, strict=True)
    ]
    Path(name).write_text("\n".join([header, *rows]))
    return name


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def run_tide(calc, *arguments):
    """Runs raster-calc tide, and returns its CSV rows as dicts."""
    return parse_csv(calc.run("tide", *arguments).stdout)


@pytest.fixture
def tides():
    """The directory of the real tide files."""
    if not (DATA / "tide").is_dir():
        pytest.skip("the real tide files are not at $TESSAR_TEST_DATA")
    return DATA / "tide"


@pytest.mark.parametrize(("step", "error"), [(1, 1e-3), (0.1, 1e-4)])
def test_a_cosine_tide(calc, step, error):
    hours = np.arange(0, 300, step)
    rows = run_tide(
        calc,
        write_gauge(simulate_cosine_tide(hours), hours),
        "--duration",
        "20min,1h,2h,7.5h",
        "--assurance",
        "50,90",
        "--datum-offset",
        "3",
    )
    for row in rows:
        assert float(row["level"]) == pytest.approx(
            3 + compute_riding_level(float(row["hours"])), abs=error + 1e-4
        )
    assert [(row["tides"], row["note"]) for row in rows] == [("23", "")] * 8


def test_assurance_selects_the_matching_quantile_of_tides(calc):
    hours = np.arange(-6, 10 * PERIOD + 6, 0.05)
    amplitudes = (
        1 + np.array([3, 9, 1, 4, 7, 0, 2, 8, 6, 5, 5])[np.floor(hours / PERIOD).astype(int)] / 10
    )
    water = amplitudes * (1 - np.cos(2 * np.pi * hours / PERIOD)) / 2
    rows = run_tide(calc, write_gauge(water, hours), "--assurance", "10,50,90,100,95")
    expected = np.array([1.9, 1.5, 1.1, 1.0]) * (1 + compute_riding_level(2, 1)) / 2
    np.testing.assert_allclose([float(row["level"]) for row in rows[:4]], expected, atol=2e-4)
    assert rows[4]["level"] == ""
    assert "too short for a rate of 95%: it has 10 whole tides" in rows[4]["note"]


def test_a_tide_with_a_gap_is_excluded_and_reported(calc):
    water = simulate_cosine_tide()
    water[100], water[200] = np.nan, -9999
    is_kept = HOURS != 150
    result = calc.run("tide", write_gauge(water[is_kept], HOURS[is_kept]))
    (row,) = parse_csv(result.stdout)
    assert float(row["level"]) == pytest.approx(compute_riding_level(2), abs=1e-3)
    assert (int(row["tides"]) + int(row["left_out"]), row["left_out"]) == (23, "3")
    assert "with a gap" in result.stderr


def test_curves_and_windows(calc):
    calc.run(
        "tide",
        write_gauge(simulate_cosine_tide()),
        "--curves",
        "c.csv",
        "--start",
        "2024-03-14 06:00",
        "--level",
        "1",
        "--windows",
        "w.csv",
    )
    curve, intervals = (parse_csv(Path(name).read_text()) for name in ("c.csv", "w.csv"))
    assert (curve[0]["time"], curve[-1]["time"]) == ("2024-03-14T06:00:00Z", "2024-03-16T06:00:00Z")
    np.testing.assert_allclose(
        [float(row["level"]) for row in curve],
        simulate_cosine_tide(30 + np.arange(289) / 6),
        atol=1e-3,
    )
    np.testing.assert_allclose(
        [float(row["hours"]) for row in intervals[1:-1]], PERIOD / 3, atol=2e-3
    )
    start = datetime.fromisoformat(intervals[1]["start"][:-1]) - START
    assert start.total_seconds() / 3600 == pytest.approx(3.3 + PERIOD * 5 / 6, abs=2e-3)


@pytest.mark.parametrize(
    ("header", "row_format", "unit", "arguments"),
    [
        (
            "\ufeffPort of Test;;\n\nDate;Time;Water level (cm)",
            "{0:%d.%m.%Y};{0:%H:%M};{1:.2f}",
            100,
            [],
        ),
        ("# gauge 7\nDATE TIME\tHeight_ft", '"{0:%m/%d/%Y %I:%M %p}"\t{1:.6f}', 1 / 0.3048, []),
        (
            "Station 12, 2024",
            "{0:%Y %m %d %H} {1:.1f} 0",
            1000,
            ["--columns", "year,month,day,hour,level,flag", "--units", "mm"],
        ),
        ("time,level\nUTC,centimeters", "{0:%Y-%m-%dT%H:%M:%SZ},{1:.2f}", 100, []),
        ("level (m),datetime", "{1:.4f},{0:%Y-%m-%d %H:%M:%S}+00:00", 1, ["--timezone", "+08:00"]),
    ],
)
def test_gauge_table_dialects(calc, header, row_format, unit, arguments):
    water = simulate_cosine_tide().round(4)
    clean = calc.run("tide", write_gauge(water), "--level", "1").stdout
    write_gauge(water[::-1] * unit, HOURS[::-1], header, row_format)
    if ";" in header:
        text = Path("gauge.csv").read_text()
        Path("gauge.csv").write_text(
            "\r\n".join(line[:17] + line[17:].replace(".", ",") for line in text.split("\n"))
        )
    assert calc.run("tide", "gauge.csv", "--level", "1", *arguments).stdout == clean


def test_timezone_offsets_the_times(calc):
    clean = calc.run("tide", write_gauge(simulate_cosine_tide()), "--level", "1").stdout
    assert (
        calc.run(
            "tide",
            write_gauge(simulate_cosine_tide(), HOURS - 3.5),
            "--level",
            "1",
            "--timezone",
            "UTC-3:30",
        ).stdout
        == clean
    )


@pytest.mark.parametrize(
    ("text", "arguments", "cause"),
    [
        ("1,2,3\n4,5,6", [], "give --columns"),
        ("time,level_m\n2024-01-01 00:00,1\n2024-01-01 01:00,high", [], "line 3: the level 'high'"),
        ("time,level_m\n2024-01-01 00:00,1\n2024-01-01 00:00,2", [], "two levels for"),
        ("time,level_m\n01/02/2024 00:00,1\n01/02/2024 01:00,2", [], "day or the month first"),
        ("time,level_m\n2024-01-01 00:00,1,5\n2024-01-01 01:00,2,5", [], "3 fields"),
        ("time,level\n2024-01-01 00:00,9\n2024-01-01 01:00,8.5", [], "give --units"),
        ("time,level_m\n2024-01-01,1\n2024-01-02,2", [], "24 hours apart"),
        ("time,level_m\n2024-01-01 00:00,1", ["--duration", "9h"], "separation"),
        ("time,level_m\n2024-01-01 00:00,1", ["--assurance", "0.9"], "percentage"),
        ("time,level_m\n2024-01-01 00:00,1", ["--map", "map.tif"], "need a model"),
    ],
)
def test_an_error_names_its_cause(calc, text, arguments, cause):
    Path("gauge.csv").write_text(text)
    result = calc.run_unchecked("tide", "gauge.csv", *arguments)
    assert result.returncode != 0
    assert cause in result.stderr


def test_tide_level_maps_a_stack(calc):
    amplitudes = np.linspace(0.5, 3, 40).reshape(2, 20)
    water = simulate_cosine_tide(HOURS[:, None, None], amplitudes).astype("float32")
    water[50, 0, 0], water[60:, 0, 1], water[:, 0, 2] = np.nan, np.nan, np.nan
    write_raster("s.tif", water)
    arguments = ["s=s.tif", "--times", "2024-01-01/1h"]
    result = calc.run("tide_level(s, '2 hours', 90) + 1", *arguments, "-o", "out.tif")
    expected = 1 + compute_riding_level(2, amplitudes)
    expected[0, 1:3] = np.nan
    assert_rasters_equal(read_raster("out.tif"), expected, atol=1.5e-3)
    assert "too short in 1 cell" in result.stderr
    assert "left out in 1 cell" in result.stderr
    assert_rasters_equal(
        compute_raster(
            calc,
            "tide_level(s, '2h', 90) + 1",
            *arguments,
            "--hosts",
            "localhost:2",
            env=make_mpi_environment(4),
        ),
        expected,
        atol=1.5e-3,
    )
    assert "too short" in calc.assert_exit_code(
        1, "tide_level(s[:30], '2h', 90)", *arguments, "-o", "x.tif"
    )


def test_a_year_of_a_real_gauge(calc, tides):
    arguments = ["--columns", "seconds,year,month,day,hour,metres,flag", "--bad-flags", "2"]
    (row,) = run_tide(calc, tides / "can1998.dtf", *arguments)
    assert float(row["level"]) == pytest.approx(1.84, abs=0.01)
    assert int(row["tides"]) == pytest.approx(702, abs=2)


def test_a_real_model_that_is_too_short_for_a_rate(calc, tides):
    with netCDF4.Dataset(tides / "fvcom_example.nc") as file:
        Path("ports.csv").write_text(
            f"Name;Lat;Lon\nQuay;{file['lat'][99]:.7f};{file['lon'][99] - 360:.7f}\nFar;0;0\n"
        )
        readings = file["zeta"][:, 99]
    result = calc.run(
        "tide",
        tides / "fvcom_example.nc",
        "--ports",
        "ports.csv",
        "--curves",
        "c.csv",
        "--map",
        "map.tif",
    )
    quay, far = parse_csv(result.stdout)
    assert (quay["level"], far["note"]) == ("", "it lies outside the mesh")
    assert "too short for a rate" in quay["note"]
    assert "the map shows the level of the highest high water" in result.stderr
    np.testing.assert_allclose(
        [float(row["level"]) for row in parse_csv(Path("c.csv").read_text())[::6]],
        readings,
        atol=2e-4,
    )
    assert np.ma.median(read_raster("map.tif")) == pytest.approx(1.0, abs=0.07)
    assert read_raster("map.tif").min() > 0.9  # Seven of its nodes are 0 throughout.
    assert -180 < read_properties("map.tif", "bounds").left < 0


@pytest.mark.parametrize(
    ("names", "units", "first_time"),
    [
        (["Times", "Itime", "Itime2"], "days since 1858-11-17 00:00:00", "2024-03-13T00:00"),
        (["Times", "time"], "days since 1858-11-17 00:00:00", "2024-03-13T00:00"),
        (["Times", "time"], "days since 0.0", "2024-03-13T08:00"),
        (["Itime", "Itime2"], "days since 0.0", "2024-03-13T00:00"),
    ],
)
def test_a_models_numeric_times_are_utc(calc, names, units, first_time):
    first_day = (START - datetime(1858, 11, 17)).days
    local_times = [f"{START + timedelta(hours=hour + 8):%Y-%m-%dT%H:%M:%S}" for hour in HOURS]
    times = {
        "Times": (np.array([list(text) for text in local_times], "S1"), ["time", "length"]),
        "Itime": (np.int32(first_day + HOURS // 24), ["time"]),
        "Itime2": (np.int32(HOURS % 24 * 3_600_000), ["time"]),
        "time": (np.float32(first_day + HOURS / 24), ["time"]),
    }
    arrays = {name: times[name] for name in names} | {
        "lon": (np.float32([10, 11, 10]), ["node"]),
        "lat": (np.float32([50, 50, 51]), ["node"]),
        "nv": (np.int32([[1], [2], [3]]), ["three", "nele"]),
        "zeta": (np.float32(simulate_cosine_tide(HOURS[:, None], np.ones(3))), ["time", "node"]),
    }
    with netCDF4.Dataset("run.nc", "w", format="NETCDF3_CLASSIC") as file:
        for name, size in {"time": None, "node": 3, "three": 3, "nele": 1, "length": 19}.items():
            file.createDimension(name, size)
        for name, (values, dimensions) in arrays.items():
            file.createVariable(name, values.dtype, dimensions)[:] = values
        file["Itime" if "Itime" in names else "time"].units = units
    Path("ports.csv").write_text("quay,10.2,50.2\n")
    calc.run("tide", "run.nc", "--ports", "ports.csv", "--curves", "c.csv")
    curve = parse_csv(Path("c.csv").read_text())
    assert curve[0]["time"].startswith(first_time)
    np.testing.assert_allclose(
        [float(row["level"]) for row in curve[::6]], simulate_cosine_tide(HOURS[:49], 1), atol=2e-4
    )


def test_a_long_record_with_dry_nodes_in_two_files(calc, tides):
    with netCDF4.Dataset(tides / "fvcom_example.nc") as file:
        mesh = {name: (file[name][:], file[name].dimensions) for name in ("lon", "lat", "nv")}
    x, y = mesh["lon"][0].astype(float), mesh["lat"][0].astype(float)
    amplitudes = 1 + (x - x.min()) / np.ptp(x)
    # The northern nodes fall dry at half tide, and the northernmost are wet for only an hour.
    beds = amplitudes * np.select([y > np.quantile(y, 0.9), y > np.quantile(y, 0.6)], [0.97, 0], -2)
    for part, hours in enumerate((np.arange(0, 160, 0.25), np.arange(150, 300, 0.25))):
        water = simulate_cosine_tide(hours[:, None], amplitudes)
        arrays = mesh | {
            "time": (hours / 24, ["time"]),
            "zeta": (np.maximum(water, beds), ["time", "node"]),
            "wet_nodes": ((water > beds) * 1.0, ["time", "node"]),
        }
        with netCDF4.Dataset(f"run_{part}.nc", "w") as file:
            for name, size in (("time", len(hours)), ("node", len(x)), ("three", 3), ("nele", 903)):
                file.createDimension(name, size)
            for name, (values, dimensions) in arrays.items():
                file.createVariable(name, values.dtype, dimensions)[:] = values
            file["time"].units = "days since 2024-01-01"
    nodes = [np.argsort(y)[int(fraction * len(y))] for fraction in (0.3, 0.75, 0.97)]
    Path("ports.csv").write_text("".join(f"p{node},{x[node]},{y[node]}\n" for node in nodes))
    arguments = [
        "run_*.nc",
        "--ports",
        "ports.csv",
        "--duration",
        "2h,7h",
        "--map",
        "map.tif",
        "--overwrite",
    ]
    rows = run_tide(calc, *arguments)
    wet, tidal = (compute_riding_level(np.array([2, 7]), amplitudes[node]) for node in nodes[:2])
    np.testing.assert_allclose(
        [float(row["level"] or "nan") for row in rows], [*wet, tidal[0], *[np.nan] * 3], atol=2e-4
    )
    assert "dry" in rows[3]["note"]

    cells = read_raster("map.tif")
    with rasterio.open("map.tif") as file:
        longitudes, latitudes = file.transform * (np.indices(cells.shape[1:])[::-1] + 0.5)
    expected = compute_riding_level(2, 1 + (longitudes + 360 - x.min()) / np.ptp(x))
    south = latitudes < np.quantile(y, 0.5)
    assert np.abs(cells[0] - expected)[south].max() < 1e-3
    assert cells[0].count() > cells[1].count() > 0
    assert cells[0][latitudes > np.quantile(y, 0.97)].count() == 0
    assert (
        parse_csv(
            calc.run(
                "tide", *arguments, "--hosts", "localhost:3", env=make_mpi_environment(4)
            ).stdout
        )
        == rows
    )
    assert_rasters_equal(read_raster("map.tif"), cells)
