"""The axes and grid mappings of CF variables, and their independence of how a field is stored."""

import csv
import json
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pyproj
import pytest
import xarray as xr

from cf_files import LATITUDE, LONGITUDE, make_days, make_field, read_variable, write_variable
from rasters import (
    GRID,
    UTM,
    Affine,
    assert_rasters_equal,
    compute_raster,
    read_properties,
    read_raster,
    write_raster,
)

CONTAINERS = ["classic.nc", "cdf5.nc", "a.nc", "a.h5", "a.zarr"]


def write_box(west, south, east, north, crs="EPSG:4326"):
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    feature = {
        "type": "Feature",
        "properties": {},
        "geometry": {"type": "Polygon", "coordinates": [ring]},
    }
    named_crs = {"type": "name", "properties": {"name": crs}}
    collection = {"type": "FeatureCollection", "crs": named_crs, "features": [feature]}
    Path("box.geojson").write_text(json.dumps(collection))


def compute_zonal_rows(calc, expression, *arguments):
    options = ["--zones", "box.geojson", "--stats", "count,mean", "-o", "zones.csv", "--overwrite"]
    calc.run("zonal", expression, *arguments, *options)
    return list(csv.DictReader(Path("zones.csv").read_text().splitlines()))


def encode_cells(rng, field):
    """Returns `field`, which has NaN and multiples of 0.25, in a random CF encoding."""
    is_packed = rng.random() < 0.6
    stored = ((field - 10) * 4).fillna(0).astype("i2") if is_packed else field.astype("f4")
    number = stored.dtype.type
    markers, attributes = [
        ([-999], {"_FillValue": number(-999)}),
        ([-999, -888], {"_FillValue": number(-999), "missing_value": number(-888)}),
        ([-888], {"missing_value": number(-888)}),
        ([-500, -600], {"valid_min": number(-100)}),
        ([-500, 2000], {"valid_range": np.array([-100, 1000], number)}),
    ][rng.integers(5)]
    stored = stored.where(field.notnull(), rng.choice(markers, field.shape).astype(number))
    packing = {"scale_factor": 0.25, "add_offset": 10.0} if is_packed else {}
    return stored.assign_attrs(attributes | packing)


def rearrange_axes(rng, field, x, y):
    """Returns `field` with random directions, names and order of its dimensions."""
    for axis in (x, y):
        field = field.isel({axis: slice(None, None, rng.choice([1, -1]))})
    field = field.transpose(*rng.permutation(field.dims).tolist())
    return field.rename({x: "a", y: "b"}) if rng.random() < 0.5 else field


def make_geographic_case(rng, cells):
    """Returns a global field, the same with random longitudes, and a box across Greenwich."""
    field = make_field(
        cells,
        ("time", "lat", "lon"),
        time=make_days(2),
        lat=("lat", np.arange(82.5, -90, -15), LATITUDE),
        lon=("lon", np.arange(-172.5, 180, 15), LONGITUDE),
    )
    write_box(-50, -20, 35, 62)
    first = rng.choice([-180, 0, 30, -360])
    stored = field.assign_coords(lon=field.lon.copy(data=(field.lon - first) % 360 + first))
    stored = stored.sortby("lon")
    if rng.random() < 0.3:  # The longitudes then jump from 180 to -180.
        stored = stored.assign_coords(lon=stored.lon.copy(data=(stored.lon + 180) % 360 - 180))
    return field.sel(lat=slice(62, -20), lon=slice(-50, 35)), stored, ("lon", "lat")


def make_projected_case(rng, cells):
    """Returns a UTM field in a random unit, with its CRS as WKT or as CF's parameters."""
    mapping = pyproj.CRS(UTM).to_cf()
    unit, size = [("m", 1), ("km", 1000), ("100 m", 100)][rng.integers(3)]
    if rng.random() < 0.5:
        del mapping["crs_wkt"]
        mapping["false_easting"] /= size
    centres = {"x": 500_500.0 + 1000 * np.arange(24), "y": 4_011_500.0 - 1000 * np.arange(12)}
    field = make_field(cells, ("time", "y", "x"), time=make_days(2), **centres)
    write_box(503_100, 4_002_200, 511_900, 4_009_000, UTM)
    stored = field.assign_coords(
        {
            name: (name, values / size, {"units": unit, "axis": name.upper()})
            for name, values in centres.items()
        }
    ).assign_coords(crs=((), np.int32(0), mapping))
    inside = field.sel(y=slice(4_009_000, 4_002_200), x=slice(503_100, 511_900))
    return inside, stored, ("x", "y")


