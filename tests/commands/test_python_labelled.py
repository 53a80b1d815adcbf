"""tessar.calc on xarray and Dask arrays."""

import dask.array as da
import distributed
import numpy as np
import pytest
import xarray as xr

import tessar
from cf_files import make_days, make_field, read_variable, write_variable
from rasters import GRID, UTM, add_nodata, assert_rasters_equal, read_raster, write_raster


def label_cells(cells, **coordinates):
    """Returns `cells` as an xarray DataArray on GRID, with `coordinates` for its leading axes."""
    rows, columns = cells.shape[-2:]
    axes = {
        "y": GRID.f + GRID.e * (np.arange(rows) + 0.5),
        "x": GRID.c + GRID.a * (np.arange(columns) + 0.5),
    }
    return xr.DataArray(cells, coordinates | axes, attrs={"crs": UTM})


@pytest.fixture
def dem(calc, rng):
    """Writes dem.tif, a random elevation raster with NoData, and returns its cells."""
    return write_raster("dem.tif", add_nodata(rng, 50 * rng.random((61, 83), "float32"), 0.05), -1)


def compute_from_file(calc, expression):
    """Returns the raster-calc command's result for `expression` on dem.tif."""
    calc.run(expression, "dem=dem.tif", "-o", "expected.tif", "--overwrite")
    return read_raster("expected.tif")


def test_coordinates_are_preserved_and_define_the_grid(calc, dem):
    labelled = label_cells(dem.filled(np.nan)).assign_coords(sensor="radar")
    for array in (labelled, labelled.T):
        slope = tessar.calc("slope(dem)", dem=array)
        xr.testing.assert_identical(slope.coords.to_dataset(), array.coords.to_dataset())
        assert slope.dims == array.dims
        assert_rasters_equal(
            slope.transpose("y", "x").to_masked_array(), compute_from_file(calc, "slope(dem)")
        )
    xr.testing.assert_allclose(
        tessar.calc("multilook(a, 2, 3)", a=labelled),
        labelled.coarsen(y=2, x=3, boundary="trim").mean(),
    )
    xr.testing.assert_equal(
        tessar.calc("a - b", a=labelled, b=labelled.T * 2), labelled - labelled * 2
    )
    with pytest.raises(ValueError, match="not on the grid of the other"):
        tessar.calc("a + b", a=labelled, b=labelled.assign_coords(x=labelled.x + 10))


def test_a_time_axis_dates_the_layers(rng):
    days = np.arange("2024-01-01", "2024-04-01", dtype="M8[D]").astype("M8[ns]")
    t = label_cells(rng.random((len(days), 5, 6)), time=days)
    xr.testing.assert_allclose(
        tessar.calc("temporal_mean(t, '1 month')", t=t), t.resample(time="MS").mean()
    )
    xr.testing.assert_allclose(tessar.calc("t - mean(t)", t=t), t - t.mean("time"))
    xr.testing.assert_allclose(tessar.calc("global_max(t)", t=t), t.max(("x", "y")))
    xr.testing.assert_equal(tessar.calc("t > 0.5", t=t).astype(bool), t > 0.5)


def test_packed_cells_are_unpacked():
    packed = label_cells(np.array([[1, -9], [3, 4]], "int16")).assign_attrs(
        _FillValue=-9, scale_factor=0.5
    )
    np.testing.assert_array_equal(tessar.calc("a", a=packed), [[0.5, np.nan], [1.5, 2]])


def test_a_real_netcdf_variable(calc, real_rasters):
    path = real_rasters / "bcsd_monthly_1999.nc"
    calc.run("slope(max(t)) * cell_area()", f"t={path}:tas", "-o", "expected.tif")
    with xr.open_dataset(path, chunks={"longitude": 20}) as cube:
        result = tessar.calc("slope(max(t)) * cell_area()", t=cube.tas).sortby(
            "latitude", ascending=False
        )
        assert_rasters_equal(result.to_masked_array(), read_raster("expected.tif"), 1e-4)


