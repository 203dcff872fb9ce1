from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import hypersweep as hs
from acquisition.arrays import lazy
from acquisition.wavelengths import spaced
from inference.training import classifiers
from inference.training.catalog import METHODS
from inference.training.export import ExportError
from tests.support.helpers import STUDIO, WAVELENGTHS
from tests.support.processes import in_this_process
from tests.support.studio import LABELS, SPECIMENS, Studio
from tests.support.yardsticks import dice, early_agreement, errors, forced

AS_PUBLISHED = [(method, {"as_published": True}) for method in ("superpixel-svm", "pca-svm")]
# The least AUC and balanced accuracy of the two that fit this tissue poorly.
WEAK_METHODS = {"tree": (0.8, 0.7), "lda": (0.65, 0.55)}
EVERY_MODEL = [(method, {}) for method in METHODS] + AS_PUBLISHED


def streamed(model, raw, white, dark, order):
    stream, buffer = model.stream(white=white, dark=dark), np.empty_like(raw.data[0])
    for band in order:
        buffer[:] = raw.data[band]
        stream.push(raw.wavelengths[band], buffer)
    return stream


@pytest.fixture(scope="module")
def new_patients():
    return [[STUDIO.capture(seed, specimen) for specimen in SPECIMENS] for seed in range(110, 130)]