@pytest.mark.parametrize("make_case", [make_geographic_case, make_projected_case])
@pytest.mark.parametrize("seed", range(10))
def test_a_field_gives_the_same_results_however_it_is_stored(calc, make_case, seed):
    rng = np.random.default_rng([seed, make_case is make_projected_case])
    cells = rng.integers(0, 400, (2, 12, 24)) / 4
    cells[rng.random(cells.shape) < 0.2] = np.nan
    inside, stored, axes = make_case(rng, cells)
    physical = rearrange_axes(rng, stored, *axes)
    encoded = encode_cells(rng, physical)
    if "crs" in encoded.coords:
        encoded.attrs["grid_mapping"] = "crs"
    path = write_variable(CONTAINERS[seed % len(CONTAINERS)], encoded)
    if not path.endswith(".zarr"):
        with netCDF4.Dataset(path) as file:
            assert_rasters_equal(file["v"][:], physical.to_numpy())

    rows = compute_zonal_rows(calc, "v", f"v={path}")
    assert [row["time"] for row in rows] == ["2020-01-01", "2020-01-02"]
    assert [int(row["count"]) for row in rows] == inside.count(axes).to_numpy().tolist()
    np.testing.assert_allclose([float(row["mean"]) for row in rows], inside.mean(axes), 1e-6)
    clipped = compute_raster(calc, "v", f"v={path}", "--clip", "box.geojson")
    # The clip's bounding box may have a margin of NoData.
    for actual, expected in zip(clipped, inside, strict=True):
        np.testing.assert_array_equal(actual.compressed(), expected.to_masked_array().compressed())


def test_bare_coordinates_give_the_position_and_the_direction(calc, rng):
    cells = write_raster("b.tif", rng.random((3, 4), "f4"))
    x, y = GRID.c + 5 + 10 * np.arange(4), GRID.f - 5 - 10 * np.arange(3)
    write_variable("down.nc", make_field(cells, ("y", "x"), x=x, y=y))
    write_variable("up.nc", make_field(cells[::-1], ("y", "x"), x=x, y=y[::-1]))
    write_variable("shifted.nc", make_field(cells, ("y", "x"), x=x + 20, y=y))
    actual = compute_raster(calc, "stack(p - b, q - b)", "p=down.nc", "q=up.nc", "b=b.tif")
    assert_rasters_equal(actual, np.zeros((2, 3, 4)))
    assert "not on the grid" in calc.assert_exit_code(
        1, "a - b", "a=shifted.nc", "b=b.tif", "--stats"
    )


def test_a_global_grid_with_rows_on_the_poles(calc):
    lat, lon = np.arange(90, -91, -2.5), np.arange(0, 360, 2.5)
    field = make_field(np.ones((73, 144)), lat=("lat", lat, LATITUDE), lon=("lon", lon, LONGITUDE))
    area = calc.run("global_sum(a * cell_area())", f"a={write_variable('a.nc', field)}").stdout
    assert float(area) == pytest.approx(5.10065622e14)


def test_float32_coordinates_give_the_intended_grid(calc):
    lat, lon = np.float32(60 - np.arange(300) / 100), np.float32(179 + np.arange(90) / 100)
    write_variable("a.nc", make_field(np.ones((300, 90)), lat=lat, lon=lon))
    compute_raster(calc, "a", "a=a.nc")
    transform, crs = read_properties("out.tif", "transform", "crs")
    assert transform.almost_equals(Affine(0.01, 0, 178.995, 0, -0.01, 60.005), 1e-11)
    assert crs == "EPSG:4326"