EXPRESSIONS = [
    "slope(dem)",
    "focal_mean(dem, circle(9))",
    "focal_max(slope(dem)) + x() * row()",
    "dem - global_mean(dem)",
    "fill(dem)",
    "multilook(dem, 2, 2)",
    "where(dem > 9, int16(dem), nodata)",
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
@pytest.mark.parametrize("chunks", [(20, 30), (4, 83)])
def test_dask_matches_the_result_from_a_file(calc, dem, expression, chunks):
    expected = compute_from_file(calc, expression)
    labelled = tessar.calc(
        expression, dem=label_cells(dem.filled(np.nan)).chunk(dict(zip("yx", chunks, strict=True)))
    )
    assert isinstance(labelled.data, da.Array)
    assert_rasters_equal(labelled.to_masked_array(), expected)
    plain = tessar.calc(expression, dem=da.from_array(dem, chunks), transform=GRID, crs=UTM)
    assert (plain.shape, plain.dtype) == (expected.shape, plain.compute().dtype)
    assert_rasters_equal(plain.compute(), expected)


def test_dask_computes_only_the_requested_chunks(rng):
    cells, loaded_blocks = rng.random((3, 40, 40)), []

    def load_chunk(chunk, block_id=None):
        loaded_blocks.append(block_id)
        return chunk

    lazy = da.from_array(cells, (1, 10, 40)).map_blocks(load_chunk, meta=np.empty((0, 0, 0)))
    result = tessar.calc("focal_max(median(s)) + b", s=lazy, b=cells[0])
    assert not loaded_blocks
    np.testing.assert_array_equal(
        result[:10], tessar.calc("focal_max(median(s)) + b", s=cells, b=cells[0])[:10]
    )
    assert {block[1] for block in loaded_blocks} == {0, 1}
    np.testing.assert_allclose(tessar.calc("global_sum(s)", s=lazy), cells.sum((1, 2)))


def test_a_distributed_cluster(calc, dem):
    lazy = tessar.calc("slope(dem)", dem=label_cells(dem.filled(np.nan)).chunk(25))
    with distributed.Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ):
        assert_rasters_equal(lazy.to_masked_array(), compute_from_file(calc, "slope(dem)"))


def test_a_result_on_a_files_grid_has_that_grids_coordinates(dem):
    north_up = label_cells(dem.filled(np.nan))
    result = tessar.calc("a + 0 * b", a=north_up.sortby("y"), b="dem.tif", like="b")
    xr.testing.assert_equal(result, north_up)


def test_lists_decode_and_align_each_layer(rng):
    a, b = (label_cells(cells) for cells in rng.random((2, 4, 5)))
    packed = (b * 4).assign_attrs(scale_factor=0.25)
    xr.testing.assert_allclose(tessar.calc("mean(s)", s=[a, packed.T]), (a + b) / 2)
    with pytest.raises(ValueError, match="not on one grid"):
        tessar.calc("mean(s)", s=[a, b.sortby("y")])
    lazy = da.ma.masked_greater(da.from_array(a.data, 2), 0.5)
    assert_rasters_equal(tessar.calc("max(s)", s=[lazy, lazy]).compute(), lazy.compute())


def test_only_selected_layers_keep_their_labels(rng):
    s = label_cells(rng.random((3, 4, 5)), band=["red", "nir", "swir"])
    xr.testing.assert_equal(tessar.calc("stack(s[2], s[0])", s=s), s[[2, 0]])
    assert "band" not in tessar.calc("stack(min(s), mean(s), max(s))", s=s).coords
    with pytest.raises(ValueError, match="has the axes"):
        tessar.calc("s * t", s=s, t=s.rename(band="level"))


def test_axes_are_known_by_name_in_any_order(rng):
    s = label_cells(rng.random((3, 5, 5)), time=np.arange(3).astype("M8[D]").astype("M8[ns]"))
    transposed = s.rename(x="easting", y="northing").transpose("easting", "northing", "time")
    expected = tessar.calc("aspect(mean(s))", s=s)
    np.testing.assert_array_equal(tessar.calc("aspect(mean(s))", s=transposed).T, expected)
    assert not tessar.calc("s - bare", s=transposed, bare=transposed.data).any()
    xr.testing.assert_equal(tessar.calc("a * b", a=s.x, b=s.y), s.x * s.y)
    with pytest.raises(ValueError, match="evenly spaced"):
        tessar.calc("s + x()", s=s.isel(x=[0, 1, 3]))


def test_shifted_hourly_layers_are_not_paired(rng):
    s = label_cells(rng.random((5, 2, 2)), time=np.arange(5).astype("M8[h]").astype("M8[ns]"))
    with pytest.raises(tessar.Error, match="no partner"):
        tessar.calc("a - b", a=s[1:], b=s[:-1])


