import csv
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

import hypersweep as hs
from inference.evaluation import validation
from inference.evaluation.metrics import ROC_POINTS, Tally, spread
from inference.training.processes import WORKER_ENVIRONMENT
from tests.support.helpers import STUDIO, WAVELENGTHS
from tests.support.processes import in_this_process
from tests.support.studio import LABELS


def test_metrics_are_scikit_learns_on_the_served_model_of_the_other_patients(cases):
    row = hs.evaluate(cases[:18], "lda", labels=LABELS).rows[0]
    model = hs.train(cases[3:18], "lda", labels=LABELS)
    results = [model.classify(case.cube, case.white, case.dark) for case in cases[:3]]
    truth = np.stack([case.mask for case in cases[:3]])
    mask, score = (
        np.stack([getattr(result, name) for result in results]) for name in ("mask", "score")
    )
    scored = (truth < 2) & np.isfinite(score)
    y, found = truth[scored], score[scored] >= 0.5
    expected = {
        "sensitivity": metrics.recall_score(y, found),
        "specificity": metrics.recall_score(y, found, pos_label=0),
        "accuracy": metrics.accuracy_score(y, found),
        "auc": metrics.roc_auc_score(y, score[scored]),
        "dice": metrics.f1_score(y, found),
        "not_assessed": np.mean(np.isnan(score[truth < 2])),
        "served_missed": np.mean(mask[truth == 1] == 0),
        "served_false": np.mean(mask[truth == 0] == 1),
        "served_uncertain": np.mean(((mask == 2) & scored)[truth < 2]),
    }
    assert expected["served_uncertain"] > 0.1
    assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_labels_that_only_identity_predicts_score_at_chance_by_patient(random):
    cases = []
    for number in range(40):
        signature = 0.4 * np.exp(random.normal(0, 0.1, (31, 1, 1)))
        cube = hs.Cube(signature * random.normal(1, 0.02, (31, 30, 30)), WAVELENGTHS)
        cases.append(hs.Case(str(number), cube, np.full((30, 30), number % 2)))

    def accuracy(**options):
        return hs.evaluate(cases, "knn", **options).summary()["all"]["knn"]["accuracy"]

    by_patient = accuracy(folds=5)
    assert by_patient.patients > 20
    assert 0.25 < by_patient.mean < 0.7
    assert accuracy(split="random").mean > 0.99


def test_nothing_fitted_depends_on_the_held_out_patient(cases, monkeypatch):
    def fitted(cohort):
        seen = {}

        def spy(name, method, prepared, entries, held_out, for_patient):
            seen[held_out[0].patient] = (
                prepared.card.model_dump(),
                prepared.bench.patterns.tolist(),
                np.concatenate([examples.x for _, examples in entries]).tolist(),
            )
            return []

        monkeypatch.setattr(validation, "run_fold", spy)
        monkeypatch.setattr("inference.training.workers.run_apart", in_this_process)
        hs.evaluate(cohort, "superpixel-svm", labels=LABELS, bands=10)
        return seen

    swapped = [replace(case, patient="0") for case in STUDIO.cases([50])]
    before, after = fitted(cases[:12]), fitted(swapped + cases[3:12])
    assert before["0"] == after["0"]
    assert before["1"] != after["1"]


