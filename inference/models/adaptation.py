"""Adapting a model to a patient from files, as the command line and the service are given them."""

from dataclasses import replace
from pathlib import Path

from acquisition.annotations.ground_truth import read_region
from acquisition.arrays.lazy import sample_grid
from inference.calibration.references import SAMPLE_GRID
from inference.models.model import Model
from inference.opening import Inputs, Opening, Paths
from inference.specimen import scale_of


def adapted(
    model: Model, normal: Path | None, mask: Path | None, specimen: Paths, opening: Opening
) -> Model:
    """To the cube `normal` or, without one, to the specimen; within `mask` if there is one."""
    if not (normal or mask):
        return model
    if normal:
        sample = _open_normal(specimen._replace(cube=normal), replace(opening, is_shared=True))
    else:
        sample = opening.open(*specimen.located())
    region = read_region(mask, sample.cube.shape[1:]) if mask else None
    return model.for_patient(*sample, region=region, line_scan=opening.line_scan)


def _open_normal(paths: Paths, opening: Opening) -> Inputs:
    """It borrows the specimen's references, unless it has its own or is calibrated."""
    cube = opening.read(paths.cube)
    if cube.references or scale_of(sample_grid(cube.data, *SAMPLE_GRID)) == "reflectance":
        return Inputs(cube, None, None)
    return opening.open(cube, *paths.located()[1:])