def test_a_models_calendar_and_attributes(rng):
    days = xr.date_range("2300-01-01", periods=59, calendar="noleap", use_cftime=True)
    t = label_cells(rng.random((59, 2, 3)), time=days)
    months = tessar.calc("temporal_mean(t, '1 month')", t=t)
    np.testing.assert_allclose(months, t.resample(time="MS").mean())
    assert months.time.dt.year.values.tolist() == [2300, 2300]
    xr.testing.assert_equal(tessar.calc("t * 2", t=t), t * 2)
    signed = label_cells(np.array([[-1, 7], [3, 4]], "int8")).assign_attrs(
        _Unsigned="true", missing_value=7
    )
    np.testing.assert_array_equal(tessar.calc("a", a=signed), [[255, np.nan], [3, 4]])
    xr.testing.assert_allclose(
        tessar.calc("slope(a)", a=(t[0] / 0.3048).assign_attrs(units="ft")),
        tessar.calc("slope(a)", a=t[0]),
    )


@pytest.mark.parametrize("chunks", [None, {"lat": 1}])
def test_levels_are_kept(rng, chunks):
    dims = ("lon", "level", "time", "lat")
    levels = np.float32([0.995, 0.5])
    t = make_field(rng.random((3, 2, 40, 2)), dims, time=make_days(40), level=levels)
    t = t.chunk(chunks) if chunks else t
    table = {
        "mean(t)": t.mean("time"),
        "t - mean(t)": t - t.mean("time"),
        "temporal_max(t, '1 month')": t.resample(time="MS").max().transpose(*dims),
        "select(t, level=0.995, months=[2])": t.isel(level=0, drop=True).sel(time="2020-02"),
        "global_sum(t)": t.sum(("lat", "lon")),
    }
    for expression, expected in table.items():
        xr.testing.assert_allclose(tessar.calc(expression, t=t), expected)
    weights = xr.DataArray([2, 3], {"level": levels})
    xr.testing.assert_allclose(tessar.calc("w * t", t=t, w=weights), t * weights)


def test_a_360_day_calendar_dates_the_layers(rng):
    days = xr.date_range("2000-02-01", periods=45, calendar="360_day", use_cftime=True)
    t = label_cells(rng.random((45, 2, 3)), time=days)
    actual = tessar.calc("temporal_mean(t, '1 month')", t=t)
    xr.testing.assert_allclose(actual, t.resample(time="MS").mean())


@pytest.mark.usefixtures("calc")
def test_an_array_gives_what_its_file_gives():
    attributes = {
        "_FillValue": np.int16(-9),
        "scale_factor": 0.5,
        "valid_range": np.int16([0, 100]),
        "units": "m",
    }
    kilometres = {"units": "km"}
    axes = {"x": ("x", [1.0, 2, 3], kilometres), "y": ("y", [2.0, 1], kilometres)}
    cells = np.int16([[2, -9, 100], [101, 0, 8]])
    write_variable("a.nc", make_field(cells, ("y", "x"), attributes, **axes).T)
    expected = tessar.calc("a + x()", a="a.nc")
    assert expected.tolist() == [[1001, None, 3050], [None, 2000, 3004]]
    for decodes in (True, False):
        array = read_variable("a.nc", mask_and_scale=decodes)
        assert_rasters_equal(tessar.calc("a + x()", a=array).T.to_masked_array(), expected)
    shifted = (read_variable("a.nc") - 500).assign_attrs(valid_range=attributes["valid_range"])
    assert tessar.calc("global_count(a)", a=shifted) == 5


@pytest.mark.usefixtures("calc")
def test_an_array_is_written_with_its_coordinates(rng):
    dims = ("time", "level", "lat", "lon")
    t = make_field(rng.random((2, 2, 2, 3)), dims, time=make_days(2), level=[850, 500])
    tessar.calc("t", t=t, output="out.nc")
    xr.testing.assert_equal(read_variable("out.nc"), t)


