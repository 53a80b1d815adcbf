"""Ranks are killed or stopped at seeded points of a job, and its output stays the same."""

import os
import random
import signal
from pathlib import Path

import numpy as np
import pytest

from conftest import RasterCalc, SarCsImage
from ranks import BackgroundJob, is_running, make_mpi_environment, read_report, wait_until
from rasters import assert_rasters_equal, read_raster, write_raster


class ReferenceJob:
    """A job of about a second, and its expected output from a single process."""

    def __init__(self, kind):
        self.kind = kind
        if kind == "radar":
            self.command = SarCsImage()
            self.command.run("simulate", "--size", "1024x1024", "--snr", "5", "-o", "input.npy")
            self.arguments = ["input.npy", "--keep", "80%", "--atoms", "220", "-o", "out.npy"]
            self.journal_bytes = 3_500_000
        else:
            self.command = RasterCalc()
            write_raster(
                "input.tif",
                np.random.default_rng(1).integers(0, 99, (2600, 2048), "uint8"),
                tiled=True,
            )
            self.arguments = ["focal_mode(a, circle(3)) > global_mean(a)", "a=input.tif", "-o"]
            self.arguments += ["out/", "--size", "256"] if kind == "blocks" else ["out.tif"]
            self.journal_bytes = 12_000 if kind == "blocks" else 4_000_000
        self.arguments += ["--report", "report.json", "--overwrite"]
        self.command.run(*self.arguments)
        self.expected = self.read_output()

    def read_output(self):
        if self.kind == "raster":
            return read_raster("out.tif").tobytes()
        return Path("out.npy" if self.kind == "radar" else "out/manifest.json").read_bytes()

    def start_job(self, env, seed, *more, launcher=()):
        """Starts the job in the background, with `more` arguments, under `launcher`.

        Returns it and its ranks' process IDs once a fraction of it, chosen by `seed`, is done.
        """
        for old in [*Path().glob("out.*"), *Path().glob("out/*")]:
            old.unlink()
        job = BackgroundJob([*launcher, self.command.program, *self.arguments, *more], env)
        return job, job.wait_for_journal(random.Random(seed).uniform(0.1, 0.6) * self.journal_bytes)

    def check_output(self):
        """Asserts that the output equals a single process's, and that no hidden file is left."""
        assert self.read_output() == self.expected
        assert not list(Path().glob(".*"))
        if self.kind == "blocks":
            self.command.run("merge", "out", "-o", "merged.tif", "--overwrite")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


SEEDS = range(int(os.environ.get("TESSAR_FAULT_SEEDS", "1")))
CASES = [("raster", 4), ("radar", 4), ("blocks", 4), ("raster", 5)]


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=lambda fault: fault.name)
@pytest.mark.parametrize(("kind", "version"), CASES)
def test_shards_of_a_lost_worker_are_reissued(kind, version, fault):
    env, reference = make_mpi_environment(version), ReferenceJob(kind)
    for seed in SEEDS:
        job, ranks = reference.start_job(env, f"{kind} {fault} {seed}", "--hosts", "localhost:3")
        lost_rank = 1 + (seed + fault) % 2
        os.kill(ranks[lost_rank], fault)
        status, messages = job.finish()
        assert status == 0, messages
        assert f"rank {lost_rank} on" in messages
        assert [worker["lost"] for worker in read_report()["workers"]] == [
            rank == lost_rank for rank in range(3)
        ]
        reference.check_output()
        wait_until(lambda ranks=ranks: not any(map(is_running, ranks.values())))


@pytest.mark.parametrize(("kind", "version"), CASES)
def test_killed_coordinator_fails_the_job_and_resume_completes_it(kind, version):
    env, reference = make_mpi_environment(version), ReferenceJob(kind)
    for seed in SEEDS:
        job, ranks = reference.start_job(env, f"{kind} {seed}", "--hosts", "localhost:3")
        os.kill(ranks[0], signal.SIGKILL)
        status, messages = job.finish()
        assert status == 1
        assert "--resume" in messages
        assert not [*Path().glob("out.*"), *Path().glob("out/*")]
        wait_until(lambda ranks=ranks: not any(map(is_running, ranks.values())))

        hosts = ["--hosts", "localhost:2"] if (seed + version) % 2 == 0 else []
        reference.command.run(*reference.arguments, "--resume", *hosts, env=env)
        assert min(read_report()["shards"]["resumed"], read_report()["shards"]["computed"]) > 0
        reference.check_output()


def test_under_plain_mpirun_a_killed_rank_ends_the_job_and_it_resumes():
    env, reference = make_mpi_environment(4), ReferenceJob("raster")
    job, ranks = reference.start_job(env, 1, launcher=["mpirun", "--oversubscribe", "-n", "2"])
    os.kill(ranks[0], signal.SIGSTOP)  # Otherwise it could finish before mpirun kills it.
    os.kill(ranks[1], signal.SIGKILL)
    wait_until(lambda: not is_running(ranks[1]))
    os.kill(ranks[0], signal.SIGTERM)
    assert job.finish()[0] != 0
    reference.command.run(*reference.arguments, "--resume")
    assert read_report()["shards"]["resumed"] > 0
    reference.check_output()


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGINT], ids=lambda fault: fault.name)
def test_no_rank_outlives_the_command(fault):
    job, ranks = ReferenceJob("raster").start_job(
        make_mpi_environment(4), 2, "--hosts", "localhost:3"
    )
    job.process.send_signal(fault)
    assert job.finish()[0] == -fault
    wait_until(lambda: not any(map(is_running, ranks.values())))


def test_resume_rejects_a_changed_job_and_tolerates_a_corrupt_journal():
    reference = ReferenceJob("raster")
    job = BackgroundJob([reference.command.program, *reference.arguments, "--resume"], os.environ)
    journal = Path(".out.tif.resume/journal")
    wait_until(lambda: journal.exists() and journal.stat().st_size > 1_500_000)
    job.process.send_signal(signal.SIGSTOP)
    assert "another job" in reference.command.assert_exit_code(1, *reference.arguments, "--resume")
    job.process.kill()
    job.finish()

    other = [reference.arguments[0].replace("(3)", "(2)"), *reference.arguments[1:]]
    assert "expression" in reference.command.assert_exit_code(2, *other, "--resume")
    input_status = Path("input.tif").stat()
    Path("input.tif").touch()
    assert "input.tif has changed" in reference.command.assert_exit_code(
        1, *reference.arguments, "--resume"
    )
    os.utime("input.tif", ns=(input_status.st_atime_ns, input_status.st_mtime_ns))

    with journal.open("r+b") as file:
        file.seek(1_200_000)
        file.write(b"torn")
    reference.command.run(*reference.arguments, "--resume", "--threads", "1")
    assert read_report()["shards"]["resumed"] > 0
    reference.check_output()


def test_job_without_resume_removes_an_old_journal(calc):
    cells = write_raster("a.tif", np.ones((3, 3), "uint8"))
    Path(".out.tif.resume").mkdir()
    Path(".out.tif.resume/journal").write_text("of another version")
    assert "starting over" in calc.run("a", "a=a.tif", "-o", "out.tif", "--resume").stderr
    Path(".out.tif.resume").mkdir()
    Path(".out.tif.resume/journal").touch()
    calc.run("a", "a=a.tif", "-o", "out.tif", "--overwrite")
    assert_rasters_equal(read_raster("out.tif"), cells)
    assert not list(Path().glob(".*"))
