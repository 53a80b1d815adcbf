"""STAC items as inputs: their metadata, selection, documents and errors."""

import json
from pathlib import Path

import numpy as np
import pytest
from rasterio.enums import ColorInterp

from rasters import (
    GRID,
    Affine,
    assert_expressions_equal,
    assert_rasters_equal,
    compute_raster,
    no_georeferencing,
    read_properties,
    write_polygons,
    write_raster,
)
from stac_items import make_item, make_page, write_json
from stores import make_isolated_environment

ENCODING = {"nodata": 0, "data_type": "uint16", "scale": 0.0001, "offset": -0.1}
RED = {"eo:bands": [{"name": "B04", "common_name": "red"}], "raster:bands": [ENCODING]}
TIME = "2024-06-01T10:00:00.024000Z"
ISOLATED = make_isolated_environment()


def write_cells(path, rng, shape=(20, 30), **options):
    """Writes cells with zeros but no NoData value, and returns them masked at the zeros."""
    cells = rng.integers(1000, 9000, shape).astype("uint16") * (rng.random(shape) < 0.8)
    return np.ma.masked_equal(write_raster(path, cells, **options).data, 0)


@pytest.fixture
def series(calc, rng):
    """Writes items.json with three days, latest first. Returns the items and reflectances."""
    days = [f"2024-0{month}-01" for month in (5, 6, 7)]
    cells = np.ma.stack([write_cells(f"data/{day} red.tif", rng) for day in days])
    items = [make_item(f"{day}T10:00:00Z", {"B04": (f"data/{day} red.tif", RED)}) for day in days]
    write_json("items.json", make_page(items[::-1]))
    return items, cells * 1e-4 - 0.1


def test_an_item_collection_is_a_dated_and_scaled_stack(calc, series):
    names = ["items.json:red", "items.json:B04", "items.json:asset=red", "items.json:RED"]
    names += ['STACIT:"items.json":asset=red', "items.json"]
    bindings = [f"s{i}={name}" for i, name in enumerate(names)]
    table = {f"s{i}": series[1] for i in range(len(names))}
    assert_expressions_equal(calc, table, *bindings, atol=1e-7)
    assert read_properties("r0.tif", "descriptions")[1] == "2024-06-01T10:00:00"
    overridden = compute_raster(calc, "s", "s=items.json:red", "--input", "s:offset=0")
    assert_rasters_equal(overridden, series[1] + 0.1, atol=1e-7)


def test_each_kind_of_document(calc, series, web_server):
    items, expected = series
    write_json("list.json", items)
    Path("lines.ndjson").write_text("\r\n".join(map(json.dumps, items)) + "\n\n")
    for index, item in enumerate(items):
        asset = {"href": "../../" + item["assets"]["B04"]["href"].replace(" ", "%20")}
        bare = item | {"assets": {"B04": asset}}
        write_json(f"tree/{index}/item.json", bare)
        write_json(f"tree/{index}/full.json", item | {"assets": {"B04": asset | RED}})
    links = [{"rel": "item", "href": f"./{index}/item.json"} for index in range(3)]
    links.append({"rel": "child", "href": "../catalog.json"})
    common = {"stac_version": "1.1.0", "type": "Collection"}
    write_json("tree/collection.json", common | {"links": links, "item_assets": {"B04": RED}})
    write_json(
        "catalog.json", common | {"links": [{"rel": "child", "href": "tree/collection.json"}]}
    )
    search = "/search?datetime=2024-01-01T00:00:00Z/.."
    pages = {
        search: make_page(items[:2], links=[{"rel": "next", "href": "?page=2"}]),
        "/search?page=2": make_page(items[2:]),
    }
    web_server.responses = {path: json.dumps(page).encode() for path, page in pages.items()}
    names = ["list.json", "lines.ndjson", "tree/*/full.json", "catalog.json"]
    names += [
        f"{web_server.url}/catalog.json",
        f"/vsicurl/{web_server.url}/items.json",
        web_server.url + search,
    ]
    bindings = [f"s{i}={name}:red" for i, name in enumerate(names)]
    script = f"stack({', '.join(f's{i}' for i in range(len(names)))})"
    actual = compute_raster(calc, script, *bindings, env=ISOLATED)
    assert_rasters_equal(actual, np.ma.concatenate([expected] * len(names)), atol=1e-7)


