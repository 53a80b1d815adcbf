"""Compares hydrology and patches with untiled references, on rasters of several tiles."""

import heapq
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from ranks import make_mpi_environment
from rasters import (
    GRID,
    Affine,
    add_nodata,
    assert_rasters_equal,
    compute_raster,
    read_properties,
    read_raster,
    write_raster,
)

D8_OFFSETS = {
    1: (0, 1),
    2: (1, 1),
    4: (1, 0),
    8: (1, -1),
    16: (0, -1),
    32: (-1, -1),
    64: (-1, 0),
    128: (-1, 1),
}


def generate_terrain(seed, shape=(300, 530)):
    """Returns noisy hills with some NoData regions. Heights are integers for odd seeds."""
    rng = np.random.default_rng(seed)
    hills = ndimage.gaussian_filter(rng.normal(size=shape), 4 + 6 * (seed % 3))
    heights = 30 * hills / hills.std() + rng.normal(size=shape) * (seed % 4)
    nodata_mask = ndimage.binary_dilation(rng.random(shape) < 3e-5 * (seed % 3), iterations=3)
    return np.ma.array(
        (heights / 4).astype("int16") if seed % 2 else heights.astype("float32"), mask=nodata_mask
    )


def fill_depressions(dem):
    """Returns `dem` with each depression raised to its spill level, by priority flood."""
    padded = np.pad(dem.astype(float).filled(np.nan), 2, constant_values=np.nan)
    visited = np.isnan(padded)
    shore = ndimage.binary_dilation(visited, np.ones((3, 3))) & ~visited
    width, heights = padded.shape[1], padded.ravel().tolist()
    heap = [(heights[cell], cell) for cell in np.flatnonzero(shore).tolist()]
    heapq.heapify(heap)
    visited, steps = (
        (visited | shore).ravel().tolist(),
        [r * width + c for r, c in D8_OFFSETS.values()],
    )
    while heap:
        level, cell = heapq.heappop(heap)
        for other in (cell + step for step in steps):
            if not visited[other]:
                visited[other], heights[other] = True, max(heights[other], level)
                heapq.heappush(heap, (heights[other], other))
    return np.reshape(heights, padded.shape)[2:-2, 2:-2]


def compute_targets(codes):
    """Returns each cell's downstream cell as a flat index, or its own index at a path's end."""
    rows, columns = np.indices(codes.shape)
    for code, (down, across) in D8_OFFSETS.items():
        rows[codes.filled(0) == code] += down
        columns[codes.filled(0) == code] += across
    inside = (rows >= 0) & (rows < codes.shape[0]) & (columns >= 0) & (columns < codes.shape[1])
    indices = np.arange(codes.size)
    targets = np.where(inside.ravel(), (rows * codes.shape[1] + columns).ravel(), indices)
    return np.where(np.ma.getmaskarray(codes).ravel()[targets], indices, targets)


def find_path_ends(targets):
    """Returns the flat index at which each cell's flow path ends, from `compute_targets`."""
    for _ in range(20):
        targets = targets[targets]
    return targets


def accumulate_flow(targets, weights):
    """Returns each cell's weight plus all upstream weights. `targets` holds downstream indices."""
    total, in_transit, indices = weights.ravel().copy(), weights.ravel(), np.arange(targets.size)
    while indices.size:
        has_target = targets[indices] != indices
        indices, inverse = np.unique(targets[indices[has_target]], return_inverse=True)
        in_transit = np.bincount(inverse, in_transit[has_target], indices.size)
        total[indices] += in_transit
    return total.reshape(weights.shape)


def find_steepest_descent(dem, across=1, down=1):
    """Returns each cell's D8 direction code, and whether it is the unique steepest descent.

    `across` and `down` are a cell's width and height.
    """
    padded = np.pad(dem.astype(float).filled(np.nan), 1, constant_values=np.nan)
    slopes = [
        np.nan_to_num(
            (padded - np.roll(padded, (-r, -c), (0, 1)))[1:-1, 1:-1]
            / np.hypot(r * down, c * across),
            nan=-1,
        )
        for r, c in D8_OFFSETS.values()
    ]
    second, best = np.sort(slopes, axis=0)[-2:]
    return 1 << np.argmax(slopes, axis=0), (best > 0) & (best > second * (1 + 1e-5))


