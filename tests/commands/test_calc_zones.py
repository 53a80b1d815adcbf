"""Compares zonal statistics with NumPy and exactextract."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from exactextract import exact_extract
from rasterio.features import geometry_mask

from ranks import make_mpi_environment
from rasters import (
    GRID,
    add_nodata,
    assert_expressions_equal,
    assert_rasters_equal,
    compute_raster,
    rasterio,
    read_raster,
    run_gdal,
    write_polygons,
    write_raster,
)

STATISTICS = {
    "count": len,
    "sum": np.sum,
    "min": np.min,
    "max": np.max,
    "mean": np.mean,
    "variance": np.var,
    "std": np.std,
    "median": np.median,
    "p12.5": lambda values: np.percentile(values, 12.5),
    "variety": lambda values: len(np.unique(values)),
    "majority": lambda values: (pair := np.unique(values, return_counts=True))[0][pair[1].argmax()],
    "minority": lambda values: (pair := np.unique(values, return_counts=True))[0][pair[1].argmin()],
}


def run_zonal(calc, *arguments, **options):
    """Runs raster-calc zonal, and returns its CSV rows as dicts."""
    return list(csv.DictReader(io.StringIO(calc.run("zonal", *arguments, **options).stdout)))


def parse_column(rows, name):
    return np.array([float(row[name] or "nan") for row in rows])


def assert_statistics(rows, groups):
    """Asserts that each zone's CSV row has the STATISTICS of its cell values in `groups`."""
    for name, reference in STATISTICS.items():
        expected = [
            reference(values) if len(values) or name == "count" else np.nan for values in groups
        ]
        np.testing.assert_allclose(
            parse_column(rows, name), expected, rtol=1e-9, atol=1e-9, err_msg=name
        )


def generate_star(rng, shape):
    """Returns the (column, row) ring of a random star polygon centred in a raster of `shape`."""
    centre, radius = rng.random(2) * shape[::-1], rng.choice([2, 30, 400])
    angles = np.sort(rng.random(12)) / 12 * 2 * np.pi + np.arange(12) / 12 * 2 * np.pi
    ring = centre + radius * rng.uniform(0.5, 1, (12, 1)) * np.stack(
        [np.cos(angles), np.sin(angles)], 1
    )
    return [tuple(point) for point in ring[:: rng.choice([-1, 1])]]