def test_the_fields_of_each_version_and_provider(calc, rng):
    cells = write_cells("LC09_SR_B4.TIF", rng)
    named = {"eo:bands": RED["eo:bands"]}
    encoding = {"raster:scale": 0.0001, "raster:offset": -0.1, "nodata": 0}
    reflectance = cells * 1e-4 - 0.1
    cases = [
        ({"bands": [{"eo:common_name": "red", **encoding}]}, {}, reflectance),
        ({"bands": [{"name": "red"}], **encoding}, {}, reflectance),
        (named, encoding, reflectance),
        (RED, {"earthsearch:boa_offset_applied": False}, reflectance),
        (RED, {"earthsearch:boa_offset_applied": True}, cells * 1e-4),
        (named, {"s2:processing_baseline": "05.10"}, reflectance),
        (named, {"s2:processing_baseline": "02.12"}, cells * 1e-4),
        (named, {"s2:processing_baseline": "2.14"}, cells * 1e-4),
        (named, {"landsat:collection_number": "02"}, cells * 2.75e-5 - 0.2),
        (named | {"raster:bands": [{"nodata": "nan"}]}, {}, cells.data),
        (
            named | {"raster:bands": [{"nodata": np.nan, "statistics": {"minimum": -np.inf}}]},
            {},
            cells.data,
        ),
    ]
    for i, (fields, properties, _) in enumerate(cases):
        item = make_item(TIME, {"B04": ("LC09_SR_B4.TIF", fields)}, properties, "1.1.0")
        write_json(f"{i}.json", item)
    table = {f"s{i}": expected for i, (_, _, expected) in enumerate(cases)}
    bindings = [f"s{i}={i}.json:red" for i in range(len(cases))]
    assert_expressions_equal(calc, table, *bindings, atol=1e-7)


def test_a_band_name_selects_the_best_asset_or_a_band(calc, rng):
    colours = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha]
    image = rng.integers(0, 3, (4, 20, 30)).astype("uint8")
    write_raster("image.tif", image, colorinterp=colours)
    fine = write_cells("fine.tif", rng)
    write_cells("coarse.tif", rng, (10, 15), transform=GRID * Affine.scale(2))
    bands = {"eo:bands": [{"common_name": name} for name in ("red", "green", "blue", "nir")]}
    edge = {"eo:bands": [{"common_name": "rededge"}]}
    assets = {"image": ("image.tif", bands), "B04_20m": ("coarse.tif", RED)}
    assets |= {"B04_jp2": ("image.tif", RED | {"type": "image/jp2"}), "B04_tif": ("fine.tif", RED)}
    assets |= {"B05": ("fine.tif", edge), "B06": ("fine.tif", edge)}
    write_json("i.json", make_item(TIME, assets))
    table = {"raw(red)": fine, "nir": image[3], "green": image[1], "band(image, 3)": image[2]}
    names = ("red", "nir", "green", "image")
    assert_expressions_equal(calc, table, *(f"{name}=i.json:{name}" for name in names))
    assert "'B05' and 'B06'" in calc.assert_exit_code(2, "global_max(s)", "s=i.json:rededge")


def test_two_single_items_can_be_subtracted(calc, series):
    items, cells = series
    write_json("before.json", items[0])
    write_json("after.json", items[2])
    change = compute_raster(calc, "b - a", "a=before.json:red", "b=after.json:red")
    assert_rasters_equal(change, cells[2] - cells[0], atol=1e-6)


def test_an_overpass_is_one_layer_on_the_finest_grid(calc, rng):
    scenes = [("10:00:00", 0), ("10:00:04", 20), ("10:00:04", 20), ("11:40:00", 0)]
    items, reds = [], np.ma.masked_all((4, 20, 50))
    for i, (time, left) in enumerate(scenes):
        grid = GRID * Affine.translation(left, 0)
        reds[i, :, left : left + 30] = write_cells(f"red{i}.tif", rng, transform=grid)
        write_raster(f"scl{i}.tif", np.full((10, 15), 4, "uint8"), transform=grid * Affine.scale(2))
        assets = {"red": (f"red{i}.tif", RED), "scl": f"scl{i}.tif"}
        items.append(make_item(f"2024-06-01T{time}Z", assets))
    write_json("items.json", make_page(items))
    mosaic = reds[0]
    for layer in reds[1:3]:
        mosaic = np.ma.where(np.ma.getmaskarray(mosaic), layer, mosaic)
    actual = compute_raster(
        calc, "where(scl == 4, raw(red), nodata)", "scl=items.json:scl", "red=items.json:red"
    )
    assert_rasters_equal(actual, np.ma.stack([mosaic, reds[3]]))


def test_only_the_assets_of_the_area_and_dates_are_opened(calc, series, rng, web_server):
    items, cells = series
    write_cells("far.tif", rng, transform=GRID * Affine.translation(5000, 0))
    far = make_item("2024-06-01T09:00:00Z", {"B04": ("far.tif", RED)})
    for item in items:
        item["assets"]["nir"] = {"href": "unused.tif"}
    far["assets"]["nir"] = {"href": "unused.tif"}
    write_json("items.json", make_page([far, *items]))
    write_polygons("farm.geojson", [([(2, 3), (12, 3), (12, 9), (2, 9)], {})])
    (west, north), (east, south) = GRID * (2, 3), GRID * (12, 9)
    bindings = [f"{name}={web_server.url}/items.json:{name}" for name in ("red", "nir")]
    for area in (
        ["--clip", "farm.geojson"],
        ["--bounds", west, south, east, north],
        ["--projwin", west, north, east, south],
    ):
        web_server.requests.clear()
        dates = ["--from", "2024-06", "--to", "2024-06"]
        actual = compute_raster(calc, "red", *bindings, *area, *dates, env=ISOLATED)
        assert_rasters_equal(actual, cells[1, 3:9, 2:12], atol=1e-7)
        paths = [path for path, _ in web_server.requests]
        assert set(paths) == {"/items.json", "/data/2024-06-01%20red.tif"}
        assert paths.count("/items.json") == 1
        assert len(paths) <= 4


