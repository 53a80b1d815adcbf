"""The wheel's entry points. They are outside the package, so that they need not import it."""

import os
import signal
import sys


def _execute_program(name: str) -> None:
    """Replaces this process with the wheel's program `name`, passing on the arguments."""
    # Python ignores these signals, and the program would inherit that disposition.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = f"{__file__.rpartition('/')[0]}/tessar/bin/{name}"
    os.execv(program, [program, *sys.argv[1:]])


def raster_calc() -> None:
    _execute_program("raster-calc")


def sar_cs_image() -> None:
    _execute_program("sar-cs-image")
