"""A model on a real bench: right, or else saying that it does not know."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

import hypersweep as hs
from inference.training.bench import BenchChanges
from inference.training.held_out import WRONG_SHARE, Scored, validation_of
from inference.training.surveys import survey
from simulators.conditions import STEADY, Conditions
from tests.support.helpers import STUDIO, WAVELENGTHS
from tests.support.studio import GRIDS, LABELS, Studio
from tests.support.yardsticks import served_errors

NEW_PATIENTS = range(110, 122)


def field_finding(result):
    return next(found for found in result.verdict if found.check == "field")


def served(model, specimen, conditions=STEADY):
    shots = [STUDIO.capture(seed, specimen, conditions) for seed in NEW_PATIENTS]
    return np.mean([served_errors(model.classify(*c).mask, view.truth) for *c, view in shots], 0)


@pytest.mark.parametrize(
    "conditions",
    [STEADY, Conditions(lamp_kelvin=-100), Conditions(defocus_px=1)],
    ids=["steady", "lamp", "focus"],
)
def test_a_specimen_of_both_classes_is_right_without_much_abstaining(trained, conditions):
    missed, false, left_out = served(trained("live"), "interface", conditions)
    assert max(missed, false) < 0.03
    assert left_out < 0.2


@pytest.mark.parametrize("method", ["live", "superpixel-svm", "logistic"])
def test_a_field_of_one_class_is_never_wrong_as_a_whole(trained, method):
    model, forced_wrong = trained(method), 0
    for seed in range(110, 130):
        for label, specimen in enumerate(("normal", "tumor")):
            *cubes, view = STUDIO.capture(seed, specimen)
            result, tissue = model.classify(*cubes), view.truth < 2
            assert np.mean(result.mask[tissue] == 1 - label) < 0.5
            if np.mean((result.score[tissue] >= model.threshold) != label) > 0.9:
                forced_wrong += 1
                assert "this patient's normal" in field_finding(result).message
                assert np.isfinite(result.score[result.reasons == hs.Reason.UNCERTAIN]).all()
    assert forced_wrong, "no patient was unlucky, so this shows nothing"


def test_the_patients_own_normal_settles_a_field_of_one_class(trained):
    shares = []
    for seed in NEW_PATIENTS:
        model = trained("live").for_patient(*STUDIO.capture(seed, "normal", take=1)[:3])
        for label, specimen in enumerate(("normal", "tumor")):
            *cubes, view = STUDIO.capture(seed, specimen, Conditions(lamp_kelvin=100))
            shares.append(np.mean(model.classify(*cubes).mask[view.truth < 2] == label))
    assert np.mean(shares) > 0.85


@pytest.fixture(scope="module")
def fine():
    studio = Studio((60, 80), GRIDS[91])
    return studio, hs.train(studio.cases(range(8)), "logistic", labels=LABELS)


@pytest.mark.parametrize(
    ("conditions", "cause"),
    [(Conditions(ripple=0.04), "the lamp"), (Conditions(wavelength_error_nm=6), "wavelengths")],
)
def test_a_change_that_nobody_foresaw_is_named(fine, conditions, cause):
    studio, model = fine
    for seed in range(100, 104):
        assert field_finding(model.classify(*studio.capture(seed)[:3])).level != "retake"
        result = model.classify(*studio.capture(seed, conditions=conditions)[:3])
        assert cause in field_finding(result).message
        assert (result.mask == 2).all()


def test_the_bench_that_training_foresees_spans_the_simulated_one(fine):
    studio, _ = fine
    sample = survey(studio.cases([100], ["normal"])[0], GRIDS[91], "reflectance")
    bench = BenchChanges.of(GRIDS[91], sample.log_lamp, np.log(sample.spectra.mean(axis=0)))

    def mean(conditions):
        *cubes, view = studio.capture(100, "normal", conditions)
        return np.log(np.nanmean(hs.calibrate(*cubes).data[:, view.truth == 0], axis=1))

    for conditions, expected in (
        (Conditions(lamp_kelvin=100), bench.lamp[1]),
        (Conditions(wavelength_error_nm=2), bench.filter[0] + bench.filter[1]),
    ):
        change = mean(conditions) - mean(STEADY)
        assert np.linalg.norm(change - expected) < 0.15 * np.linalg.norm(change)


def test_learning_under_the_bench_matters(fine):
    studio, robust = fine
    published = hs.train(studio.cases(range(8)), "logistic", labels=LABELS, as_published=True)

    def changed_share(model):
        shares = []
        for seed in range(100, 106):
            still, off = (
                model.classify(*studio.capture(seed, conditions=conditions)[:3]).score >= 0.5
                for conditions in (STEADY, Conditions(wavelength_error_nm=2))
            )
            shares.append(np.mean(still != off))
        return np.mean(shares)

    assert 4 * changed_share(robust) < changed_share(published)
    assert published.validation is None


@pytest.mark.parametrize("method", ["live", "logistic"])
def test_meaningless_labels_leave_the_tissue_uncertain(cases, unseen, method):
    # Each specimen gets the outlines of another patient's tumor.
    outlines = [np.roll(case.mask, (30, 50), (0, 1)) == 1 for case in cases[2::3]]
    shuffled = [
        replace(case, mask=np.where(case.mask < 2, outlines[(n // 3 + 1 + n % 3) % 8], 2))
        for n, case in enumerate(cases)
    ]
    model = hs.train(shuffled, method, labels=LABELS, steps=150)
    result = model.classify(*unseen[:3])
    assert np.mean(result.reasons[unseen[3].truth < 2] == hs.Reason.UNCERTAIN) > 0.7
    assert "little better than chance" in result.verdict[-2].message


def test_a_cohort_that_separates_cleanly_leaves_nothing_uncertain(random):
    def specimen(truth):
        own = 0.4 * np.exp(random.normal(0, 0.02) * WAVELENGTHS / 900)[:, None, None]
        dip = np.exp(-(((WAVELENGTHS - 700) / 40) ** 2))[:, None, None] * truth
        return hs.Cube(own * (1 - 0.3 * dip) * random.normal(1, 0.02, dip.shape), WAVELENGTHS)

    halves = np.arange(40) // 20 * np.ones((40, 1))
    cases = [hs.Case(str(n), specimen(halves), halves) for n in range(8)]
    model = hs.train(cases, "logistic")
    assert model.validation.auc > 0.999
    for truth in (halves, 0 * halves, 0 * halves + 1):
        assert np.mean(model.classify(specimen(truth)).mask == truth) > 0.99


def test_few_patients_are_not_validated_and_say_so(cases, unseen):
    model = hs.train(cases[:9], "lda", labels=LABELS)
    summary = model.classify(*unseen[:3]).summary()
    assert model.validation is summary["model"]["validation"] is None
    assert "not validated" in summary["verdict"][-1]["message"]


def test_the_figures_are_scikit_learns_with_every_patient_weighing_the_same(random):
    scored = []
    for patient, size in enumerate((300, 3000, 900, 2000, 500, 700)):
        is_tumor = random.random(size) < 0.3
        scores = 1 / (1 + np.exp(random.normal(1.5 - 3 * is_tumor, 1.5)))
        scored.append(Scored(str(patient), False, is_tumor, scores.round(2)))
    y, scores = (np.concatenate(part) for part in list(zip(*scored, strict=True))[2:])
    weights = np.concatenate([1 / np.bincount(s.is_tumor)[1 * s.is_tumor] for s in scored])
    found = validation_of(scored, 0.5)
    assert found.auc == pytest.approx(metrics.roc_auc_score(y, scores, sample_weight=weights))
    recalls = metrics.recall_score(y, scores >= 0.5, average=None, sample_weight=weights)
    assert [found.specificity, found.sensitivity] == pytest.approx(recalls)
    low, high = found.doubt
    for wrong, own in ((scores < low, y), (scores >= high + 1e-9, ~y)):
        assert WRONG_SHARE / 5 < np.average(wrong[own], weights=weights[own]) <= WRONG_SHARE
