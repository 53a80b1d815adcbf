"""Starts jobs on several ranks of this machine, and finds their processes."""

import json
import os
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from conftest import CACHE, require

OPEN_MPI_5 = Path(os.environ.get("TESSAR_OPEN_MPI_5", CACHE / "openmpi5")) / "bin"


def make_mpi_environment(version):
    """Returns an environment with the system's mpirun, or for `version` 5 with conda-forge's."""
    path = f"{OPEN_MPI_5}:{os.environ['PATH']}" if version == 5 else os.environ["PATH"]
    require(
        shutil.which("mpirun", path=str(OPEN_MPI_5) if version == 5 else path),
        "Open MPI 5 is not at $TESSAR_OPEN_MPI_5" if version == 5 else "no mpirun",
    )
    return os.environ | {
        "PATH": path,
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "tcp,self",
        "OMPI_MCA_btl_tcp_if_include": "lo",
    }


def run_mpirun(*programs, env, bind="none"):
    """Runs one MPI job. Each of `programs` holds mpirun's arguments for one group of ranks."""
    arguments = ["mpirun", "--oversubscribe", "--bind-to", bind]
    for program in programs:
        arguments += [*map(str, program), ":"]
    return subprocess.run(arguments[:-1], capture_output=True, text=True, timeout=120, env=env)


def read_report():
    return json.loads(Path("report.json").read_text())


def list_child_pids(pid):
    with suppress(OSError):
        lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
        return [int(child) for text in lists for child in text.split()]
    return []


def is_running(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def wait_until(condition, timeout=60):
    """Polls `condition` and returns its first true result. Fails after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was false for {timeout} s"
        time.sleep(0.002)
    return result


class BackgroundJob:
    """A command that runs as a subprocess while the test inspects or signals its ranks."""

    def __init__(self, arguments, env):
        self.process = subprocess.Popen(
            list(map(str, arguments)),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=env,
        )

    def ranks(self):
        """Returns the process IDs of the job's ranks, by rank."""
        pids, pending = {}, list_child_pids(self.process.pid)
        while pending:
            pid = pending.pop()
            pending += list_child_pids(pid)
            with suppress(OSError):
                for line in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                    if line.startswith(b"OMPI_COMM_WORLD_RANK="):
                        pids[int(line.partition(b"=")[2])] = pid
        return pids

    def wait_for_journal(self, size):
        """Waits until the --resume journal has `size` bytes. Returns the ranks' process IDs."""

        def has_reached_size():
            assert self.process.poll() is None, self.process.communicate()
            with suppress(OSError):
                return any(path.stat().st_size >= size for path in Path().glob(".*.resume/journal"))

        return wait_until(lambda: has_reached_size() and self.ranks())

    def finish(self):
        """Waits for the job, and returns its exit status and standard error."""
        try:
            messages = self.process.communicate(timeout=120)[1]
        finally:
            self.process.kill()
        return self.process.returncode, messages
