"""NumPy and MATLAB images as inputs of raster-calc."""

from pathlib import Path

import numpy as np
import scipy.io

from rasters import (
    GRID,
    assert_expressions_equal,
    assert_rasters_equal,
    compute_raster,
    no_georeferencing,
    read_properties,
    write_raster,
)

pytestmark = no_georeferencing


def test_each_type_and_layout(calc, rng):
    image = rng.integers(0, 200, (300, 530))
    layers = rng.integers(0, 200, (3, 300, 530)).astype("uint16")
    waves = (image + 1j * image[::-1]).astype("complex64")
    arrays = {
        "bytes": (image.astype("uint8"), image),
        "wide": (image + 2**60, image + 2**60),
        "flags": (image > 99, image > 99),
        "swapped": (image.astype(">i2"), image),
        "waves": (waves, waves),
        "gaps": (np.where(image > 9, image, np.nan), np.ma.masked_less(image, 10)),
        "columns": (np.asfortranarray(image.astype("float32")), image),
        "layers": (layers, layers),
        "column_layers": (np.asfortranarray(layers), layers),
        "colours": (np.ascontiguousarray(np.moveaxis(layers, 0, 2)), layers),
    }
    for name, (array, _) in arrays.items():
        np.save(name, array)
    np.savez("b.npz", image=waves, x=np.arange(530))
    scipy.io.savemat("c.mat", {"image": image, "cube": np.moveaxis(layers, 0, 2), "gain": 2})
    table = {name: expected for name, (_, expected) in arrays.items()}
    table |= {"archive": waves, "matrix": image, "cube": layers, "bytes & 3": image & 3}
    bindings = [f"{name}={name}.npy" for name in arrays]
    bindings += ["archive=b.npz", "matrix=c.mat:image", "cube=c.mat:cube"]
    assert_expressions_equal(calc, table, *bindings)
    window = compute_raster(
        calc, "stack(colours, column_layers)", *bindings, "--window", 7, 9, 5, 4
    )
    assert_rasters_equal(window, np.concatenate([layers] * 2)[:, 9:13, 7:12])


def test_an_image_takes_the_grid_of_a_raster(calc, rng):
    cells = write_raster("a.tif", rng.integers(0, 9, (4, 5), "uint8"))
    np.save("b.npy", np.eye(4, 5, dtype="int16"))
    actual = compute_raster(calc, "b + a", "b=b.npy", "a=a.tif", "--input", "b:nodata=1")
    assert_rasters_equal(actual, np.ma.array(cells, mask=np.eye(4, 5)))
    assert read_properties("out.tif", "transform") == GRID


def test_errors(calc):
    np.save("a.npy", np.ones((2, 3, 4, 5)))
    assert "at most 3 dimensions" in calc.assert_exit_code(2, "global_max(a)", "a=a.npy")
    Path("a.npy").write_bytes(Path("a.npy").read_bytes()[:-1])
    assert "truncated" in calc.assert_exit_code(1, "global_max(a)", "a=a.npy")
    scipy.io.savemat("b.mat", {"p": np.eye(3), "q": np.eye(3)})
    assert "b.mat:NAME" in calc.assert_exit_code(2, "global_max(a)", "a=b.mat")
