"""Radar imaging from sparse samples, and map algebra, on CPUs and GPUs."""

from tessar._calc import calc
from tessar._core import version as __version__
from tessar._messages import (
    DeviceError,
    Error,
    IoError,
    OutOfMemoryError,
    TessarWarning,
    UsageError,
)
from tessar._omp import omp
from tessar._open import open
from tessar._projection import backproject, project
from tessar._radar import image, simulate
from tessar._radar_experiments import Comparison, compare, sweep
from tessar._scatterers import scatterers
from tessar._zonal import zonal

__all__ = [
    "Comparison",
    "DeviceError",
    "Error",
    "IoError",
    "OutOfMemoryError",
    "TessarWarning",
    "UsageError",
    "__version__",
    "backproject",
    "calc",
    "compare",
    "image",
    "omp",
    "open",
    "project",
    "scatterers",
    "simulate",
    "sweep",
    "zonal",
]