def test_arrays_align_by_extent(rng):
    full = label_cells(rng.random((3, 8, 9)), time=make_days(3))
    full = full.assign_coords(x=full.x / 7, y=full.y / 7)
    a, b = full[:, :6, :7], 2 * full[0, 2:, 1:].drop_vars("time")
    xr.testing.assert_equal(tessar.calc("a + b", a=a, b=b, extent="intersect"), a + b)
    with xr.set_options(arithmetic_join="outer"):
        expected = (a + b).sortby("y", ascending=False)
    for chunked in (a, a.chunk(2)):
        xr.testing.assert_equal(tessar.calc("a + b", a=chunked, b=b, extent="union"), expected)


@pytest.mark.usefixtures("calc")
def test_arrays_are_warped_as_their_files_are(rng):
    fine = label_cells(write_raster("fine.tif", rng.random((20, 24))))
    tessar.calc("a", a=fine, target_crs=4326, resample="bilinear", output="degrees.tif")
    degrees = tessar.open("degrees.tif")
    xr.testing.assert_allclose(
        tessar.calc("a", a=fine.chunk(7), target_crs=4326, resample="bilinear"),
        degrees.drop_vars("spatial_ref"),
    )
    result = tessar.calc("b - a", b=degrees.rename(y="lat", x="lon"), a=fine, like="a")
    assert result.coords.to_dataset().equals(fine.coords.to_dataset())
    expected = tessar.calc("b - a", b="degrees.tif", a="fine.tif", like="a")
    assert_rasters_equal(result.to_masked_array(), expected)


@pytest.mark.usefixtures("calc")
def test_a_contradicting_crs_is_an_error():
    a = label_cells(write_raster("a.tif", np.ones((2, 2))))
    for value in (a, "a.tif"):
        assert tessar.calc("a", a=value, crs=UTM).sum() == 4
        with pytest.raises(tessar.UsageError, match="crs= contradicts"):
            tessar.calc("a", a=value, crs=3857)
    with pytest.raises(tessar.UsageError, match="b has another CRS"):
        tessar.calc("a + b", a=a, b=a.assign_attrs(crs="EPSG:3857"))


def test_results_that_cannot_be_nodata_keep_their_type():
    counts = label_cells(np.uint8([[1, 2], [3, 4]]))
    types = {"a > 2": bool, "a": np.uint8, "defined(a / 0)": bool, "a // (a - 1)": np.float32}
    for array in (counts, counts.chunk(1)):
        assert {text: tessar.calc(text, a=array).compute().dtype for text in types} == types


@pytest.mark.parametrize(
    ("expression", "keeps_chunks"),
    [
        ("where(t > m, 2 * t, m)", True),
        ("focal_mean(t) + m", True),
        ("t - mean(t) + m", False),
        ("t - t[0] + m", False),
        ("t - global_mean(t) + m", True),
        ("isin(floor(3 * m), floor(3 * t)) * t", False),
    ],
)
def test_chunks_of_layers_are_kept_unless_layers_combine(rng, expression, keeps_chunks):
    dims = ("time", "level", "lat", "lon")
    t = make_field(rng.random((5, 3, 6, 8)), dims, time=make_days(5), level=[1, 2, 3])
    m, lazy = t.mean(("time", "level")), t.chunk(time=2, level=1, lon=4)
    result = tessar.calc(expression, t=lazy, m=m)
    assert (result.chunks[:2] == lazy.chunks[:2]) == keeps_chunks
    assert result.chunks[2:] == lazy.chunks[2:] or "global" in expression
    xr.testing.assert_allclose(result, tessar.calc(expression, t=t, m=m))


def test_new_dimensions_have_the_coordinates_that_xarray_gives_them(rng):
    t = label_cells(rng.random((90, 2, 3)), time=make_days(90))
    xr.testing.assert_allclose(
        tessar.calc("climatology(t, 'month')", t=t), t.groupby("time.month").mean()
    )
    extremes = xr.Dataset({"low": t.min("time"), "high": t.max("time")}).to_dataarray()
    xr.testing.assert_equal(tessar.calc("stack(low=min(t), high=max(t))", t=t), extremes)


def test_coarser_cells_have_their_own_centres():
    fine = label_cells(np.ones((200, 200)))
    coarse = tessar.calc("a", a=fine, resolution=100 * GRID.a)
    assert ((coarse.x / (100 * GRID.a)) % 1 == 0.5).all()


def test_arrays_are_mosaicked(rng):
    full = label_cells(rng.random((4, 9)))
    xr.testing.assert_equal(tessar.calc("mosaic(a, b)", a=full[:, :5], b=full[:, 3:]), full)
