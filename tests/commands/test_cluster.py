"""Several ranks produce the output of one process, for each launcher and input visibility."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from conftest import capture_output
from ranks import BackgroundJob, make_mpi_environment, read_report, run_mpirun
from rasters import add_nodata, assert_rasters_equal, read_raster, write_polygons, write_raster

JOBS = {
    "local": ["(a - b) / (a + b)", "--co", "COMPRESS=DEFLATE"],
    "focal": ["focal_median(a, circle(2)) + slope(b)", "--stats", "--preview", "out.png"],
    "global": ["(b - global_mean(b)) / global_std(a) > global_percentile(b, 37) - global_otsu(a)"],
    "clipped": ["uint8(a % 256) * cell_area()", "--clip", "area.json", "--co", "COMPRESS=LZW"],
}


@pytest.fixture
def scene(calc, rng):
    """Writes two rasters and area.json, and returns the arguments that bind `a` and `b`."""
    shape = (1100, 1300)
    write_raster(
        "a.tif",
        add_nodata(rng, rng.integers(1, 9000, shape).astype("uint16")),
        nodata=0,
        tiled=True,
    )
    write_raster("b.tif", rng.normal(1e4, 900, shape).astype("float32"), tiled=True)
    write_polygons("area.json", [([(30, 20), (1250, 90), (200, 1050)], {})])
    return ["a=a.tif", "b=b.tif"]


@pytest.fixture
def env():
    """The environment variables for running the system's Open MPI."""
    return make_mpi_environment(4)


def read_outputs():
    """Maps the name of each file out.* to its bytes."""
    return {path.name: path.read_bytes() for path in Path().glob("out.*")}


def assert_success(result):
    assert result.returncode == 0, result.stderr
    return result


def check_workers(count):
    """Returns report.json's workers. Asserts `count` of them, none lost, and no hidden file."""
    workers = read_report()["workers"]
    assert len(workers) == count
    assert sum(worker["share"] for worker in workers) == pytest.approx(1)
    assert all(worker["idle"] >= 0 and not worker["lost"] for worker in workers)
    assert not list(Path().glob(".*"))
    return workers


@pytest.mark.parametrize("job", JOBS)
def test_rasters_on_1_2_and_5_ranks(calc, scene, env, job):
    arguments = [JOBS[job][0], *scene, *JOBS[job][1:], "-o", "out.tif", "--report", "report.json"]
    text, cells, files = calc.run(*arguments).stdout, read_raster("out.tif"), read_outputs()
    for count in (1, 2, 5):
        result = assert_success(
            run_mpirun(["-n", count, calc.program, *arguments, "--overwrite"], env=env)
        )
        assert_rasters_equal(read_raster("out.tif"), cells)
        assert (result.stdout, read_outputs().get("out.png")) == (text, files.get("out.png"))
        check_workers(count)


def test_scalar_is_printed_once_and_bit_identical(calc, scene, env):
    arguments = ["global_std(b * a) + global_percentile(float64(b) / 3, 61.5)", *scene]
    assert (
        calc.run(*arguments, "--hosts", "localhost:3", env=env).stdout
        == calc.run(*arguments).stdout
    )


@pytest.mark.parametrize("kind", ["published", "chosen", "scattered", "dense"])
def test_omp_on_1_2_and_5_ranks(sar, env, rng, kind):
    sar.run("simulate", "--size", "300x200", "--snr", "20", "-o", "echo.npy")
    arguments = {
        "published": ["--keep", "260x170", "--atoms", "40"],
        "chosen": ["--keep", "70%", "--method", "omp"],
        "scattered": ["--mask", "mask.npy", "--atoms", "25"],
        "dense": ["--range-matrix", "matrix.npy", "--atoms", "20"],
    }[kind]
    np.save("mask.npy", (rng.random((300, 200)) < 0.7).astype("uint8"))
    np.save("matrix.npy", rng.normal(size=(200, 260)))
    arguments = ["echo.npy", *arguments, "-o", "out.npy", "--report", "report.json", "--overwrite"]
    sar.run(*arguments)
    expected = read_outputs()
    for count in (1, 2, 5):
        assert_success(run_mpirun(["-n", count, sar.program, *arguments], env=env))
        assert read_outputs() == expected
        check_workers(count)
    assert read_report()["shards"]["computed"] >= 5


