"""Passes shapely, GeoPandas and GeoJSON geometries to the library as a temporary vector file."""

import json
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from tessar._messages import UsageError
from tessar._options import is_instance

INDEX_FIELD = "geometry_index"
"""The field that holds each geometry's position in the file, from 0."""

# GeoJSON alone would always mean WGS 84, so a virtual layer replaces its CRS.
_VIRTUAL_LAYER = """<OGRVRTDataSource><OGRVRTLayer name="geometries">
<SrcDataSource relativeToVRT="1">geometries.json</SrcDataSource><LayerSRS>{}</LayerSRS>
</OGRVRTLayer></OGRVRTDataSource>"""


def is_geometry(value: object) -> bool:
    """Returns whether `value` is a geometry, a collection of them or a list of either."""
    if isinstance(value, list | tuple):
        return any(map(is_geometry, value))
    return hasattr(value, "__geo_interface__") or (isinstance(value, Mapping) and "type" in value)


def _list_geometries(value: Any) -> list[Any]:
    """Returns the GeoJSON geometry of each feature in `value`, or None for one without any."""
    if is_instance(value, "pandas", "DataFrame") or is_instance(value, "pandas", "Series"):
        value = list(value.geometry)
    if isinstance(value, list | tuple):
        return [geometry for item in value for geometry in _list_geometries(item)]
    if value is None:
        return [None]
    if not is_geometry(value):
        raise UsageError(f"expected a geometry, but got a {type(value).__name__}")
    mapping = getattr(value, "__geo_interface__", value)
    if mapping["type"] == "FeatureCollection":
        return _list_geometries(mapping["features"])
    return [mapping["geometry"] if mapping["type"] == "Feature" else mapping]


class VectorFile:
    """The path of a file of `geometries`, which exists for as long as this object does.

    Its CRS is that of a GeoPandas object. Other geometries have none, and so take the grid's.
    """

    def __init__(self, geometries: Any) -> None:
        features = [
            {"type": "Feature", "properties": {INDEX_FIELD: index}, "geometry": geometry}
            for index, geometry in enumerate(_list_geometries(geometries))
        ]
        collection = {"type": "FeatureCollection", "name": "geometries", "features": features}
        directory = Path(tempfile.mkdtemp(prefix="tessar-"))
        weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
        (directory / "geometries.json").write_text(json.dumps(collection))
        crs = getattr(geometries, "crs", None)
        self._path = directory / "geometries.vrt"
        self._path.write_text(_VIRTUAL_LAYER.format(escape(str(crs)) if crs else "NULL"), "utf-8")

    def __fspath__(self) -> str:
        return str(self._path)