@pytest.mark.parametrize("seed", range(6))
def test_every_cell_of_a_filled_dem_drains(calc, seed):
    dem = write_raster("dem.tif", generate_terrain(seed), -9999)
    weights = write_raster("w.tif", np.random.default_rng(seed).random(dem.shape))
    script = (
        "f = fill(dem); d = flow_direction(f); "
        "a = flow_accumulation(d); r = flow_accumulation(d, w)"
    )
    calc.run(script, "dem=dem.tif", "w=w.tif", *(f"--output={name}={name}.tif" for name in "fdar"))
    filled, codes = read_raster("f.tif"), read_raster("d.tif")
    assert_rasters_equal(filled, fill_depressions(dem))
    assert (filled.dtype, codes.dtype) == (dem.dtype, np.uint8)
    expected, is_unambiguous = find_steepest_descent(filled)
    np.testing.assert_array_equal(codes[is_unambiguous], expected[is_unambiguous])

    targets, valid = compute_targets(codes), ~dem.mask
    assert (filled.ravel()[targets] <= filled.ravel()).all()
    shore = ndimage.binary_dilation(np.pad(dem.mask, 1, constant_values=True), np.ones((3, 3)))[
        1:-1, 1:-1
    ]
    outlets = (targets == np.arange(dem.size)).reshape(dem.shape) & valid
    assert shore[outlets].all()
    assert_rasters_equal(
        read_raster("a.tif"), np.ma.array(accumulate_flow(targets, valid * 1.0), mask=dem.mask)
    )
    assert read_raster("a.tif")[outlets].sum() == dem.count()
    assert_rasters_equal(
        read_raster("r.tif"),
        np.ma.array(accumulate_flow(targets, valid * weights.data), mask=dem.mask),
        1e-12,
    )


