"""The geometric signal model in NumPy and double precision: the tests' independent reference."""

from dataclasses import dataclass

import numpy as np

from model import SPEED_OF_LIGHT


@dataclass
class Radar:
    """Antennas as [pulse, xyz], and frequencies as [sample] or [pulse, sample]."""

    frequencies: np.ndarray
    transmitters: np.ndarray
    receivers: np.ndarray | None = None
    reference_ranges: np.ndarray | float = 0.0
    permittivity: float = 1.0

    def generate_unit_echoes(self, points):
        """Yields, for each pulse, the [point, sample] echoes of unit scatterers at `points`."""
        pulse_count = len(self.transmitters)
        for transmitter, receiver, reference_range, frequencies in zip(
            self.transmitters,
            self.transmitters if self.receivers is None else self.receivers,
            np.broadcast_to(self.reference_ranges, pulse_count),
            np.broadcast_to(self.frequencies, (pulse_count, self.frequencies.shape[-1])),
            strict=True,
        ):
            outward, back = (
                np.linalg.norm(points - end, axis=1) for end in (transmitter, receiver)
            )
            paths = np.sqrt(self.permittivity) * (outward + back) - 2 * reference_range
            yield np.exp(np.outer(paths, frequencies) * (-2j * np.pi / SPEED_OF_LIGHT))

    def simulate_echo(self, points, amplitudes=1):
        points = np.reshape(points, (-1, 3))
        weights = np.broadcast_to(amplitudes, len(points))
        return np.array([weights @ echoes for echoes in self.generate_unit_echoes(points)])

    def backproject_echo(self, echo, points):
        """Returns the matched filter at `points`, an array of any shape with a last axis of xyz."""
        unit_echoes = self.generate_unit_echoes(points.reshape(-1, 3))
        sums = sum(unit.conj() @ pulse for unit, pulse in zip(unit_echoes, echo, strict=True))
        return sums.reshape(points.shape[:-1]) / echo.size


def stack_coordinates(x, y, z=0.0):
    """Broadcasts the three coordinates, and stacks them along a new last axis."""
    return np.stack(np.broadcast_arrays(x, y, z), -1).astype(float)


def make_grid_points(x, y, z=0.0):
    """Returns the pixels of a plane as [y, x, xyz], or of a volume as [z, y, x, xyz]."""
    return stack_coordinates(
        x, np.reshape(y, (-1, 1)), np.reshape(z, (-1, 1, 1)) if np.ndim(z) else z
    )


def make_circle(radius, degrees, elevation=0):
    azimuth, tilt = np.radians(degrees), np.radians(elevation)
    return radius * stack_coordinates(
        np.cos(tilt) * np.cos(azimuth), np.cos(tilt) * np.sin(azimuth), np.sin(tilt)
    )


def make_turntable(frequencies, pulse_count, step, distance=1e7, elevation=0):
    """Returns the radar of a turntable that looks along +x at its middle pulse."""
    degrees = 180 + step * (np.arange(pulse_count) - (pulse_count - 1) / 2)
    return Radar(frequencies, make_circle(distance, degrees, elevation), None, distance)