@pytest.fixture
def scene(calc, rng):
    """Writes a.tif and zones.json, and returns the cells and the polygons.

    The polygons are overlapping stars, some past the edge, and one square with a hole.
    """
    shape = (700, 1100)
    cells = write_raster(
        "a.tif", add_nodata(rng, rng.integers(-50, 900, shape).astype("int16")), -999, tiled=True
    )
    shapes = write_polygons(
        "zones.json", [(generate_star(rng, shape), {"name": f"z{i}"}) for i in range(25)]
    )
    collection = json.loads(Path("zones.json").read_text())
    outer, inner = (
        [
            GRID * (500.3 + x * side, 510.7 + y * side)
            for x, y in [(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]
        ]
        for side in (90, 20)
    )
    shapes[0] = collection["features"][0]["geometry"] = {
        "type": "Polygon",
        "coordinates": [outer, inner],
    }
    Path("zones.json").write_text(json.dumps(collection))
    return cells, shapes


def test_default_coverage_uses_cell_centres(calc, scene):
    cells, shapes = scene
    rows = run_zonal(
        calc,
        "a",
        "a=a.tif",
        "--zones",
        "zones.json",
        "--id",
        "name",
        "--stats",
        ",".join(STATISTICS),
    )
    assert list(rows[0]) == ["name", *STATISTICS]
    assert [row["name"] for row in rows] == [f"z{i}" for i in range(25)]
    masks = [geometry_mask([shape], cells.shape, GRID, invert=True) for shape in shapes]
    assert_statistics(rows, [cells[mask].compressed().astype(float) for mask in masks])


def run_exactextract(raster, zones, operations, **options):
    """Returns exactextract's `operations` for each polygon of the GeoJSON file `zones`."""
    features = json.loads(Path(zones).read_text())["features"]
    return [
        feature["properties"]
        for feature in exact_extract(str(raster), features, operations, **options)
    ]


def test_exact_coverage_and_weights_agree_with_exactextract(calc, scene, rng):
    write_raster("w.tif", rng.random(scene[0].shape))
    arguments = ["a", "a=a.tif", "--zones", "zones.json", "--coverage", "exact"]
    for extra_arguments, names in (
        (
            [],
            {
                "count": "count",
                "mean": "mean",
                "sum": "sum",
                "std": "stdev",
                "min": "min",
                "variety": "variety",
            },
        ),
        (
            ["--weights", "w.tif"],
            {"mean": "weighted_mean", "sum": "weighted_sum", "variance": "weighted_variance"},
        ),
    ):
        rows = run_zonal(calc, *arguments, "--stats", ",".join(names), *extra_arguments)
        reference_rows = run_exactextract(
            "a.tif",
            "zones.json",
            list(names.values()),
            **({"weights": "w.tif"} if extra_arguments else {}),
        )
        for statistic, name in names.items():
            np.testing.assert_allclose(
                parse_column(rows, statistic),
                [row[name] for row in reference_rows],
                rtol=2e-6,
                err_msg=name,
            )
    assert run_zonal(calc, *arguments, "w=w.tif", "--weights", "w * 1") == run_zonal(
        calc, *arguments, "--weights", "w.tif"
    )


@pytest.mark.parametrize(
    ("raster", "zones", "field"),
    [
        ("saomiguel_corine2018.tif", "saomiguel_zones.gpkg", "name"),
        ("saomiguel_eudem.tif", "saomiguel_zones.gpkg", "name"),
        ("dem_srtm_zion_geographic.tif", "zones_zion.gpkg", "fid"),
        ("landcover_nlcd2011_zion.tif", "zones_zion.gpkg", "fid"),
    ],
)
def test_real_zones_agree_with_exactextract(calc, real_rasters, raster, zones, field):
    raster, zones = real_rasters / raster, real_rasters / zones
    with rasterio.open(raster) as file:
        run_gdal("ogr2ogr", "-t_srs", file.crs.to_wkt(), "zones.json", zones)
    names = ["count", "mean", "min", "max", "majority", "variety"]
    rows = run_zonal(
        calc,
        "a",
        f"a={raster}",
        "--zones",
        zones,
        "--id",
        field,
        "--coverage",
        "exact",
        "--stats",
        ",".join(names),
    )
    reference_rows = run_exactextract(raster, "zones.json", names)
    for name in names[: 4 if "eudem" in raster.name else 6]:  # Ties between floats differ.
        np.testing.assert_allclose(
            parse_column(rows, name), [row[name] for row in reference_rows], rtol=1e-6, err_msg=name
        )


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_zone_raster_and_zonal_functions(calc, rng, dtype):
    cells = write_raster(
        "a.tif", add_nodata(rng, rng.normal(0, 40, (600, 700)).astype(dtype)), -999
    )
    zones = write_raster(
        "z.tif",
        add_nodata(rng, rng.integers(-2, 5, (60, 70), "int16"), 0.1).repeat(10, 0).repeat(10, 1),
        99,
    )
    cells[zones == 3] = np.ma.masked
    write_raster("a.tif", cells, -999)
    groups = [
        cells[(zones == zone).filled(False)].compressed().astype(float) for zone in range(-2, 5)
    ]
    rows = run_zonal(calc, "a", "a=a.tif", "--zones", "z.tif", "--stats", ",".join(STATISTICS))
    assert [row["zone"] for row in rows] == list(map(str, range(-2, 5)))
    assert_statistics(rows, groups)

    def broadcast_statistic(reference, empty=np.nan):
        return np.ma.array(
            np.array([reference(g) if len(g) else empty for g in groups])[zones.filled(0) + 2],
            mask=zones.mask,
        )

    expected = {
        f"zonal_{name}(a, z)": broadcast_statistic(reducer)
        for name, reducer in STATISTICS.items()
        if name not in ("p12.5", "count")
    }
    expected["zonal_count(a, z)"] = broadcast_statistic(len, 0)
    expected["zonal_percentile(a, z, 80)"] = broadcast_statistic(
        lambda values: np.percentile(values, 80)
    )
    expected["a - zonal_std(a, z, ddof=1)"] = cells - broadcast_statistic(
        lambda values: values.std(ddof=1)
    )
    percentages = {
        sign: broadcast_statistic(lambda values, sign=sign: 100 * np.mean((values > 0) == sign))
        for sign in (True, False)
    }
    expected["zonal_percentage(a > 0, z)"] = np.ma.where(
        cells > 0, percentages[True], percentages[False]
    )
    assert_expressions_equal(calc, expected, "a=a.tif", "z=z.tif", rtol=1e-6, atol=1e-5)


def test_small_empty_and_outside_zones_points_areas_and_histograms(calc):
    write_raster("a.tif", np.ma.masked_equal(np.array([[1, 1, 2, 0], [1, 2, 2, 0]], "uint8"), 0), 0)

    def make_ring(left, top, right, bottom):
        return [(left, top), (right, top), (right, bottom), (left, bottom)]

    rings = [
        make_ring(0, 0, 4, 2),
        make_ring(2.1, 0.1, 2.3, 0.2),
        make_ring(3, 0, 4, 2),
        make_ring(50, 50, 60, 60),
        make_ring(-2, 0, 2, 1),
    ]
    write_polygons("zones.json", [(ring, {}) for ring in rings])
    rows = run_zonal(
        calc,
        "a",
        "a=a.tif",
        "--zones",
        "zones.json",
        "--stats",
        "mean,median,area,valid_fraction,histogram",
    )
    assert list(rows[0]) == ["fid", "mean", "median", "area", "valid_fraction", "area_1", "area_2"]
    expected = [
        [1.5, 1.5, 600, 0.75, 300, 300],
        [2, 2, 2, 1, 0, 2],
        *[[np.nan, np.nan, 0, 0, 0, 0]] * 2,
        [1, 1, 200, 0.5, 200, 0],
    ]
    np.testing.assert_allclose(
        np.transpose([parse_column(rows, name) for name in list(rows[0])[1:]]), expected, atol=1e-6
    )

    x, y = GRID * (1.9, 1.1)
    Path("points.csv").write_text(
        f'WKT,name\n"POINT ({x} {y})",one\n'
        f'"MULTIPOINT ({x} {y}, {x} {y + 10}, {x} {y})",two\n,none\n'
    )
    rows = run_zonal(
        calc, "a", "a=a.tif", "--zones", "points.csv", "--id", "name", "--stats", "count,sum"
    )
    assert [list(row.values()) for row in rows] == [
        ["one", "1", "2"],
        ["two", "2", "3"],
        ["none", "0", ""],
    ]


def test_zones_in_another_crs_and_a_row_for_each_layer(calc, scene):
    run_gdal("ogr2ogr", "-t_srs", "EPSG:4326", "degrees.gpkg", "zones.json")
    arguments = [
        "stack(a, 2 * a)",
        "a=a.tif",
        "--id",
        "name",
        "--stats",
        "mean,count",
        "--coverage",
        "exact",
    ]
    rows = run_zonal(calc, *arguments, "--zones", "zones.json")
    assert [(row["name"], row["layer"]) for row in rows[:3]] == [
        ("z0", "0"),
        ("z0", "1"),
        ("z1", "0"),
    ]
    np.testing.assert_allclose(
        parse_column(rows, "mean")[1::2], 2 * parse_column(rows, "mean")[::2]
    )
    for output in ("table.gpkg", "table.shp", "table.fgb"):
        calc.run("zonal", *arguments, "--zones", "degrees.gpkg", "-o", output)
        features = json.loads(run_gdal("ogr2ogr", "-f", "GeoJSON", "/vsistdout/", output))[
            "features"
        ]
        np.testing.assert_allclose(
            [feature["properties"]["mean"] for feature in features],
            parse_column(rows, "mean"),
            rtol=1e-6,
        )
        assert 14 < features[0]["geometry"]["coordinates"][0][0][0] < 16

    write_raster("z.tif", np.array([[1, 2]], "uint8"), transform=GRID * GRID.scale(550, 700))
    rows = run_zonal(calc, "a", "a=a.tif", "--zones", "z.tif", "--stats", "count")
    assert list(parse_column(rows, "count")) == [
        scene[0][:, :550].count(),
        scene[0][:, 550:].count(),
    ]


def test_csv_escapes_spreadsheet_formulas(calc):
    write_raster("a.tif", np.ones((2, 2), "uint8"))
    names = ["=1+1", "+a", "-2", "@x", 'a,"b";\nc', "São"]
    write_polygons("zones.json", [([(0, 0), (2, 0), (2, 2)], {"=name": name}) for name in names])
    rows = run_zonal(
        calc, "-a", "a=a.tif", "--zones", "zones.json", "--id", "=name", "--stats", "min"
    )
    assert [row["'=name"] for row in rows] == ["'" + name for name in names[:4]] + names[4:]
    assert rows[0]["min"] == "-1"


def test_results_do_not_depend_on_memory_threads_or_ranks(calc, scene, rng):
    write_raster("b.tif", rng.normal(1e7, 1, scene[0].shape))
    arguments = [
        "b",
        "b=b.tif",
        "--zones",
        "zones.json",
        "--coverage",
        "exact",
        "--stats",
        "mean,std,median,p99",
    ]
    rows = run_zonal(calc, *arguments)
    assert 0.9 < np.median(parse_column(rows, "std")) < 1.1
    assert run_zonal(calc, *arguments, "--memory", "6M", "--threads", "1") == rows
    assert (
        run_zonal(calc, *arguments, "--hosts", "localhost:3", env=make_mpi_environment(4)) == rows
    )


def test_zone_statistics_cover_only_the_window(calc, scene):
    cells = scene[0]
    arguments = ["zonal_max(a, col() // 550)", "a=a.tif", "--window", 540, 5, 20, 3]
    assert_rasters_equal(
        compute_raster(calc, *arguments),
        np.repeat([[cells[5:8, 540:550].max(), cells[5:8, 550:560].max()]], 10, 1).repeat(3, 0),
    )
    assert read_raster("out.tif").dtype == cells.dtype


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a", "--stats", "average"], "none of count"),
        (["a", "--id", "nom"], "its fields are: fid, name"),
        (["a", "--stats", "mean,mean"], "two columns"),
        (["a + col() / 2000", "--stats", "histogram"], "at most 1000"),
        (["a * 1j"], "complex"),
        (["a", "-o", "table.tif"], "holds no table"),
    ],
)
def test_usage_errors(calc, scene, arguments, cause):
    assert cause in calc.assert_exit_code(
        2, "zonal", *arguments, "a=a.tif", "--zones", "zones.json"
    )


