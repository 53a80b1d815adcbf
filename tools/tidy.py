"""Runs clang-tidy on each translation unit of a build that has changed since it passed."""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parents[1]


def capture_output(command: list[str], directory: Path = ROOT) -> str:
    return subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True).stdout


def compute_fingerprint(flags: list[str], source: Path, directory: Path, version: str) -> str:
    """Hashes the tool's version and settings, the flags and all included files, but no path."""
    rule = capture_output([*flags, "-M", str(source)], directory)
    included = shlex.split(rule.replace("\\\n", " "))[1:]
    digest = hashlib.sha256(" ".join([version, *flags]).replace(str(ROOT), "").encode())
    for path in [f"{ROOT}/.clang-tidy", *included]:
        digest.update(Path(directory, path).read_bytes().replace(bytes(ROOT), b""))
    return digest.hexdigest()


def check_unit(build: Path, cache: Path, version: str, entry: dict[str, str]) -> bool:
    """Returns whether the translation unit of a compilation database's `entry` is clean."""
    arguments = shlex.split(entry["command"])
    flags = arguments[: arguments.index("-o")]
    source, directory = Path(entry["file"]), Path(entry["directory"])
    stamp = cache / compute_fingerprint(flags, source, directory, version)
    if stamp.exists():
        return True
    if source.suffix == ".cxx":
        # The static analyzer enters the sources of a unity batch only under this name.
        batch, source = source, source.with_name(f"UnifiedSource_{source.name}")
        source.write_text(batch.read_text())
    command = [
        *(CLANG_TIDY, "--quiet", f"--config-file={ROOT}/.clang-tidy"),
        *(f"--load={build.resolve()}/tools/libown_code_only.so", str(source), "--"),
        *flags[1:],
        *os.environ.get("TESSAR_CLANG_FLAGS", "").split(),
    ]
    result = subprocess.run(command, cwd=directory, check=False, capture_output=True, text=True)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout, re.sub(r"\d+ warnings? generated.\n", "", result.stderr), flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("cache", type=Path)
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    database = json.loads((options.build / "compile_commands.json").read_text())
    # clang-tidy cannot parse CUDA 13. It sees the kernels through the emulator instead.
    entries = [entry for entry in database if entry["file"].endswith((".cpp", ".cxx"))]
    version = capture_output([CLANG_TIDY, "--version"]).splitlines()[0]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(partial(check_unit, options.build, options.cache, version), entries))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} translation units are clean")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