def test_the_report(cases, tmp_path):
    hostile = "=<script>alert(1)</script>"
    cohort = [replace(case, group="a_b%" if case.patient < "2" else "c") for case in cases[:12]]
    cohort.append(replace(cases[13], patient=hostile))
    evaluation = hs.evaluate(
        cohort,
        ["superpixel-svm", "lda"],
        superpixels=[50, 200],
        for_patient=True,
        labels=LABELS,
        output=tmp_path,
    )
    assert evaluation.methods[::2] == ["superpixel-svm-50", "superpixel-svm-200", "lda"]
    assert list(evaluation.summary()) == ["all", "a_b%", "c"]
    rows = list(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))
    assert list(rows[0])[:7] == [
        "method",
        "patient",
        "sensitivity",
        "specificity",
        "accuracy",
        "auc",
        "dice",
    ]
    assert (rows[4]["patient"], rows[4]["sensitivity"], rows[4]["auc"]) == (
        f"'{hostile}",
        "undefined",
        "undefined",
    )
    scored = [int(rows[4][f"{kind}_px"]) for kind in ("true_negative", "false_positive")]
    assert sum(scored) < 0.7 * np.sum(cases[13].mask == 0), "the reference must be left out"
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script>" not in page
    assert 'src="http' not in page
    assert page.count("data:image/png") == 2 + 13 * 10
    for name in ("report.html", "tables.tex"):
        assert "SIMULATED DATA" in (tmp_path / name).read_text("utf-8")
    assert r"a\_b\%" in (tmp_path / "tables.tex").read_text("utf-8")


def test_the_random_split_is_called_optimistic_everywhere(cases, tmp_path):
    hs.evaluate(cases[:6], "lda", split="random", labels=LABELS, output=tmp_path)
    for name in ("results.csv", "summary.csv", "tables.tex", "report.html"):
        assert "optimistic" in (tmp_path / name).read_text("utf-8"), name


def test_the_roc_curve_keeps_its_area_when_scores_tie(random):
    tally = Tally()
    for label in (0, 1):
        tally.scores[label].append(random.normal(label, 1, 5000).clip(0, 1))
    figures, roc = tally.metrics()
    assert np.trapezoid(roc, ROC_POINTS) == pytest.approx(figures["auc"], abs=0.003)


def test_intervals_are_over_patients_and_skip_the_undefined():
    values = spread([0.2, None, 0.4, 0.9])
    assert (values.patients, values.mean, values.sd) == pytest.approx(
        (3, 0.5, np.std([0.2, 0.4, 0.9], ddof=1))
    )
    assert 0.2 <= values.low < 0.5 < values.high <= 0.9
    assert spread([None]).mean is None


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_dask_cluster_gives_the_local_results_though_a_worker_dies(cases, tmp_path):
    def start(*arguments):
        command = [
            sys.executable,
            "-m",
            "dask",
            *map(str, arguments),
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        process = held.enter_context(
            subprocess.Popen(
                [*command, "--dashboard-address", "127.0.0.1:0"],
                stderr=subprocess.DEVNULL,
                # One BLAS thread, as Dask's nanny would set. More round differently.
                env=os.environ | WORKER_ENVIRONMENT,
            )
        )
        held.callback(process.kill)
        return process

    def evaluate(**options):
        return hs.evaluate(
            cases[:15], ["superpixel-svm", "lda"], superpixels=200, labels=LABELS, **options
        ).rows

    with ExitStack() as held:
        start("scheduler", "--port", 0, "--scheduler-file", file := tmp_path / "scheduler.json")
        workers = [
            start(
                "worker",
                "--scheduler-file",
                file,
                "--no-nanny",
                "--nthreads",
                1,
                "--local-directory",
                tmp_path,
            )
            for _ in range(2)
        ]
        local = evaluate()
        while not (file.exists() and file.read_text().endswith("}")):
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        assert evaluate(scheduler=address) == local
        assert (
            evaluate(
                scheduler=address,
                progress=lambda task, done, _: "folds" in task and done == 2 and workers[0].kill(),
            )
            == local
        )
        assert workers[0].wait() != 0
        assert workers[1].poll() is None


def test_folds_in_batches_score_as_they_do_all_at_once(cases, monkeypatch):
    def rows():
        return hs.evaluate(cases[:15], ["pca-svm", "lda"], labels=LABELS).rows

    together = rows()
    monkeypatch.setattr("inference.evaluation.validation.MOST_HELD_SPECIMENS", 1)
    assert len(together) == 10
    assert rows() == together