def test_two_ranks_share_one_device(sar, calc, scene, env, device):
    sar.run("simulate", "--size", "1200x128", "--snr", "20", "-o", "echo.npy")
    for program, arguments in (
        (sar, ["echo.npy", "--keep", "80%", "--atoms", "30", "-o", "out.npy"]),
        (calc, ["focal_mean(b, square(3)) * a", *scene, "-o", "out.tif"]),
    ):
        program.run(*arguments, *device)
        expected = read_outputs()
        arguments += ["--hosts", "localhost:2", "--report", "report.json", "--overwrite"]
        program.run(*arguments, *device, env=env)
        assert {worker["device"][:3] for worker in check_workers(2) if worker["device"]} == {
            device[1][:3]
        }
        if program is sar:
            assert read_outputs() == expected
        else:
            Path("single.tif").write_bytes(expected["out.tif"])
            assert_rasters_equal(read_raster("out.tif"), read_raster("single.tif"))


@pytest.mark.parametrize("version", [4, 5])
def test_every_worker_runs_shards_of_a_long_job(calc, scene, version):
    arguments = [
        "focal_mode(a % 50, circle(5))",
        *scene,
        "-o",
        "out.tif",
        "--report",
        "report.json",
    ]
    result = calc.run(
        *arguments, "--hosts", "localhost,localhost", env=make_mpi_environment(version)
    )
    assert result.stderr == ""
    assert all(worker["share"] > 0 and worker["device"] == "cpu" for worker in check_workers(2))


def test_mpirun_5_loads_its_matching_library(calc, scene):
    arguments = ["-n", 2, calc.program, "a + 1", *scene, "-o", "out.tif", "--report", "report.json"]
    assert assert_success(run_mpirun(arguments, env=make_mpi_environment(5))).stderr == ""
    check_workers(2)


def test_batch_writes_one_image_per_echo(sar, env):
    for name, size in (("small", "40x32"), ("middle", "90x64"), ("large one", "200x100")):
        sar.run("simulate", "--size", size, "--snr", "20", "-o", f"{name}.npy")
    echoes, settings = sorted(Path().glob("*.npy")), ["--keep", "70%", "--atoms", "9"]
    Path("no_inputs").mkdir()
    arguments = [
        sar.program,
        *echoes,
        *settings,
        "-o",
        "{name}.image.npy",
        "--report",
        "report.json",
    ]
    assert_success(
        run_mpirun(["-n", 2, *arguments], ["-n", 1, "-wdir", "no_inputs", *arguments], env=env)
    )
    assert [image["inputs"] for image in read_report()["images"]] == [
        [echo.name] for echo in echoes
    ]
    for echo in echoes:
        np.testing.assert_array_equal(
            np.load(f"{echo.stem}.image.npy"), sar.image(echo, *settings).image
        )
    assert "needs {name}" in sar.assert_exit_code(
        2, *echoes, "-o", "{name}.tif", "--preview", "all.png"
    )
    assert "two outputs" in sar.assert_exit_code(2, echoes[0], echoes[0], "-o", "{name}.tif")
    Path("bad.npy").write_text("not an echo")
    assert "bad.npy" in sar.assert_exit_code(1, *echoes, "bad.npy", "-o", "{name}.tif", "-q")


