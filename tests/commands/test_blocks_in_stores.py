"""Tests block directories in an object store and in HDFS."""

from ranks import make_mpi_environment, read_report
from rasters import add_nodata, assert_rasters_equal, compute_raster, read_raster, write_raster
from stores import make_isolated_environment, start_s3_server, start_webhdfs_server


def assert_round_trip(calc, rng, root, env):
    """Checks split, merge and a two-rank calculation on blocks under the remote path `root`."""
    cells = write_raster(
        "a.tif", add_nodata(rng, rng.integers(1, 999, (600, 700)).astype("int16")), nodata=-1
    )
    split = ["split", "a.tif", "-o", f"{root}/blocks", "--halo", "2"]
    calc.run(*split, "--size", "200", env=env)
    assert "--overwrite" in calc.assert_exit_code(1, *split, env=env)
    calc.run(*split, "--size", "256", "--overwrite", env=env)  # Removes surplus blocks.
    calc.run("merge", f"{root}/blocks", "-o", "back.tif", env=env)
    assert_rasters_equal(read_raster("back.tif"), cells)

    cluster_env = env | {
        key: value for key, value in make_mpi_environment(4).items() if key.startswith("OMPI_")
    }
    arguments = [
        "focal_min(a, square(2))",
        f"a={root}/blocks",
        "-o",
        f"{root}/lows/",
        "--hosts",
        "localhost:2",
    ]
    assert calc.run(*arguments, "--report", "report.json", env=cluster_env).stderr == ""
    assert read_report()["shards"]["computed"] == 9
    calc.run("merge", f"{root}/lows", "-o", f"{root}/lows.tif", env=env)
    expected = compute_raster(calc, "focal_min(a, square(2))", "a=a.tif")
    assert_rasters_equal(compute_raster(calc, "a", f"a={root}/lows.tif", env=env), expected)


def test_s3_round_trip(calc, rng, tmp_path_factory):
    with start_s3_server(tmp_path_factory.mktemp("s3") / "store") as (root, env):
        assert_round_trip(calc, rng, root, env)
        for script in ("a", "where(row() > 550, a, nodata)"):
            calc.run(script, "a=a.tif", "-o", f"{root}/a.zarr", "--overwrite", env=env)
        assert compute_raster(calc, "a", f"a={root}/a.zarr", env=env)[:551].count() == 0
        wrong_key_env = env | {"AWS_SECRET_ACCESS_KEY": "wrong"}
        assert "new/block_" in calc.assert_exit_code(
            1, "split", "a.tif", "-o", f"{root}/new", env=wrong_key_env
        )


def test_webhdfs_round_trip(calc, rng):
    with start_webhdfs_server() as (root, server):
        assert_round_trip(calc, rng, root, make_isolated_environment())
        assert [path for path in server.written if "/lows/" in path][
            -1
        ] == "/user/lows/manifest.json"
        assert sum(path.startswith("/user/blocks/") for path in server.files) == 10
        del server.files["/user/blocks/block_0001_0001.tif"]
        message = calc.assert_exit_code(
            1, "merge", f"{root}/blocks", "-o", "new.tif", env=make_isolated_environment()
        )
        assert "block_0001_0001.tif is missing" in message


def test_a_failed_upload_leaves_the_old_blocks(calc, rng):
    old = write_raster("old.tif", rng.integers(0, 999, (40, 60), "int16"))
    new = write_raster("new.tif", old + 1)
    env = make_isolated_environment()
    with start_webhdfs_server() as (root, server):
        options = ["-o", f"{root}/blocks", "--size", 32, "--overwrite"]
        calc.run("split", "old.tif", *options, env=env)
        names, write_count = set(server.files), len(server.written)
        # These fail within the backup, within the new blocks, and then with a backup in place.
        for allowed_count in (write_count // 2, write_count * 3 // 2, write_count // 2):
            server.max_write_count = len(server.written) + allowed_count
            calc.assert_exit_code(1, "split", "new.tif", *options, env=env)
            assert_rasters_equal(compute_raster(calc, "a", f"a={root}/blocks", env=env), old)
        server.max_write_count = float("inf")
        calc.run("split", "new.tif", *options, env=env)
        assert_rasters_equal(compute_raster(calc, "a", f"a={root}/blocks", env=env), new)
        assert set(server.files) == names
