"""The module in a program with threads and child processes. Each test runs its own interpreter."""

import os
import subprocess
import sys

import netCDF4
import numpy as np
import pytest

from conftest import BIN

PRELUDE = """
import os, signal, socket, threading, time
import numpy as np
import tessar

def read_file(index):
    assert tessar.calc("global_max(max(a))", a="in.nc") == 99

def write_file(index):
    tessar.calc("a", a=np.ones((300, 300)), crs=4326, transform=(0, 0.1, 0, 50, 0, -0.1),
                output=f"{index}.nc", overwrite=True)

def start_threads(functions, stop):
    def repeat_until_stopped(function, index):
        while not stop.is_set():
            function(index)

    threads = [threading.Thread(target=repeat_until_stopped, args=[function, index])
               for index, function in enumerate(functions)]
    for thread in threads:
        thread.start()
    return threads

def run_in_child(function):
    if (pid := os.fork()) == 0:
        signal.alarm(60)
        try:
            function()
        except tessar.Error as error:
            os._exit(2 if "spawn" in str(error) else 1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
"""


@pytest.fixture(autouse=True)
def deflated_netcdf(calc, rng):
    with netCDF4.Dataset("in.nc", "w") as file:
        for name, length in (("time", 5), ("y", 1000), ("x", 1000)):
            file.createDimension(name, length)
        variable = file.createVariable("v", "f4", ("time", "y", "x"), zlib=True, complevel=1)
        variable[:] = np.resize(rng.permutation(100), variable.shape)


def run_script(script):
    """Runs `script` after PRELUDE, asserts that it writes no error, and returns its output."""
    result = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + script],
        env=os.environ | {"PYTHONPATH": str(BIN.parent / "python")},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_threads_read_and_write_netcdf_at_once():
    script = """
stop = threading.Event()
threads = start_threads([read_file, read_file, write_file, write_file], stop)
deadline = time.monotonic() + 2
while time.monotonic() < deadline:
    write_file("main")
    read_file("main")
stop.set()
for thread in threads:
    thread.join()
print(tessar.calc("global_sum(a + b)", a="2.nc", b="main.nc"))
"""
    assert float(run_script(script)) == 2 * 300 * 300


def test_a_child_that_is_forked_during_short_calls_works():
    script = """
stop = threading.Event()
read_file(0)
threads = start_threads([read_file, write_file], stop)
for delay in np.random.default_rng(1).uniform(0, 0.05, 8):
    time.sleep(delay)
    print(run_in_child(lambda: (read_file(0), write_file("child"))))
stop.set()
"""
    statuses = run_script(script).split()
    # On a very slow machine a call outlasts the wait in fork, and the child raises.
    assert "0" in statuses
    assert set(statuses) <= {"0", "2"}


def test_a_child_that_is_forked_during_a_long_call_raises():
    script = """
os.environ["no_proxy"] = "127.0.0.1"
server = socket.create_server(("127.0.0.1", 0))
url = f"/vsicurl/http://127.0.0.1:{server.getsockname()[1]}/a.tif"
threading.Thread(target=lambda: tessar.calc("a", a=url), daemon=True).start()
connection = server.accept()  # The call now waits for a response that never comes.
print(run_in_child(lambda: read_file(0)), flush=True)
os._exit(0)
"""
    assert run_script(script) == "2\n"
