"""Builds DataArrays with CF metadata, and writes them to each container."""

import numpy as np
import rasterio
import xarray as xr

LATITUDE = {"units": "degrees_north", "standard_name": "latitude"}
LONGITUDE = {"units": "degrees_east", "standard_name": "longitude"}
NETCDF_FORMATS = {
    "classic.nc": "NETCDF3_CLASSIC",
    "offset64.nc": "NETCDF3_64BIT",
    "cdf5.nc": "NETCDF3_64BIT_DATA",
}


def make_field(cells, dims=("lat", "lon"), attributes=None, **coordinates):
    """Returns the variable v. Latitudes fall from 41 and longitudes rise from 1, unless given."""
    field = xr.DataArray(np.asarray(cells), dims=dims, name="v", attrs=attributes)
    defaults = {}
    if "lat" in dims:
        defaults["lat"] = ("lat", 41.0 - np.arange(field.sizes["lat"]), LATITUDE)
        defaults["lon"] = ("lon", 1.0 + np.arange(field.sizes["lon"]), LONGITUDE)
    return field.assign_coords(defaults | coordinates)


def make_days(count, start="2020-01-01"):
    return (np.datetime64(start) + np.arange(count)).astype("M8[ns]")


def write_variable(path, array, **encoding):
    """Writes `array` in the container that `path` names, without adding a _FillValue."""
    if "_FillValue" not in array.attrs:
        encoding = {"_FillValue": None} | encoding
    options = {"encoding": {array.name: encoding}}
    if path.endswith(".zarr"):
        array.to_dataset().to_zarr(path, mode="w", zarr_format=2, **options)
    else:
        file_format = NETCDF_FORMATS.get(path, "NETCDF4")
        array.to_netcdf(path, format=file_format, engine="netcdf4", **options)
    return path


def read_variable(path, **options):
    """Returns the only data variable of a file or store, as xarray decodes it."""
    with xr.open_dataarray(path, **options) as array:
        return array.load()


def read_layer_dates(path):
    """Returns the ISO date of each band of a GeoTIFF."""
    with rasterio.open(path) as file:
        return [file.tags(band).get("DATETIME") for band in file.indexes]