@pytest.mark.parametrize(
    ("definition", "x", "y"),
    [
        ("EPSG:5070", 1e6, 2e6),
        ("EPSG:3035", 4e6, 3e6),
        ("EPSG:3413", -1e6, 5e5),
        ("EPSG:3031", 1e6, 5e5),
        ("EPSG:6933", 1e6, 2e6),
        ("+proj=lcc +lat_1=25 +lat_2=60 +lat_0=42.5 +lon_0=-100 +R=6371229", 1e6, 2e6),
        ("+proj=merc +lat_ts=20 +lon_0=100 +R=6370000", 1e6, 2e6),
        ("+proj=sinu +R=6371007.181", 1e6, 2e6),
        ("+proj=geos +h=35786023 +lon_0=-75 +sweep=x +ellps=GRS80", 1e6, 2e6),
        ("+proj=ob_tran +o_proj=longlat +lon_0=18 +o_lat_p=39.25 +o_lon_p=0 +R=6371229", 5, 10),
    ],
)
def test_grid_mapping_parameters_agree_with_pyproj(calc, definition, x, y):
    crs = pyproj.CRS(definition)
    mapping = {name: value for name, value in crs.to_cf().items() if name != "crs_wkt"}
    size = mapping.get("perspective_point_height", 1)
    attributes = {"units": "rad" if size > 1 else "degrees" if crs.is_geographic else "m"}
    field = make_field(
        np.ones((2, 2)),
        ("y", "x"),
        {"grid_mapping": "crs"},
        x=("x", np.array([x, x + 1]) / size, attributes),
        y=("y", np.array([y, y - 1]) / size, attributes),
        crs=((), 0, mapping),
    )
    calc.run("a", f"a={write_variable('a.zarr', field)}", "-o", "out.zarr")
    centre = calc.run("stack(global_min(x()), global_max(y()))", "a=a.zarr").stdout.split()
    np.testing.assert_allclose(np.array(centre, float), (x, y))
    actual = pyproj.CRS(read_variable("out.zarr").crs.attrs["crs_wkt"])
    np.testing.assert_allclose(
        pyproj.Transformer.from_crs(actual, "EPSG:4326", always_xy=True).transform(x, y),
        pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(x, y),
        atol=1e-5,
    )


def test_uneven_axes_and_coordinate_arrays_locate_the_cells(calc, rng):
    cells = rng.random((6, 5))
    uneven = make_field(cells, lat=("lat", [0.0, 1, 2, 4, 7, 11], LATITUDE))
    lon, lat = xr.broadcast(uneven.lon, uneven.lat)
    curvilinear = make_field(
        cells,
        ("j", "i"),
        nav_lon=(("i", "j"), lon.data + lat.data / 100, LONGITUDE),
        nav_lat=(("j", "i"), lat.data.T, LATITUDE),
    )
    write_box(1.5, 1.5, 3.5, 8)
    with h5py.File("a.h5", "w") as file:
        file["v"], file["Longitude"], file["Latitude"] = cells, lon.data.T, lat.data.T
    for path in (write_variable("a.nc", uneven.T), write_variable("a.zarr", curvilinear), "a.h5"):
        (row,) = compute_zonal_rows(calc, "a", f"a={path}")
        assert (int(row["count"]), float(row["mean"])) == (6, pytest.approx(cells[2:5, 1:3].mean()))


def test_coordinate_arrays_precede_index_axes_and_must_not_move(calc):
    lon, lat = np.meshgrid([10.0, 11, 12], [51.0, 50])
    field = make_field(
        np.ones((2, 2, 3)), ("time", "y", "x"), time=make_days(2), x=[0, 1, 2], y=[0, 1]
    )
    declared = field.assign_coords(
        lon=(("y", "x"), lon, LONGITUDE),
        lat=(("y", "x"), lat, LATITUDE),
        crs=((), 0, {"grid_mapping_name": "latitude_longitude"}),
    )
    write_variable("a.nc", declared.assign_attrs(grid_mapping="crs"))
    write_box(9.6, 49.6, 11.4, 51.4)
    clip = ["global_sum(mean(a))", "a=a.nc", "--clip", "box.geojson"]
    assert calc.run(*clip).stdout == "4\n"
    for shift in (0, 1):
        moving = field.assign_coords(
            lon=(field.dims, [lon, lon + shift], LONGITUDE), lat=(field.dims, [lat, lat], LATITUDE)
        )
        write_variable("a.nc", moving)
        if shift == 0:
            assert calc.run(*clip).stdout == "4\n"
        else:
            assert "lon differ between layers" in calc.assert_exit_code(1, *clip)


def test_unsorted_coordinates_are_not_guessed(calc):
    write_variable("a.nc", make_field(np.ones((3, 2)), lat=("lat", [0.0, 2, 1], LATITUDE)))
    write_box(0, 0, 3, 3)
    message = calc.assert_exit_code(1, "global_sum(a)", "a=a.nc", "--clip", "box.geojson")
    assert "lat neither rises nor falls" in message


def test_a_single_row_takes_its_height_from_the_bounds(calc):
    field = make_field(np.ones((1, 3)), lat=("lat", [40.0], LATITUDE | {"bounds": "edges"}))
    field.to_dataset().assign(edges=(("lat", "two"), [[39.0, 41.0]])).to_netcdf("a.nc")
    calc.run("a", "a=a.nc", "-o", "out.tif")
    assert read_properties("out.tif", "transform") == Affine(1, 0, 0.5, 0, -2, 41)
    assert read_raster("out.tif").shape == (1, 3)