def test_different_command_lines_fail_without_no_cluster(calc, scene, env):
    def make_jobs(*more):
        return [
            ["-n", 1, calc.program, f"a + {i}", *scene, "-o", f"{i}.tif", *more] for i in (1, 2)
        ]

    result = run_mpirun(*make_jobs(), env=env)
    assert result.returncode == 2
    assert "the command line of rank 1" in result.stderr
    assert "--no-cluster" in result.stderr
    assert not list(Path().glob("[12].tif"))
    assert_success(run_mpirun(*make_jobs("--no-cluster"), env=env))
    assert_rasters_equal(read_raster("2.tif"), read_raster("1.tif") + 1)


def test_ranks_may_differ_in_their_machine_options(calc, scene, env):
    arguments = [calc.program, "a + 1", *scene, "-o", "out.tif", "--report", "report.json"]
    assert_success(
        run_mpirun(
            ["-n", 1, *arguments], ["-n", 1, *arguments, "--threads=3", "--memory", "1G"], env=env
        )
    )
    assert check_workers(2)[1]["threads"] == 3


def test_worker_with_missing_identical_or_modified_input(calc, scene, env):
    arguments = [
        calc.program,
        "focal_mode(a % 50, circle(4)) + global_max(a)",
        "a=a.tif",
        "-o",
        "out.tif",
    ]
    arguments += ["--report", "report.json", "--overwrite"]
    calc.run(*arguments[1:])
    cells = read_raster("out.tif")
    Path("disk").mkdir()

    def run_two_ranks():
        return run_mpirun(["-n", 1, *arguments], ["-n", 1, "-wdir", "disk", *arguments], env=env)

    assert "rank 1 on" in assert_success(run_two_ranks()).stderr
    assert "cannot see a.tif" in read_report()["notes"][0]
    assert_rasters_equal(read_raster("out.tif"), cells)
    assert check_workers(2)[1]["share"] > 0

    shutil.copyfile("a.tif", "disk/a.tif")
    assert assert_success(run_two_ranks()).stderr == ""
    assert_rasters_equal(read_raster("out.tif"), cells)

    with Path("disk/a.tif").open("r+b") as file:
        file.seek(1_000_000)
        file.write(b"other cells")
    result = run_two_ranks()
    assert result.returncode == 1
    assert "a.tif has different contents" in result.stderr


def test_idle_cores_cause_a_warning(calc, scene, env):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    core = min(os.sched_getaffinity(0))
    arguments = ["-n", 2, "taskset", "-c", core, calc.program, "a + 1", *scene, "-o", "out.tif"]
    assert "--bind-to none" in assert_success(run_mpirun(arguments, env=env)).stderr


def test_mpi_is_loaded_only_under_a_launcher_of_several_ranks(calc, scene):
    def is_mpi_loaded(**variables):
        env = os.environ | variables | {"LD_DEBUG": "files"}
        return "libmpi.so" in calc.run_unchecked("1 + 1", env=env).stderr

    assert not is_mpi_loaded()
    assert not is_mpi_loaded(OMPI_COMM_WORLD_RANK="0", OMPI_COMM_WORLD_SIZE="1")
    assert not is_mpi_loaded(SLURM_NTASKS="8", SLURM_PROCID="0")  # A batch script.


def test_a_launcher_that_mpi_does_not_know_is_an_error(calc, env):
    env = env | {"PMI_RANK": "0", "PMI_SIZE": "2"}
    assert "Open MPI sees 1" in calc.assert_exit_code(1, "1 + 1", env=env)


@pytest.mark.parametrize("version", [4, 5])
def test_hosts_returns_the_coordinator_exit_status(calc, scene, version):
    hosts = ["--hosts", "localhost:3", "-o", "out.tif"]
    env = make_mpi_environment(version)
    assert "no such file" in calc.assert_exit_code(1, "a + 1", "a=none.tif", *hosts, env=env)
    assert "^" in calc.assert_exit_code(2, "a +* 1", *scene, *hosts, env=env)
    assert "overflows" in calc.assert_exit_code(1, "int64(a) ** 9", *scene, *hosts, env=env)