def test_a_box_needs_a_crs_if_the_scenes_have_several(calc, rng):
    write_cells("a.tif", rng, transform=Affine(10, 0, 230_000, 0, -10, 4_000_000), crs="EPSG:32634")
    write_cells("b.tif", rng, transform=Affine(10, 0, 200_000, 0, -10, 4_000_000), crs="EPSG:32634")
    write_cells("c.tif", rng)
    items = [make_item(f"2024-06-0{i}", {"red": f"{name}.tif"}) for i, name in enumerate("cab", 1)]
    write_json("items.json", make_page(items))
    bounds = ["--bounds", 700_000, 3_900_000, 800_000, 4_100_000]
    assert "--target-crs" in calc.assert_exit_code(2, "global_max(s)", "s=items.json:red", *bounds)


@no_georeferencing
def test_the_item_georeferences_a_plain_image(calc, rng):
    write_cells("a.tif", rng)
    write_json("i.json", make_item(None, {"a": "a.tif"}, {"start_datetime": "2024-03-01"}))
    write_cells("a.tif", rng, crs=None, transform=None)
    compute_raster(calc, "s", "s=i.json:a", "--from", "2024-03")
    transform, crs = read_properties("out.tif", "transform", "crs")
    assert (transform, crs.to_epsg()) == (GRID, 32633)


def test_a_remote_document_cannot_open_other_files(calc, rng, web_server):
    write_cells("private.tif", rng)
    private = Path("private.tif").resolve()
    vrt = f"""<VRTDataset rasterXSize="30" rasterYSize="20">
        <VRTRasterBand dataType="UInt16" band="1">
        <SimpleSource><SourceFilename>{private}</SourceFilename></SimpleSource>
        </VRTRasterBand></VRTDataset>"""
    web_server.responses = {"/a.vrt": vrt.encode(), "/vrt.tif": vrt.encode()}
    item = make_item(TIME, {"red": "private.tif"})
    hrefs = {
        f"file://{private}": "cannot refer",
        f"GTIFF_DIR:1:{private}": "cannot refer",
        f"vrt://{private}": "cannot refer",
        str(private): "cannot open the asset",
        f"/vsisubfile/0,{private}": "cannot open the asset",
        f"/vsisubfile/0,{private}?{private}": "cannot open the asset",
        "a.vrt": "remote VRT",
        "vrt.tif": "cannot open the asset",
    }
    for href, message in hrefs.items():
        item["assets"]["red"]["href"] = href
        web_server.responses["/i.json"] = json.dumps(item).encode()
        arguments = ("global_max(s)", f"s={web_server.url}/i.json:red")
        assert message in calc.assert_exit_code(1, *arguments, env=ISOLATED), href
    write_json("local.json", make_item(TIME, {"red": "private.tif"}))
    links = [{"rel": "item", "href": f"file://{Path('local.json').resolve()}"}]
    web_server.responses["/i.json"] = json.dumps({"stac_version": "1.0.0", "links": links}).encode()
    assert "cannot refer" in calc.assert_exit_code(1, *arguments, env=ISOLATED)


def test_errors_name_the_item_and_the_cause(calc, series):
    text = Path("items.json").read_text()
    replacements = {
        ('"scale": 0.0001', '"scale": "0,0001"'): "item '2024-07-01 red': 'scale' has a value",
        ('"scale": 0.0001', '"scale": 0'): "the scale is 0",
        ("2024-07-01T10", "01/07/2024 10"): "'01/07/2024 10:00:00Z' is not a time",
        ('"links": []', '"links": [,'): "invalid JSON",
        ("data/2024-07", "data/2023-07"): "data/2023-07-01 red.tif: no such file",
        ('"raster:bands": [', '"raster:bands": [{}, '): "lists 2 bands",
    }
    for (old, new), message in replacements.items():
        Path("bad.json").write_text(text.replace(old, new))
        assert message in calc.assert_exit_code(1, "global_max(s)", "s=bad.json:red")
    Path("bad.json").write_text(text, "utf-16")
    assert "UTF-8" in calc.assert_exit_code(1, "global_max(s)", "s=bad.json:red")
    assert "assets are: B04" in calc.assert_exit_code(2, "global_max(s)", "s=items.json:nir")
    assert "that area and time" in calc.assert_exit_code(1, "s", "s=items.json:red", "--to", "2020")
    assert "need no index" in calc.assert_exit_code(2, "index", "items.json", "-o", "c.db")
    asset = "data/2024-05-01 red.tif"
    calc.assert_exit_code(2, "s", "s=items.json:red", "-o", asset, "--overwrite")
