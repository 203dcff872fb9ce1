"""The served mask of `live` on a misbehaving bench, for patients that nothing was tuned on."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

import hypersweep as hs
from benchmarks.common import table
from simulators.conditions import Conditions
from tests.support.studio import GRIDS, LABELS, SPECIMENS, Studio
from tests.support.yardsticks import served_errors

# Development used seeds below 1000.
COHORTS = [range(start, start + 10) for start in (9000, 9100, 9200)]
FIRST_PATIENT = 10_000
MIXED = ("interface", "multifocal", "xenograft")
# Each row's number of patients, and the conditions that they take turns at.
USUAL = {
    "None": (60, [Conditions()]),
    "Lamp ±100 K": (60, [Conditions(lamp_kelvin=k) for k in (100, -100)]),
    "Filter ±2 nm": (60, [Conditions(wavelength_error_nm=nm) for nm in (2, -2)]),
    "Breathing 6 px, fringing 2 px": (36, [Conditions(breathing_px=6, fringing_px=2)]),
}
LARGER = {
    "Lamp ±300 K": (18, [Conditions(lamp_kelvin=k) for k in (300, -300)]),
    "Filter ±4 nm": (18, [Conditions(wavelength_error_nm=nm) for nm in (4, -4)]),
    "Ripple of 4 %, never trained for": (18, [Conditions(ripple=0.04)]),
    "Lamp's lines ±30 %": (18, [Conditions(lamp_lines=share) for share in (0.3, -0.3)]),
    "Room light of 10 %": (18, [Conditions(room_light=0.1)]),
    "Defocus 2 px": (18, [Conditions(defocus_px=2)]),
    "Breathing 12 px with creep": (9, [Conditions(breathing_px=12, creep_px=4, fringing_px=3)]),
}


def row(studio, models, adapted, patients, conditions):
    """Errors by kind of field, and for each field of one class whether it is wrong as a whole."""
    errors, wholly_wrong = defaultdict(list), []
    for number in range(patients):
        seed, changed = FIRST_PATIENT + number, conditions[number % len(conditions)]
        model = models[number % len(models)]
        if seed not in adapted:
            adapted[seed] = model.for_patient(*studio.capture(seed, "normal", take=1)[:3])
        for specimen in ("tumor", "normal", MIXED[number // len(models) % len(MIXED)]):
            *cubes, view = studio.capture(seed, specimen, changed)
            kind = "both" if specimen in MIXED else "one"
            for name, used in ((kind, model), ("adapted", adapted[seed])):
                errors[name].append(served_errors(used.classify(*cubes).mask, view.truth))
                if kind == "one":
                    wholly_wrong.append(np.nanmax(errors[name][-1][:2]) > 0.5)
    return errors, wholly_wrong


def meaningless(small, studio):
    """Each training specimen gets the shifted outline of another patient's tumor."""
    cases = small.cases(COHORTS[0])
    outlines = [np.roll(case.mask, (60, 100), (0, 1)) == 1 for case in cases[2::3]]
    shuffled = [
        replace(case, mask=np.where(case.mask < 2, outlines[(n // 3 + 1 + n % 3) % 10], 2))
        for n, case in enumerate(cases)
    ]
    model, shares = hs.train(shuffled, labels=LABELS), []
    for number in range(12):
        *cubes, view = studio.capture(FIRST_PATIENT + number, SPECIMENS[number % 3])
        shares.append(
            np.mean(model.classify(*cubes).reasons[view.truth < 2] == hs.Reason.UNCERTAIN)
        )
    return np.mean(shares), model.validation.auc


def bench():
    small, studio = Studio((208, 278), GRIDS[91]), Studio((260, 348), GRIDS[91])
    models = [hs.train(small.cases(seeds), labels=LABELS) for seeds in COHORTS]
    rows, adapted, wrong = [], {}, {"usual": [], "larger": []}
    for name, (patients, conditions) in (USUAL | LARGER).items():
        errors, wholly_wrong = row(studio, models, adapted, patients, conditions)
        wrong["usual" if name in USUAL else "larger"] += wholly_wrong
        cells = [
            " / ".join(f"{100 * share:.1f}" for share in np.nanmean(errors[kind], axis=0))
            for kind in ("both", "one", "adapted")
        ]
        rows.append([name, patients, *cells])
    header = [
        "Change after the white",
        "Patients",
        "Both classes",
        "One class",
        "With their normal",
    ]
    uncertain, auc = meaningless(small, studio)
    usual, larger = (f"{sum(own)} of {len(own)}" for own in wrong.values())
    return (
        f"{table(header, rows)}\n\n"
        f"- Masks of one-class specimens that are wrong as a whole, with their normal or without: {usual} in the first four rows, and {larger} in the rest.\n"
        f"- Trained on meaningless labels, `live` reports an AUC of {auc:.2f}, and leaves {uncertain:.0%} of the tissue uncertain."
    )
