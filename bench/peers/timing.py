"""Times a peer, and records the result for tessar-bench."""

import json
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

Value = TypeVar("Value")


def measure_best_time(
    function: Callable[[], Value], budget_seconds: float = 5
) -> tuple[Value, float, float]:
    """Runs `function` at least once, and up to five times while `budget_seconds` last.

    Returns its value, its minimum time, and the total time of the runs after the first.
    """
    times: list[float] = []
    while len(times) < 5 and sum(times) < budget_seconds:
        start = time.perf_counter()
        value = function()
        times.append(time.perf_counter() - start)
    return value, min(times), sum(times[1:])


def record_timing(path: Path, tool: str, seconds: float, repeat_seconds: float) -> None:
    """Writes `tool`'s best time, its time spent on repeats and the peak memory to a JSON file."""
    kibibytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    timing = {
        "tool": tool,
        "seconds": seconds,
        "repeat_seconds": repeat_seconds,
        "peak_bytes": 1024 * sum(map(int, kibibytes)),
    }
    path.write_text(json.dumps(timing))


def record_skipped(path: Path, tool: str, reason: str) -> None:
    """Writes a JSON file that tells tessar-bench why `tool` did not run."""
    path.write_text(json.dumps({"tool": tool, "skipped": reason}))
