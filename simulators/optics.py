"""How much light a scene reflects through the filter's passband."""

from functools import cache
from importlib.resources import files

import numpy as np

from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array
from acquisition.arrays.threads import in_strips
from simulators.scene import MATERIALS, Scene

WHOLE_BLOOD_MOLAR = 150 / 64500
# Light reflected back inward at a surface of refractive index 1.4, as (1 + r) / (1 - r).
BOUNDARY = 3.25
SURFACE_REFLECTANCE = 0.02
RANGE_NM = (400.0, 1100.0)


def bandwidth_nm(nm: float) -> float:
    """A liquid-crystal filter's FWHM is constant in wavenumber."""
    return 7.0 * (nm / 550.0) ** 2


def reflectance(scene: Scene, nm: float) -> Array:
    """The scene's true reflectance, without noise, as (rows, cols) float32."""
    absorption = _absorption(nm)
    log_nm = np.log(nm / 500.0)
    falloff = np.float32(np.exp(-scene.scatter_power * log_nm))
    others = np.array([np.interp(nm, *curve) for curve in MATERIALS.values()], np.float32)
    image = np.empty(scene.shape, np.float32)
    in_strips(
        lambda rows: _diffuse_reflectance(
            scene.maps[rows],
            scene.material[rows],
            absorption,
            falloff,
            np.float32(log_nm),
            others,
            image[rows],
        ),
        *scene.shape,
    )
    return image


@cache
def _table() -> Array:
    with files(__package__).joinpath("chromophores.csv").open() as file:
        table = np.loadtxt(file, delimiter=",")
    table[:, 1:3] *= np.log(10) * WHOLE_BLOOD_MOLAR
    return np.nan_to_num(table)


def _absorption(nm: float) -> Array:
    """Per cm, of oxygenated blood, deoxygenated blood, water and fat, over the passband."""
    table = _table()
    offsets = np.linspace(-1.5, 1.5, 21)
    weights = np.exp(-4 * np.log(2) * offsets**2)
    passed = nm + offsets * bandwidth_nm(nm)
    spectra = [np.interp(passed, table[:, 0], column) for column in table.T[1:]]
    return np.average(spectra, axis=1, weights=weights).astype(np.float32)


@kernel()
def _diffuse_reflectance(
    maps: Array,
    material: Array,
    absorption: Array,
    falloff: np.float32,
    log_nm: np.float32,
    others: Array,
    image: Array,
) -> None:
    """Diffusion theory for a semi-infinite medium, from each pixel's transport albedo."""
    one, half, third = np.float32(1), np.float32(1 / 2), np.float32(1 / 3)
    oxygenated, deoxygenated, water, fat = absorption[:4]
    for y in range(len(image)):
        row, out = maps[y], image[y]
        for x in range(len(out)):
            absorbed = (
                row[0, x] * oxygenated
                + row[1, x] * deoxygenated
                + row[2, x] * water
                + row[3, x] * fat
            )
            # exp() of a small number; the series lets the loop vectorize.
            t = -row[5, x] * log_nm
            scattered = row[4, x] * falloff * (one + t * (one + half * t * (one + third * t)))
            lost = absorbed / (absorbed + scattered)
            out[x] = np.float32(SURFACE_REFLECTANCE) + (one - lost) / (
                one
                + np.float32(2 * BOUNDARY) * lost
                + np.float32(1 + 2 * BOUNDARY / 3) * np.sqrt(np.float32(3) * lost)
            )
        for x in range(len(out)):
            if material[y, x]:
                out[x] = others[material[y, x] - 1]
        for x in range(len(out)):
            out[x] = out[x] * row[6, x] + row[7, x]
