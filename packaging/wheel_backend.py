"""Builds a wheel with scikit-build-core, and adds its shared libraries with auditwheel."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]


def repair_wheel(wheel: Path, output_directory: Path, *options: str) -> Path:
    """Copies the libraries that `wheel` needs into a new wheel, and returns that one's path.

    `output_directory` must hold no other file. `options` are passed to auditwheel.
    """
    # Open MPI works only with the machine's own mpirun.
    arguments = ["repair", "--exclude", "libmpi.so.*", "-w", str(output_directory), *options]
    subprocess.run([sys.executable, "-m", "auditwheel", *arguments, wheel], check=True)
    (repaired,) = output_directory.iterdir()
    return repaired


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with tempfile.TemporaryDirectory() as directory:
        wheel = Path(directory, build.build_wheel(directory, config_settings, metadata_directory))
        # A wheel that is built in a conda environment has no data files, and uses its libraries.
        if zipfile.Path(wheel, "tessar/share/").exists():
            wheel = repair_wheel(wheel, Path(directory, "repaired"))
        return Path(shutil.copy(wheel, wheel_directory)).name
