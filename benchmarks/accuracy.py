"""`live` beside the studies' methods, on simulated patients that nothing was tuned on."""

import numpy as np

import hypersweep as hs
from benchmarks.common import table
from tests.support.studio import GRIDS, LABELS, SPECIMENS, Studio
from tests.support.yardsticks import early_agreement, errors

# Development used seeds below 1000.
COHORTS = [range(start, start + 10) for start in (7000, 7100, 7200)]
NEW_PATIENTS = range(8000, 8060)
MODELS = {
    "`live`": ("live", {}),
    "`live`, 16 bands": ("live", {"bands": 16}),
    "`superpixel-svm`": ("superpixel-svm", {}),
    "`patch-cnn`": ("patch-cnn", {}),
    "`logistic`": ("logistic", {}),
}
MATERIALS = ("gauze", "metal", "drape", "ink")


def accuracy():
    small, studio = Studio((208, 278), GRIDS[91]), Studio((260, 348), GRIDS[91])
    models = {name: [] for name in MODELS}
    for seeds in COHORTS:
        cases = small.cases(seeds)
        for name, (method, options) in MODELS.items():
            models[name].append(hs.train(cases, method, labels=LABELS, **options))
    plain, adapted, uncertain = ({name: [] for name in MODELS} for _ in range(3))
    early, foreign, scored = [], {material: [] for material in MATERIALS}, []
    for number, seed in enumerate(NEW_PATIENTS):
        specimens = [studio.capture(seed, specimen) for specimen in SPECIMENS]
        normal = studio.capture(seed, "normal", take=1)[:3]
        for name, trained in models.items():
            one = trained[number % len(COHORTS)]
            plain[name].append(errors(one, specimens))
            *cubes, view = specimens[SPECIMENS.index("interface")]
            reasons = one.classify(*cubes).reasons[view.truth < 2]
            uncertain[name].append(np.mean(reasons == hs.Reason.UNCERTAIN))
            own = one.for_patient(*normal)
            adapted[name].append(errors(own, specimens)[0])
        live = models["`live`"][number % len(COHORTS)]
        for *cubes, view in specimens:
            early.append(early_agreement(live, *cubes))
            result = live.classify(*cubes)
            score = result.score[::9, ::9]
            usable = (view.truth[::9, ::9] < 2) & (result.mask[::9, ::9] < 2)
            scored.append(np.stack([score[usable], view.truth[::9, ::9][usable]]))
        material = MATERIALS[number % len(MATERIALS)]
        *cubes, view = studio.capture(seed, foreign=[material])
        foreign[material].append(np.mean(np.isnan(live.classify(*cubes).score[view.material > 1])))
    rows = []
    for name in MODELS:
        by_cohort, left_out = np.reshape(plain[name], (-1, len(COHORTS), 2)).mean(axis=0).T
        spread = ", ".join(f"{value:.1%}" for value in by_cohort)
        figures = (
            f"**{by_cohort.mean():.1%}** ({spread})",
            f"{np.mean(adapted[name]):.1%}",
            f"{left_out.mean():.1%}",
            f"{np.mean(uncertain[name]):.0%}",
        )
        rows.append([name, *figures])
    score, truth = np.concatenate(scored, axis=1)
    miscalibration = np.abs(
        np.bincount((score * 10).astype(int).clip(0, 9), score - truth)
    ).sum() / len(score)
    materials = ", ".join(
        f"{material} {np.mean(shares):.1%}" for material, shares in foreign.items()
    )
    return "\n".join(
        [
            table(
                [
                    "Method",
                    "Balanced error (each cohort)",
                    "With `for_patient`",
                    "Tissue with no score",
                    "Mixed specimen uncertain",
                ],
                rows,
            ),
            "",
            f"- Share of an unseen material that `live` leaves not assessed: {materials}.",
            f"- After a quarter of the bands its provisional mask agrees with the final one on {np.mean(early):.1%} of scored pixels.",
            f"- Where it is not uncertain, its scores are off the observed tumor rate by {miscalibration:.3f} on average, over ten bins.",
        ]
    )
