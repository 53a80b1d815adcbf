"""Writes simulated CPHD files with sarkit. As a program: cphd_files.py OUTPUT.cphd"""

import datetime
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from lxml import etree
from sarkit import cphd, wgs84

from geometry_model import Radar, stack_coordinates
from model import SPEED_OF_LIGHT

TARGETS = np.array([[0, 0, 0], [12, -7, 0], [-9, 14, 0]], float)
AMPLITUDES = np.array([0.5, 1, 0.7])


def make_spotlight_radar(pulse_count=96, sample_count=96):
    """Returns an X-band satellite that passes 700 km west of the origin, and resolves about 1 m."""
    track = stack_coordinates(-4e5, np.linspace(-5e3, 5e3, pulse_count), 5.74e5)
    return Radar(np.linspace(9.5e9, 9.75e9, sample_count), track)


@dataclass
class CphdScene:
    """A collection in metres east, north and up of `origin`: latitude, longitude and height."""

    radar: Radar = field(default_factory=make_spotlight_radar)
    origin: tuple = (46.5, 7.9, 600.0)
    half_width: float = 20.0
    reference_points: np.ndarray | float = 0.0
    signal_format: str = "CF8"
    sign: int = -1
    version: str = "1.1.0"
    parameters: dict = field(default_factory=dict)
    """Per-vector parameters that are added to the computed ones, or replace them."""

    def __post_init__(self):
        radar = self.radar
        self.receivers = radar.transmitters if radar.receivers is None else radar.receivers
        self.reference_points = self.reference_points + np.zeros_like(self.receivers)
        radar.reference_ranges = sum(
            np.linalg.norm(end - self.reference_points, axis=1) / 2
            for end in (radar.transmitters, self.receivers)
        )
        self.axes = np.array([axis(self.origin) for axis in (wgs84.east, wgs84.north, wgs84.up)])

    def convert_to_ecf(self, points):
        return wgs84.geodetic_to_cartesian(self.origin) + points @ self.axes

    def convert_to_local(self, latitudes, longitudes, heights):
        ecf = wgs84.geodetic_to_cartesian(stack_coordinates(latitudes, longitudes, heights))
        return (ecf - wgs84.geodetic_to_cartesian(self.origin)) @ self.axes.T

    def compute_parameters(self):
        """Returns each per-vector parameter by name, as an array with a row for each pulse."""
        count = len(self.receivers)
        frequencies = np.broadcast_to(
            self.radar.frequencies, (count, self.radar.frequencies.shape[-1])
        )
        steps = (frequencies[:, -1] - frequencies[:, 0]) / (frequencies.shape[1] - 1)
        times = np.linspace(0, 1.3, count)
        values = {name: np.zeros(count) for name in ("aFDOP", "aFRR1", "aFRR2", "TDTropoSRP")}
        for side, track in (("Tx", self.radar.transmitters), ("Rcv", self.receivers)):
            values[f"{side}Pos"] = self.convert_to_ecf(track)
            values[f"{side}Vel"] = np.gradient(values[f"{side}Pos"], times, axis=0)
        values |= {
            "TxTime": times,
            "RcvTime": times + 2 * self.radar.reference_ranges / SPEED_OF_LIGHT,
            "SRPPos": self.convert_to_ecf(self.reference_points),
            "SC0": frequencies[:, 0],
            "SCSS": steps,
            "FX1": frequencies[:, 0],
            "FX2": frequencies[:, -1],
            "TOA1": -0.4 / steps,
            "TOA2": 0.4 / steps,
        }
        return values | self.parameters

    def describe_collection(self, xml, values, channel_names):
        """Fills the XML elements that do not depend on the layout of the file."""
        low, high, delay = values["FX1"].min(), values["FX2"].max(), values["TOA2"].max()
        xml["CollectionID"] = {
            "CollectorName": "Simulator",
            "CoreName": "points",
            "CollectType": "MONOSTATIC" if self.radar.receivers is None else "BISTATIC",
            "RadarMode": {"ModeType": "SPOTLIGHT"},
            "Classification": "UNCLASSIFIED",
            "ReleaseInfo": "UNRESTRICTED",
        }
        start = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
        xml["Global"] = {
            "DomainType": "FX",
            "SGN": self.sign,
            "Timeline": {"CollectionStart": start, "TxTime1": 0, "TxTime2": values["TxTime"][-1]},
            "FxBand": {"FxMin": low, "FxMax": high},
            "TOASwath": {"TOAMin": -delay, "TOAMax": delay},
        }
        square = self.half_width * stack_coordinates([-1, -1, 1, 1], [-1, 1, 1, -1])
        xml["SceneCoordinates"] = {
            "EarthModel": "WGS_84",
            "IARP": {"ECF": wgs84.geodetic_to_cartesian(self.origin), "LLH": self.origin},
            "ReferenceSurface": {"Planar": {"uIAX": self.axes[0], "uIAY": self.axes[1]}},
            "ImageArea": {"X1Y1": square[0, :2], "X2Y2": square[2, :2]},
            "ImageAreaCornerPoints": wgs84.cartesian_to_geodetic(self.convert_to_ecf(square))[
                :, :2
            ],
        }
        fixed = {
            f"{quantity}Fixed": not np.ptp(values[name], axis=0).any()
            for quantity, name in (("FX", "FX1"), ("TOA", "TOA1"), ("SRP", "SRPPos"))
        }
        common = fixed | {
            "RefVectorIndex": len(self.receivers) // 2,
            "Polarization": {"TxPol": "V", "RcvPol": "V"},
            "FxC": (low + high) / 2,
            "FxBW": high - low,
            "TOASaved": 2 * delay,
            "DwellTimes": {"CODId": "centre", "DwellId": "dwell"},
        }
        xml["Channel"] = {f"{name}CPHD": value for name, value in fixed.items()} | {
            "RefChId": channel_names[0],
            "Parameters": [{"Identifier": name} | common for name in channel_names],
        }
        xml["Dwell"] = {
            "NumCODTimes": 1,
            "CODTime": [{"Identifier": "centre", "CODTimePoly": [[0.652]]}],
            "NumDwellTimes": 1,
            "DwellTime": [{"Identifier": "dwell", "DwellTimePoly": [[1.29]]}],
        }

    def encode_signal(self, echo, scales):
        stored = (echo if self.sign < 0 else echo.conj()) / np.reshape(scales, (-1, 1))
        if self.signal_format == "CF8":
            return stored.astype(np.complex64)
        signal = np.empty(echo.shape, cphd.binary_format_string_to_dtype(self.signal_format))
        signal["real"], signal["imag"] = np.rint(stored.real), np.rint(stored.imag)
        return signal

    def write_file(self, path, **echoes):
        """Writes one channel for each of `echoes`. The first is the reference channel."""
        values = self.compute_parameters()
        root = etree.Element(f"{{http://api.nsgreg.nga.mil/schema/cphd/{self.version}}}CPHD")
        xml, tree = cphd.ElementWrapper(root), root.getroottree()
        self.describe_collection(xml, values, list(echoes))
        word_count = 0
        for name, column in values.items():
            dtype = np.dtype((column.dtype, column.shape[1:]))
            xml["PVP"][name] = {"Offset": word_count, "Size": dtype.itemsize // 8, "dtype": dtype}
            word_count += dtype.itemsize // 8
        table = np.zeros(
            len(self.receivers), cphd.get_pvp_dtype(self.add_layout(xml, echoes, word_count))
        )
        for name, column in values.items():
            table[name] = column
        xml["ReferenceGeometry"] = cphd.compute_reference_geometry(tree, table)
        with (
            Path(path).open("wb") as file,
            cphd.Writer(file, cphd.Metadata(xmltree=tree)) as writer,
        ):
            for name, echo in echoes.items():
                writer.write_pvp(name, table)
                writer.write_signal(name, self.encode_signal(echo, values.get("AmpSF", 1)))

    def add_layout(self, xml, echoes, word_count):
        """Fills the element Data, and returns the XML tree."""
        pulse_count, sample_count = next(iter(echoes.values())).shape
        signal_bytes = pulse_count * sample_count * int(self.signal_format[-1])
        xml["Data"] = {
            "SignalArrayFormat": self.signal_format,
            "NumBytesPVP": 8 * word_count,
            "NumCPHDChannels": len(echoes),
            "Channel": [
                {
                    "Identifier": name,
                    "NumVectors": pulse_count,
                    "NumSamples": sample_count,
                    "SignalArrayByteOffset": index * signal_bytes,
                    "PVPArrayByteOffset": index * pulse_count * 8 * word_count,
                }
                for index, name in enumerate(echoes)
            ],
            "NumSupportArrays": 0,
        }
        return xml.elem.getroottree()


if __name__ == "__main__":
    scene = CphdScene()
    scene.write_file(sys.argv[1], VV=scene.radar.simulate_echo(TARGETS, AMPLITUDES))