@pytest.mark.parametrize(("method", "options"), EVERY_MODEL)
def test_every_method_saves_streams_and_finds_tumor(
    trained, unseen, tmp_path, random, monkeypatch, method, options
):
    trained(method, **options).save(tmp_path / "model.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    model, (*cubes, scene) = hs.load_model(tmp_path / "model.onnx"), unseen
    assert b"site-packages" not in model.content
    result = model.classify(*cubes)
    assert (result.mask.dtype, result.score.dtype, result.simulated) == (np.uint8, np.float32, True)
    is_uncertain = result.reasons == hs.Reason.UNCERTAIN
    np.testing.assert_array_equal(result.mask, np.where(is_uncertain, 2, forced(result)))
    np.testing.assert_array_equal(np.isnan(result.score), (result.reasons > 0) & ~is_uncertain)
    scored = (scene.truth < 2) & np.isfinite(result.score)
    least_auc, least_accuracy = WEAK_METHODS.get(method, (0.92, 0.65))
    assert roc_auc_score(scene.truth[scored], result.score[scored]) > least_auc
    assert balanced_accuracy_score(scene.truth[scored], forced(result)[scored]) > least_accuracy
    assert np.mean(result.mask[scene.truth == 2] == 2) > 0.995

    stream = streamed(model, *cubes, random.permutation(31))
    assert stream.peek().provisional
    np.testing.assert_array_equal(stream.finish().score, result.score)
    monkeypatch.setattr(lazy, "TILE_VALUES", 50_000)
    np.save(tmp_path / "bip", np.moveaxis(cubes[0].data, 0, 2).copy())
    from_file = model.classify(hs.read_cube(tmp_path / "bip.npy", WAVELENGTHS), *cubes[1:])
    np.testing.assert_array_equal(from_file.score, result.score)
    assert np.mean(forced(model.classify(hs.calibrate(*cubes))) == forced(result)) > 0.995


@pytest.mark.parametrize("method", ["live", "superpixel-svm", "pixel-svm", "logistic"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (7, 1), (33, 47)])
def test_odd_sizes_and_fields_with_no_tissue(trained, unseen, method, shape):
    spectrum = hs.calibrate(*unseen[:3]).data[:, 50, 70]
    for values, assessed in ((spectrum, True), (spectrum * 0, False), (spectrum * np.nan, False)):
        result = trained(method).classify(
            hs.Cube(values[:, None, None] * np.ones(shape), WAVELENGTHS)
        )
        assert result.mask.shape == shape
        assert np.isfinite(result.score).mean() == assessed
        assert assessed or result.summary()["not_assessed_share"] == 1


def test_other_grids_are_resampled_where_they_cover_the_model(trained):
    model, exact = trained("live"), STUDIO.capture(100)
    finer = Studio((103, 139), spaced(440, 950, 4)).capture(100)[:3]
    mask = model.classify(*finer).mask
    assert np.mean(mask == model.classify(*exact[:3]).mask) > 0.97
    np.testing.assert_array_equal(streamed(model, *finer, range(127, -1, -1)).finish().mask, mask)
    for wavelengths in (spaced(500, 950, 15), spaced(450, 900, 45)):
        with pytest.raises(hs.InputError, match="do not cover"):
            model.classify(*Studio((20, 20), wavelengths).capture(100)[:3])


def test_counts_without_references_are_refused(model, unseen):
    with pytest.raises(hs.InputError, match="`white` and `dark`"):
        model.classify(unseen[0])
    with pytest.raises(hs.InputError, match="not reflectance"):
        model.classify(hs.Cube(unseen[0].data, WAVELENGTHS))
    with pytest.raises(hs.InputError, match="not reflectance"):
        model.stream().push(450, unseen[0].data[0])


def test_a_stream_refuses_what_would_corrupt_it(model, unseen):
    stream, frame = streamed(model, *unseen[:3], range(30)), unseen[0].data[30]
    for work, cause in [
        (stream.finish, "900 nm did not arrive"),
        (lambda: stream.push(450, frame), "pushed already"),
        (lambda: stream.push(901, frame), "not one of"),
        (lambda: stream.push(900, frame[1:]), "has shape"),
    ]:
        with pytest.raises(hs.InputError, match=cause):
            work()
    stream.push(900, frame)
    np.testing.assert_array_equal(stream.finish().mask, model.classify(*unseen[:3]).mask)


def test_one_model_serves_many_threads(model):
    cubes = Studio((300, 400), WAVELENGTHS).capture(100)[:3]
    with ThreadPoolExecutor(6) as pool:
        first, *others = pool.map(lambda _: model.classify(*cubes).score, range(12))
    assert all(np.array_equal(first, other, equal_nan=True) for other in others)


def test_only_as_published_hides_a_second_tumor(trained):
    *cubes, _ = STUDIO.capture(104, "multifocal")
    assert len(trained("superpixel-svm", as_published=True).classify(*cubes).regions()) == 1
    assert len(trained("live").classify(*cubes).regions()) >= 3


@pytest.mark.parametrize("method", ["live", "superpixel-svm", "lda"])
def test_what_is_not_tissue_is_not_assessed(trained, method):
    studio = Studio((260, 348), WAVELENGTHS)
    for material in ("gauze", "metal", "drape", "ink"):
        raw, white, dark, scene = studio.capture(102, foreign=[material])
        result = trained(method).classify(raw, white, dark)
        assert np.mean(result.reasons[scene.material > 1] == hs.Reason.UNFAMILIAR) > 0.9
        assert np.mean(np.isnan(result.score[scene.truth < 2])) < 0.05
    other_lamp = (
        hs.calibrate(raw, white, dark).data * (1 + 0.25 * np.sin(WAVELENGTHS / 15))[:, None, None]
    )
    assert (
        trained(method)
        .classify(hs.Cube(other_lamp, WAVELENGTHS))
        .not_assessed()["unlike the training tissue"]
        > 0.95
    )


def test_live_beats_the_studies_and_a_patients_own_normal_helps(trained, new_patients):
    def error(method):
        return np.mean([errors(trained(method), specimens)[0] for specimens in new_patients])

    adapted = [
        errors(trained("live").for_patient(*STUDIO.capture(seed, "normal", take=1)[:3]), specimens)[
            0
        ]
        for seed, specimens in enumerate(new_patients, 110)
    ]
    assert np.mean(adapted) < error("live") < min(error("logistic"), error("superpixel-svm"))


def test_a_marked_region_adapts_the_model_and_is_saved_with_it(trained, unseen):
    *cubes, scene = unseen
    adapted = hs.Model(trained("logistic").for_patient(*cubes, region=scene.truth == 0).content)
    assert adapted.identity["adapted_to_patient"]
    assert dice(forced(adapted.classify(*cubes)), scene.truth) > 0.85
    with pytest.raises(hs.InputError, match="too little"):
        adapted.for_patient(*cubes, region=np.zeros((103, 139), bool))


def test_the_provisional_mask_is_nearly_the_final_one(trained, new_patients):
    assert (
        np.mean([early_agreement(trained("live"), *specimens[2][:3]) for specimens in new_patients])
        > 0.85
    )


def test_fewer_bands_and_a_chosen_sensitivity(trained, new_patients):
    short = trained("logistic", bands=8)
    assert len(short.wavelengths) == 8
    assert set(short.wavelengths) < set(WAVELENGTHS)
    assert np.mean([errors(short, specimens)[0] for specimens in new_patients]) < 0.3
    assert trained("lda", sensitivity=0.95).threshold < trained("lda", sensitivity=0.6).threshold


def test_a_wrong_export_fails(cases, monkeypatch):
    honest = classifiers.diagonal_lda
    monkeypatch.setattr(
        classifiers,
        "diagonal_lda",
        lambda x, y: replace(honest(x, y), export=honest(x, 1 - y).export),
    )
    with pytest.raises(ExportError, match="disagrees"):
        hs.train(cases, "lda", labels=LABELS)


@pytest.mark.parametrize(
    ("method", "options"), [("live", {}), ("patch-cnn", {"as_published": True})]
)
def test_an_interrupted_network_resumes_to_the_same_model(
    cases, unseen, tmp_path, monkeypatch, method, options
):
    monkeypatch.setattr("inference.training.networks.fitting.CHECKPOINT_EVERY_S", 0)
    monkeypatch.setattr("inference.training.finishing.run_apart", in_this_process)
    steps = []

    def train(stop_at=None):
        def progress(task, done, total):
            steps.extend([done] * (task == "Training"))
            if (task, done) == ("Training", stop_at):
                raise KeyboardInterrupt

        return hs.train(
            cases[:6],
            method,
            labels=LABELS,
            steps=6,
            checkpoints=tmp_path,
            progress=progress,
            **options,
        )

    unbroken = train()
    steps.clear()
    with pytest.raises(KeyboardInterrupt):
        train(stop_at=4)
    np.testing.assert_array_equal(
        train().classify(*unseen[:3]).score, unbroken.classify(*unseen[:3]).score
    )
    assert steps == [1, 2, 3, 4, 5, 6]
    assert not list(tmp_path.iterdir())


def test_without_torch_the_networks_name_the_extra(cases, monkeypatch):
    monkeypatch.setattr("inference.training.method.find_spec", lambda name: None)
    with pytest.raises(hs.InputError, match="'train' extra"):
        hs.train(cases)


def test_a_model_adapted_to_one_subject_refuses_another(model, unseen):
    raw, white, dark, _ = unseen
    mine, theirs = (hs.Cube(raw.data, raw.wavelengths, raw.info, subject=s) for s in ("Ab7", "c8"))
    adapted = model.for_patient(mine, white, dark)
    assert adapted.classify(mine, white, dark).model["adapted_to_patient"]
    with pytest.raises(hs.InputError, match="another subject's"):
        adapted.classify(theirs, white, dark)
    with pytest.raises(hs.InputError, match="another subject's"):
        adapted.stream(white, dark, info=theirs.info)
    assert b"Ab7" not in adapted.content


def test_lda_scores_still_rank_the_tissue(trained, unseen):
    score = trained("lda").classify(*unseen[:3]).score
    assert np.isin(score, (0, 1)).mean() < 0.001


def test_a_stream_refuses_the_mix_ups_that_classify_does(model, unseen):
    _, white, dark, _ = unseen
    stream = model.stream(white, dark)
    for nm, frame in zip(WAVELENGTHS, hs.calibrate(*unseen[:3]).data, strict=True):
        stream.push(nm, frame)
    with pytest.raises(hs.InputError, match="reflectance already"):
        stream.finish()


def test_saving_replaces_only_a_model(model, tmp_path):
    (header := tmp_path / "cube.hdr").write_text("ENVI")
    with pytest.raises(hs.InputError, match="not a model"):
        model.save(header)
    assert header.read_text() == "ENVI"