def test_flat_directions_do_not_depend_on_tile_seams(calc):
    maze = np.full((600, 600), 9, "uint8")
    for row in range(5, 590, 40):
        maze[row : row + 30, 5:595] = 1
        maze[row : row + 45, slice(5, 30) if row // 40 % 2 else slice(570, 595)] = 1
    maze[595:], maze[:5, 10] = 9, 0
    write_raster("a.tif", maze)
    write_raster("b.tif", np.pad(maze, ((0, 0), (100, 0)), constant_values=9))
    codes = compute_raster(calc, "flow_direction(a)", "a=a.tif")
    moved = compute_raster(calc, "flow_direction(a)", "a=b.tif")[:, 100:]
    np.testing.assert_array_equal(codes[maze == 1], moved[maze == 1])
    assert set(find_path_ends(compute_targets(codes))[(maze == 1).ravel()]) == {10}


def test_a_flat_channel_that_winds_through_tiles_drains_along_its_length(calc):
    dem = np.full((301, 530), 9, "int16")
    dem[1:-1:2, 1:-1] = dem[2:-2:4, -2] = dem[4:-2:4, 1] = 1
    dem[1, 0] = 0
    write_raster("dem.tif", dem)
    ends = find_path_ends(
        compute_targets(compute_raster(calc, "flow_direction(dem)", "dem=dem.tif"))
    )
    assert (ends.reshape(dem.shape)[dem == 1] == dem.shape[1]).all()


def compute_strahler_orders(targets, is_stream):
    """Returns the order of each stream cell, and 0 elsewhere, by visiting upstream cells first."""
    orders, inflows = np.zeros(targets.size, int), {}
    for cell in np.argsort(accumulate_flow(targets, np.ones(targets.size)).ravel()):
        if is_stream[cell]:
            upstream = inflows.get(cell, [1])
            orders[cell] = max(upstream) + (upstream.count(max(upstream)) > 1)
            inflows.setdefault(targets[cell], []).append(orders[cell])
    return orders


@pytest.mark.parametrize("streams", ["a > 0", "a > 20", "a > 3 and a % 97 != 0"])
def test_stream_order_is_strahlers(calc, streams):
    write_raster("dem.tif", generate_terrain(2, (530, 530)), -9999)
    script = f"d = flow_direction(fill(dem)); a = flow_accumulation(d); s = {streams}; "
    outputs = [part for name in "dso" for part in ("-o", f"{name}={name}.tif")]
    calc.run(script + "o = stream_order(d, s)", "dem=dem.tif", *outputs)
    is_stream = read_raster("s.tif").filled(0).ravel()
    expected = compute_strahler_orders(compute_targets(read_raster("d.tif")), is_stream)
    assert expected.max() > 3
    assert_rasters_equal(read_raster("o.tif").ravel(), np.ma.masked_equal(expected, 0))


def test_pits_have_no_direction_and_distances_are_on_the_ground(calc):
    dem = generate_terrain(2, (60, 70))
    write_raster("dem.tif", dem, -9999, transform=Affine(10, 0, 5e5, 0, -30, 4e6))
    write_raster(
        "north.tif", dem, -9999, crs="EPSG:4326", transform=Affine(1e-5, 0, 10, 0, -1e-5, 60)
    )
    write_raster("south_up.tif", dem[::-1], -9999, transform=Affine(10, 0, 5e5, 0, 30, 4e6))
    for file, extra_argument, cell_sizes in (
        ("dem", "", (1, 3)),
        ("dem", ", 'cells'", (1, 1)),
        ("north", "", (0.500843, 1)),
    ):
        codes = compute_raster(calc, f"flow_direction(a{extra_argument})", f"a={file}.tif")
        expected, is_unambiguous = find_steepest_descent(dem, *cell_sizes)
        assert (codes[is_unambiguous] != expected[is_unambiguous]).sum() <= (file == "north")
    pits = (dem.data == ndimage.minimum_filter(dem.data, 3))[1:-1, 1:-1]
    np.testing.assert_array_equal(codes[1:-1, 1:-1] == 0, pits)
    for expression in ("flow_direction(fill(a))", "flow_accumulation(flow_direction(fill(a)))"):
        assert_rasters_equal(
            compute_raster(calc, expression, "a=south_up.tif")[::-1],
            compute_raster(calc, expression, "a=dem.tif"),
        )


def test_watershed_and_hand(calc, rng):
    dem = write_raster("dem.tif", generate_terrain(4), -9999)
    codes = compute_raster(calc, "flow_direction(fill(dem))", "dem=dem.tif")
    Path("out.tif").rename("d.tif")
    flow = compute_raster(calc, "flow_accumulation(d)", "d=d.tif")

    def find_first_downstream(marked):
        return find_path_ends(
            np.where(marked.ravel(), np.arange(dem.size), compute_targets(codes))
        ).reshape(dem.shape)

    streams = (flow > 300).filled(False)
    heights = np.ma.array(dem, mask=~streams).ravel()[find_first_downstream(streams)]
    assert_rasters_equal(
        compute_raster(calc, "hand(dem, d, flow_accumulation(d) > 300)", "dem=dem.tif", "d=d.tif"),
        dem - heights,
    )

    outlets = np.zeros(dem.shape, "uint8")
    outlets.ravel()[rng.choice(np.flatnonzero(streams), 12, replace=False)] = np.arange(1, 13)
    write_raster("o.tif", outlets)
    expected = np.ma.masked_equal(outlets.ravel()[find_first_downstream(outlets > 0)], 0)
    assert_rasters_equal(compute_raster(calc, "watershed(d, o)", "d=d.tif", "o=o.tif"), expected)

    x, y = GRID * (200.5, 100.5)
    Path("gauge.csv").write_text(f'WKT,id\n"POINT ({x} {y})",0\n')
    Path("gauge.csvt").write_text("WKT,Integer\n")
    rows, columns = np.indices(dem.shape)
    basin = compute_raster(calc, "watershed(d, o, snap=15)", "d=d.tif", "o=gauge.csv:id")
    assert (basin.count(), basin.max()) == (
        flow[np.hypot(rows - 100, columns - 200) <= 15].max(),
        0,
    )

    Path("gauge.csv").write_text(f'WKT,id\n"POINT ({x} {y})",7\n"POINT ({x + GRID.a} {y})",8\n')
    arguments = ["watershed(d, o, snap=900)", "d=d.tif", "o=gauge.csv:id", "-o", "basins.tif"]
    assert "outlets 7 and 8 both snap" in calc.assert_exit_code(1, *arguments)


@pytest.mark.parametrize("column", [10, 255])
def test_a_cycle_or_a_wrong_code_names_a_cell(calc, column):
    codes = np.full((3, 400), 4, "uint8")
    codes[1, column : column + 2] = [1, 16]
    write_raster("d.tif", codes)
    assert f"cycle through row 1, column {column}" in calc.assert_exit_code(
        1, "flow_accumulation(d)", "d=d.tif", "-o", "a.tif"
    )
    assert "3 at row 0, column" in calc.assert_exit_code(
        1, "flow_accumulation(d - 1)", "d=d.tif", "-o", "a.tif"
    )


@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("shape", [(530, 520), (257, 1), (1, 513)])
def test_patch_size_across_tiles(calc, rng, connectivity, shape):
    cells = write_raster(
        "a.tif", add_nodata(rng, (rng.random(shape) * 1.7).astype("uint8"), 0.05), 9
    )
    expected = np.ma.masked_all(shape)
    for value in (0, 1):
        labels = ndimage.label(
            (cells == value).filled(False), np.ones((3, 3)) if connectivity == 8 else None
        )[0]
        expected[labels > 0] = np.bincount(labels.ravel())[labels[labels > 0]]
    assert_rasters_equal(
        compute_raster(calc, f"patch_size(a, {connectivity})", "a=a.tif"), expected
    )


def test_results_do_not_depend_on_memory_ranks_or_window(calc):
    write_raster("dem.tif", generate_terrain(3, (1500, 1400)).astype("float64"), -9999, tiled=True)
    script = (
        "d = flow_direction(fill(dem)); a = flow_accumulation(d, dem / 7); "
        "a + patch_size(d) + zonal_median(a, d) + coalesce(stream_order(d, a > 50), 0)"
    )
    arguments = [script, "dem=dem.tif"]
    cells = compute_raster(calc, *arguments)
    assert_rasters_equal(compute_raster(calc, *arguments, "--memory", "12M"), cells)
    assert_rasters_equal(
        compute_raster(calc, *arguments, "--hosts", "localhost:3", env=make_mpi_environment(4)),
        cells,
    )
    arguments[0] = "flow_accumulation(flow_direction(fill(dem)))"
    assert_rasters_equal(
        compute_raster(calc, *arguments, "--window", 700, 600, 30, 20),
        compute_raster(calc, *arguments)[600:620, 700:730],
    )
    assert not list(Path().glob(".*"))


def test_directions_agree_with_hydrosheds(calc, real_rasters):
    path = real_rasters / "dem_hydrosheds.tif"
    codes = compute_raster(calc, "flow_direction(dem, distance='cells')", f"dem={path}")
    assert read_properties("out.tif", "crs") == read_properties(path, "crs")
    inner = np.s_[1:-1, 1:-1]
    is_unambiguous = find_steepest_descent(read_raster(path))[1][inner]
    assert is_unambiguous.sum() == 97_554
    np.testing.assert_array_equal(
        codes[inner][is_unambiguous],
        read_raster(real_rasters / "flowdir_hydrosheds.asc")[inner][is_unambiguous],
    )
    in_metres = compute_raster(calc, "flow_direction(dem)", f"dem={path}")
    expected, is_unambiguous = find_steepest_descent(read_raster(path), across=0.846)
    assert (in_metres != expected)[is_unambiguous].mean() < 1e-3
    published = read_raster(real_rasters / "flowdir_hydrosheds.asc")
    assert (in_metres != published)[inner][is_unambiguous[inner]].mean() == pytest.approx(
        0.148, abs=0.001
    )
