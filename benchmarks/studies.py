"""Both studies' tables on the simulated cohorts, each with the commands that made it."""

import csv
import subprocess
import tempfile
from pathlib import Path

from benchmarks.common import table
from tests.support.processes import COMMAND

MOUSE_METHODS = "superpixel-svm pca-svm pixel-svm"
PATIENT_METHODS = "patch-cnn block-svm knn logistic tree lda"
PUBLISHED = {"superpixel-svm": "0.93 / 0.85", "pca-svm": "0.83 / 0.77", "pixel-svm": "0.58 / 0.72"}
METRICS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "accuracy": "Accuracy",
    "auc": "AUC",
}


def study(simulate, evaluations, published=None):
    parts = [f"    hypersweep {simulate}"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*COMMAND, *simulate.split()], cwd=folder, check=True, capture_output=True)
        for title, (command, groups) in evaluations.items():
            subprocess.run(
                [*COMMAND, *command.split(), "-o", "report"],
                cwd=folder,
                check=True,
                capture_output=True,
            )
            rows = {}
            for row in csv.DictReader(Path(folder, "report/summary.csv").read_text().splitlines()):
                if row["metric"] in METRICS and (row["group"] == "all" or row["method"] in groups):
                    name = f"`{row['method']}`" + f", {row['group']}" * (row["group"] != "all")
                    cells = rows.setdefault(
                        name, [name, *([published.get(row["method"], "")] if published else [])]
                    )
                    cells.append(f"{float(row['mean']):.2f} ± {float(row['sd']):.2f}")
            header = ["Method", *["Published, real mice"] * bool(published), *METRICS.values()]
            parts += [
                f"**{title}**",
                f"    hypersweep {command} -o report",
                table(header, rows.values()),
            ]
    return "\n\n".join(parts)


def mouse_study():
    command = f"evaluate mice/cohort.csv --method {MOUSE_METHODS}"
    return study(
        "simulate cohort --preset mice -o mice",
        {
            "As published": (f"{command} --as-published", ()),
            "By default": (f"{command}", ()),
        },
        PUBLISHED,
    )


def patient_study():
    command = f"evaluate patients/cohort.csv --method {PATIENT_METHODS}"
    return study(
        "simulate cohort --preset patients --size 130x174 -o patients",
        {
            "As published, by patient": (
                f"{command} --as-published --steps 500 --folds 5",
                ["patch-cnn"],
            ),
            "As published, random 75/25 split (optimistic)": (
                f"{command} --as-published --steps 500 --split random",
                (),
            ),
            "By default, by patient": (f"{command} live --folds 5", ["patch-cnn", "live"]),
        },
    )
