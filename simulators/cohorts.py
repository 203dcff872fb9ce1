"""Simulated cohorts on disk, shaped like the two studies."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from acquisition.annotations.masks import png_text, write_mask
from acquisition.arrays.lazy import Array
from acquisition.cube import Wavelengths
from acquisition.disk import publishing, require_space
from acquisition.errors import InputError
from acquisition.files.writing import write_cube
from acquisition.progress import Progress, quietly
from acquisition.wavelengths import spaced
from simulators import captures
from simulators.conditions import STEADY, Conditions
from simulators.instrument import Instrument
from simulators.patients import Cancer, patient
from simulators.scene import SpecimenKind, scene

SQUAMOUS_SHARE = 29 / 50
PATIENTS_PER_SEED = 1000


@dataclass(frozen=True, eq=False)
class Preset:
    patients: int
    shape: tuple[int, int]
    wavelengths: Wavelengths
    bits: int
    specimens: tuple[SpecimenKind, ...]
    has_gfp: bool = False
    has_groups: bool = False
    conditions: Conditions = STEADY


PRESETS = {
    "mice": Preset(11, (390, 435), spaced(450, 890, 2), 12, ("xenograft",), has_gfp=True),
    "patients": Preset(
        50, (1040, 1392), spaced(450, 900, 5), 16, ("tumor", "normal", "interface"), has_groups=True
    ),
}


def write_cohort(
    preset: Preset,
    folder: Path,
    seed: int,
    label_gfp: Callable[[Array], Array],
    progress: Progress = quietly,
) -> Path:
    """Raw cubes, shared references, masks and cohort.csv. Other seeds give other patients."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Choose a new folder.")
    values = len(preset.wavelengths) * preset.shape[0] * preset.shape[1]
    require_space(
        folder,
        2 * values * (2 + preset.patients * len(preset.specimens)),
        "Turn down --size or --patients.",
    )
    instrument = Instrument(preset.shape, preset.bits, seed)
    write_cube(captures.white(instrument, preset.wavelengths), folder / "white.hdr")
    write_cube(captures.dark(instrument, preset.wavelengths), folder / "dark.hdr")
    rows = [["patient", "cube", "white", "dark", "mask", "group"]]
    for number in range(preset.patients):
        progress("Simulating patients", number, preset.patients)
        is_thyroid = preset.has_groups and number >= round(SQUAMOUS_SHARE * preset.patients)
        cancer: Cancer = "thyroid" if is_thyroid else "squamous"
        who = patient(seed * PATIENTS_PER_SEED + number, cancer)
        name = f"simulated-{who.seed:02d}"
        for specimen in preset.specimens:
            view, stem = scene(who, specimen, preset.shape), f"{name}-{specimen}"
            raw = captures.raw(view, instrument, preset.wavelengths, preset.conditions)
            write_cube(raw, folder / f"{stem}.hdr")
            truth = view.truth
            with publishing(folder / f"{stem}-mask.png") as draft:
                if preset.has_gfp:
                    glow = captures.fluorescence(view, instrument)
                    Image.fromarray(glow).save(
                        draft.with_name(f"{stem}-gfp.png"), pnginfo=png_text(True)
                    )
                    truth = label_gfp(glow)
                write_mask(truth, draft, simulated=True, is_truth=True)
            group = cancer if preset.has_groups else ""
            rows.append([name, f"{stem}.hdr", "white.hdr", "dark.hdr", f"{stem}-mask.png", group])
    with publishing(folder / "cohort.csv") as draft, draft.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    progress("Simulating patients", preset.patients, preset.patients)
    return folder / "cohort.csv"