@pytest.mark.parametrize("version", [4, 5])
def test_special_characters_reach_the_ranks_unchanged(calc, scene, version):
    name = ": --mca 'x' \"$(y)\" %41 é.tif"
    calc.run("a", *scene, "-o", name, "--hosts", "localhost:2", env=make_mpi_environment(version))
    assert_rasters_equal(read_raster(name), read_raster("a.tif"))


def install_fake_mpirun(version):
    """Returns an environment whose mpirun only records its arguments and exits with 0."""
    Path("bin").mkdir(exist_ok=True)
    Path("bin/mpirun").write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && echo "mpirun (Open MPI) {version}" '
        '|| echo "" "$@" >arguments\n'
    )
    Path("bin/mpirun").chmod(0o755)
    path = f"{Path('bin').resolve()}:{os.environ['PATH']}"
    return os.environ | {"PATH": path, "OMPI_MCA_btl_tcp_if_include": "lo"}


@pytest.mark.parametrize(
    ("version", "flag"), [("4.1.4", "--enable-recovery"), ("5.0.3", "--with-ft ulfm")]
)
def test_hosts_builds_the_mpirun_arguments(calc, version, flag):
    result = calc.run_unchecked(
        "1", "--hosts", "a,b:2,a,localhost", env=install_fake_mpirun(version)
    )
    assert result.returncode == 1
    assert "could not start the job" in result.stderr
    arguments = Path("arguments").read_text()
    for expected in ("-n 5 --host localhost:1,a:2,b:2 ", "--bind-to none", "btl tcp,self", flag):
        assert expected in arguments


@pytest.mark.parametrize(
    "text",
    [
        "a\nb:2\n",
        "# nodes\na\nb\nb",
        "\ufeffa slots=1\r\n\r\nB  slots=2 max_slots=8 # large\r\n",
        "a\rb:2\r",
        'Host,Ranks\n"a",1\n"b",2\n,\n',
        "hostname;slots\na;1\nb;2\n",
        "a\t1\nb\t2\n",
    ],
)
def test_host_file_formats(calc, text):
    Path("nodes").write_text(text, newline="")
    calc.run_unchecked("1", "--hostfile", "nodes", env=install_fake_mpirun("4.1"))
    assert "--host localhost:1,a:1,b:2 " in Path("arguments").read_text()


@pytest.mark.parametrize(
    ("hosts", "cause"),
    [
        ("-oProxyCommand=x", "not a valid host name"),
        ("a;$(b)", "not a valid host name"),
        ("a:0", "from 1 to"),
        ("a:9000,b:9000", "limit"),
        ("my two nodes", "expected HOST"),
        ("./none", "No such file"),
        (",", "no host"),
    ],
)
def test_invalid_host_lists_are_rejected(calc, hosts, cause):
    env = install_fake_mpirun("4.1")
    result = calc.run_unchecked("1", f"--hosts={hosts}", env=env)
    assert result.returncode != 0
    assert cause in result.stderr
    assert not Path("arguments").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--hosts", "a,b"], "--interface eth1"),
        (["--hosts", "a,b", "--interface", "absent0"], "0 addresses on 'absent0'"),
        (["--hosts", "a,b", "--interface", "0.0.0.0/0"], "0 addresses"),
        (["--interface", "lo"], "needs --hosts"),
    ],
)
def test_other_hosts_need_an_interface(calc, arguments, cause):
    env = install_fake_mpirun("4.1")
    del env["OMPI_MCA_btl_tcp_if_include"]
    assert cause in calc.assert_exit_code(2, "1", *arguments, env=env)
    assert not Path("arguments").exists()


def watch_listening_addresses(job, namespaces):
    """Returns the addresses that TCP sockets in the network `namespaces` listen on during `job`."""
    addresses = set()
    deadline = time.monotonic() + 120
    while job.process.poll() is None and time.monotonic() < deadline:
        for namespace in namespaces:
            lines = capture_output("ss", "-N", namespace, "-ltnH").splitlines()
            addresses |= {line.split()[3].rpartition(":")[0] for line in lines}
        time.sleep(0.01)
    return addresses


