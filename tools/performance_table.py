"""Updates docs/benchmarks.csv from the JSON files of tessar-bench, then the page's table from that.

Usage: performance_table.py [RESULTS.json...]. A case that the files lack keeps its row.
"""

import csv
import json
import math
import re
import sys
from pathlib import Path
from typing import Any

DOCS = Path(__file__).resolve().parents[1] / "docs"
Result = dict[str, Any]
Row = dict[str, str]


def format_number(value: float | None, digits: int = 3) -> str:
    return f"{float(f'{value:.{digits}g}'):g}" if value else ""


def format_time(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-4 else (1e6, "µs")
    return f"{format_number(seconds * scale)} {unit}"


def get_ratio(result: Result) -> float:
    """Returns a peer's time over Tessar's, or infinity for a result that has no ratio."""
    return float(result.get("compute_ratio") or result.get("command_ratio") or math.inf)


def make_row(case: dict[str, Any]) -> Row:
    """Returns one benchmark case's table row: Tessar's time and memory, and the fastest peer."""
    tessar, *others = (result for result in case["results"] if "skipped" not in result)
    peers = sorted((result for result in others if get_ratio(result) < math.inf), key=get_ratio)
    remarks = [f"{peer['tool']} {format_number(get_ratio(peer), 2)}" for peer in peers[1:]]
    for result in others:
        if not result["peer"]:
            time = format_time(result["compute_seconds"] or result["command_seconds"])
            fraction = f", {result['limit_share']:.0%}" if "limit_share" in result else ""
            remarks.append(f"{result['tool']}: {time}{fraction}")
    return {
        "case": case["name"],
        "work": case["summary"],
        "seconds": format_number(tessar["compute_seconds"] or tessar["command_seconds"]),
        "command_seconds": format_number(tessar["command_seconds"]),
        "peak_megabytes": format_number(tessar["peak_bytes"] / 1e6),
        "fraction_of_limit": format_number(tessar.get("limit_share"), 2),
        "fastest_peer": peers[0]["tool"] if peers else "",
        "speedup": format_number(get_ratio(peers[0]), 2) if peers else "",
        "other_results": "; ".join(remarks),
    }


def update_page(page: str, rows: dict[str, Row]) -> str:
    """Rewrites the figures of each table row that starts with a case's name and a description."""

    def format_line(match: re.Match[str]) -> str:
        row = rows[match["case"]]
        figures = [format_time(float(row["seconds"])), row["fastest_peer"], row["speedup"]]
        return f"{match['start']} {' | '.join(figures)} |"

    pattern = r"^(?P<start>\| `(?P<case>[\w-]+)` \|[^|]+\|)([^|]*\|){3}$"
    return re.sub(pattern, format_line, page, flags=re.MULTILINE)


def main(paths: list[str]) -> None:
    table, page = DOCS / "benchmarks.csv", DOCS / "performance.md"
    rows = {row["case"]: row for row in csv.DictReader(table.read_text().splitlines())}
    for path in paths:
        cases = json.loads(Path(path).read_text())["cases"]
        rows |= {
            case["name"]: make_row(case) for case in cases if "skipped" not in case["results"][0]
        }
    with table.open("w") as file:
        writer = csv.DictWriter(file, list(next(iter(rows.values()))), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows[name] for name in sorted(rows))
    page.write_text(update_page(page.read_text(), rows))


if __name__ == "__main__":
    main(sys.argv[1:])
