"""A validation's files: CSV, LaTeX and one self-contained HTML page."""

import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import jinja2
import numpy as np

from acquisition.disk import publishing
from acquisition.tables import to_csv
from inference.cohorts.cohort import Cohort
from inference.evaluation import figures
from inference.evaluation.metrics import FORCED, METRICS, SERVED
from inference.evaluation.results import UNDEFINED, Evaluation, mean_and_sd
from inference.evaluation.scoring import ADAPTED
from inference.features.components import Basis
from inference.features.superpixels import Superpixels
from inference.training.catalog import PLAIN_METHOD
from inference.training.method import Method
from inference.training.options import TrainingOptions
from inference.training.preprocessing import fit_preprocessing
from inference.training.surveys import Survey
from inference.training.workers import Workers

PARTS = {"Forced choice": len(FORCED), "Served mask": len(SERVED)}
LATEX_SPECIALS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
}


def write_report(
    evaluation: Evaluation,
    cohort: Cohort,
    surveys: Sequence[Survey],
    folder: Path,
    workers: Workers,
) -> None:
    with publishing(folder / "results.csv") as path:
        path.write_text(to_csv(evaluation.rows, UNDEFINED), "utf-8")
        path.with_name("summary.csv").write_text(
            to_csv(evaluation.summary_rows(), UNDEFINED), "utf-8"
        )
        path.with_name("tables.tex").write_text(latex(evaluation), "utf-8")
    # These components are only drawn; every fold's model has a basis of its own.
    basis = Basis.fit(np.concatenate([survey.spectra for survey in surveys]))
    drawn = Superpixels(basis=basis, per_cube=evaluation.as_published)
    card = fit_preprocessing(cohort, surveys, Method(PLAIN_METHOD, TrainingOptions())).card
    card = card.model_copy(update={"features": drawn})
    panels = workers.map(
        "Drawing specimens", figures.specimen_panels, [(case, card) for case in cohort.cases]
    )
    specimens, seen = [], dict.fromkeys(cohort.patients, 0)
    for case, pictures in zip(cohort.cases, panels, strict=True):
        truth = pictures.pop("Truth")
        for score in evaluation.scores:
            if score.patient == case.patient:
                pictures[score.method] = figures.mask_picture(
                    score.masks[seen[case.patient]], cohort.simulated
                )
        seen[case.patient] += 1
        specimens.append((case, pictures | {"Truth": truth}))
    spectra = [(s.spectra, s.labels) for s in surveys]
    template = files(__package__).joinpath("report.html").read_text("utf-8")
    page = (
        jinja2.Environment(autoescape=True)
        .from_string(template)
        .render(
            evaluation=evaluation,
            titles=METRICS,
            parts=PARTS,
            mean_and_sd=mean_and_sd,
            notes={
                m: next(s.notes for s in evaluation.scores if s.method == m)
                for m in evaluation.methods
            },
            roc=figures.roc_curves(evaluation),
            spectra=figures.class_spectra(cohort, *map(np.concatenate, zip(*spectra, strict=True))),
            specimens=specimens,
            has_references=any(method.endswith(ADAPTED) for method in evaluation.methods),
        )
    )
    with publishing(folder / "report.html") as path:
        path.write_text(page, "utf-8")


def latex(evaluation: Evaluation) -> str:
    lines = []
    for group, table in evaluation.summary().items():
        caption = f"Patients: {group}. Mean ± SD over patients. {evaluation.caption}"
        rows = [["Method", *METRICS.values()]]
        rows += [[method, *map(mean_and_sd, metrics.values())] for method, metrics in table.items()]
        header, *body = (" & ".join(map(_escaped, row)) + r" \\" for row in rows)
        lines += [r"\begin{table}", rf"\caption{{{_escaped(caption)}}}"]
        lines += [
            rf"\begin{{tabular}}{{l{'c' * len(METRICS)}}}",
            r"\hline",
            "".join(rf" & \multicolumn{{{n}}}{{c}}{{{part}}}" for part, n in PARTS.items())
            + r" \\",
            header,
            r"\hline",
            *body,
        ]
        lines += [r"\hline", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


def _escaped(text: str) -> str:
    return re.sub(
        r"[\\~^±&%$#_{}]", lambda m: LATEX_SPECIALS.get(m[0], "\\" + m[0]), " ".join(text.split())
    )