def test_output_cannot_replace_the_file_of_an_input_layer(calc):
    write_raster("a.tif", np.ones((9, 9), "f4"))
    write_polygons("z.json", [([(0, 0), (5, 0), (5, 5)], {})])
    run_gdal("ogr2ogr", "z.gpkg", "z.json", "-nln", "one")
    run_gdal("gdal_translate", "a.tif", "a.nc")
    for arguments in (
        "zonal a a=a.tif --zones z.gpkg:one -o z.gpkg",
        "a a=a.tif --clip z.gpkg:one -o z.gpkg",
        'a a=NETCDF:"a.nc":Band1 -o a.nc',
    ):
        assert "is an input as well" in calc.assert_exit_code(2, *arguments.split(), "--overwrite")
    calc.run("index", 'NETCDF:"a.nc":Band1', "-o", "s.db")
    assert "dropped" not in calc.run("index", "a.tif", "-o", "s.db", "--prune").stderr


def test_too_many_zones_are_rejected_before_any_cell_is_read(calc):
    write_raster("a.tif", np.ones((500, 64, 64), "uint8"), interleave="band")
    write_polygons("zones.json", [([(0, 0), (1, 0), (1, 1)], {})] * 1000)
    arguments = "zonal", "a", "a=a.tif", "--zones", "zones.json", "--memory", "128M"
    assert "for 1000 zones" in calc.assert_exit_code(1, *arguments)


def test_the_table_does_not_round_integers(calc):
    write_raster("wide.tif", np.array([[2**53, 2**53 + 1]], "int64"))
    write_raster("large.tif", np.array([[2**53 - 1, 2]], "int64"))
    write_raster("one.tif", np.ones((1, 2), "uint8"))
    for values, zones, statistic in (("wide", "one", "max"), ("one", "wide", "count")):
        arguments = f"a={values}.tif", "--zones", f"{zones}.tif", "--stats", statistic
        assert "overflow" in calc.assert_exit_code(1, "zonal", "a", *arguments)
    arguments = "a=large.tif", "--zones", "one.tif", "--stats"
    assert "2^53" in calc.assert_exit_code(1, "zonal", "a", *arguments, "sum")
    assert run_zonal(calc, "a", *arguments, "max")[0]["max"] == str(2**53 - 1)