@pytest.mark.parametrize("version", [4, 5])
def test_local_ranks_listen_only_on_loopback(calc, scene, two_machines, version):
    near, _ = two_machines
    env = make_mpi_environment(version)
    del env["OMPI_MCA_btl_tcp_if_include"]
    command = [calc.program, "a + b", *scene, "-o", "out.tif", "--hosts", "localhost:2"]
    job = BackgroundJob(["ip", "netns", "exec", near, *command], env)
    addresses = watch_listening_addresses(job, [near])
    assert job.finish() == (0, "")
    assert addresses - {"[::1]"} == {"127.0.0.1"}


@pytest.fixture
def two_machines():
    """Two network namespaces, connected only to each other."""
    near, far = (f"tessar-{os.getpid()}-{side}" for side in ("near", "far"))

    def run_ip(arguments):
        return subprocess.run(["ip", *arguments.split()], capture_output=True).returncode == 0

    try:
        created = shutil.which("ip") and run_ip(f"netns add {near}") and run_ip(f"netns add {far}")
        if not created or not run_ip(
            f"-n {near} link add wire type veth peer name wire netns {far}"
        ):
            pytest.skip("cannot make network namespaces")
        for number, name in enumerate((near, far), 1):
            assert run_ip(f"-n {name} address add 10.77.0.{number}/24 dev wire")
            assert run_ip(f"-n {name} link set wire up")
            assert run_ip(f"-n {name} link set lo up")
        yield near, far
    finally:
        for name in (near, far) if shutil.which("ip") else ():
            run_ip(f"netns delete {name}")


@pytest.mark.parametrize(
    ("version", "hosts", "interface"),
    [(4, "localhost,10.77.0.2", "wire"), (5, "10.77.0.2:2", "10.77.0.0/24")],
)
def test_across_network_namespaces_with_a_worker_that_cannot_see_the_input(
    calc, scene, two_machines, tmp_path_factory, version, hosts, interface
):
    near, far = two_machines
    # Replaces ssh: a shell in the far namespace, with another host name and an empty directory.
    shell = tmp_path_factory.mktemp("shell") / "rsh"
    shell.write_text(
        "#!/bin/sh\nshift\n"
        f"exec ip netns exec {far} unshare --mount --uts sh -c "
        f'\'hostname far; mount -t tmpfs none "$0"; cd /; eval "$1"\' {Path.cwd()} "$*"\n'
    )
    shell.chmod(0o755)
    env = make_mpi_environment(version)
    del env["OMPI_MCA_btl_tcp_if_include"], env["OMPI_MCA_btl"]
    env["OMPI_MCA_plm_rsh_agent"] = env["PRTE_MCA_plm_ssh_agent"] = str(shell)

    arguments = ["focal_mode(a % 50, circle(4)) + global_mean(b)", *scene]
    calc.run(*arguments, "-o", "single.tif")
    for output in ("out.tif", "blocks/"):
        cut = ["--size", "300", "--halo", "2"] if output == "blocks/" else []
        command = [calc.program, *arguments, "-o", output, *cut, "--hosts", hosts]
        command += ["--interface", interface, "--report", "report.json", "--overwrite"]
        job = BackgroundJob(["ip", "netns", "exec", near, *command], env)
        addresses = watch_listening_addresses(job, two_machines)
        status, messages = job.finish()
        assert status == 0, messages
        assert addresses - {"127.0.0.1", "[::1]"} == {"10.77.0.1", "10.77.0.2"}
        assert "on far" in messages
        assert "cannot see a.tif" in messages
        assert sum(worker["share"] for worker in check_workers(2) if worker["host"] == "far") > 0
    calc.run("merge", "blocks", "-o", "merged.tif")
    for name in ("out.tif", "merged.tif"):
        assert_rasters_equal(read_raster(name), read_raster("single.tif"))
