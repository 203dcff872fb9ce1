"""Classes are data: scores, labels and sampling take any number of them."""

import numpy as np
import onnx
import pytest

import hypersweep as hs
from acquisition.annotations.classes import NO_CLASS, Classes
from acquisition.annotations.ground_truth import Truth
from inference.features.base import draw
from inference.measuring.blocks import block_labels, region_labels
from inference.models import model_file
from tests.support.helpers import WAVELENGTHS, without_doubt

THREE = Classes(["mucosa", "fat", "tumor"])


def with_fat(model):
    """The model with its normal share divided, a quarter to mucosa and the rest to fat."""
    graph = onnx.load_from_string(model.content)
    for node in graph.graph.node:
        node.output[:] = ["tumor" if name == "score" else name for name in node.output]
    extra = onnx.parser.parse_graph(
        """three (float[n] tumor) => (float[n] score) {
        last_axis = Constant<value_ints = [-1]>()
        slopes = Constant<value_floats = [-0.25, -0.75, 1.0]>()
        offsets = Constant<value_floats = [0.25, 0.75, 0.0]>()
        column = Unsqueeze(tumor, last_axis)
        sloped = Mul(column, slopes)
        score = Add(sloped, offsets) }"""
    )
    graph.graph.node.extend(extra.node)
    graph.graph.output[0].type.tensor_type.ClearField("shape")
    del graph.graph.value_info[:]
    card = model.card.model_copy(update={"classes": THREE})
    return hs.Model(model_file.serialize(graph.SerializeToString(), card))


@pytest.mark.parametrize("method", ["live", "superpixel-svm", "pca-svm", "pixel-svm", "lda"])
def test_a_third_class_has_its_own_scores_and_leaves_the_mask_alone(trained, unseen, method):
    (raw, white, dark, _), model = unseen, without_doubt(trained(method))
    two, model = model.classify(raw, white, dark), with_fat(model)
    three = model.classify(raw, white, dark)
    assert set(two.mask.flat) == {0, 1, 2}
    assert model.classes == ("mucosa", "fat", "tumor")
    np.testing.assert_array_equal(three.mask, two.mask)
    np.testing.assert_array_equal(two.class_map, np.array([0, 1, 255])[two.mask])
    is_plain = ~np.isclose(two.score, 0.5)  # A clean-up moves only the tumor's score.
    np.testing.assert_array_equal(
        three.class_map[is_plain], np.array([1, 2, 255])[two.mask][is_plain]
    )
    expected = [(1 - two.score) / 4, (1 - two.score) * 3 / 4, two.score]
    np.testing.assert_allclose(
        three.class_scores[:, is_plain], np.array(expected)[:, is_plain], atol=1e-5
    )
    stream = model.stream(white, dark)
    for nm, frame in zip(WAVELENGTHS, raw.data, strict=True):
        stream.push(nm, frame)
    assert stream.peek().class_scores.shape == (3, 103, 139)
    np.testing.assert_array_equal(stream.finish().class_map, three.class_map)
    nothing = model.classify(hs.Cube(np.zeros((31, 9, 9)), WAVELENGTHS))
    assert (nothing.class_map == 255).all()


def test_blocks_and_regions_take_the_commonest_class_if_mostly_labelled(random):
    class_map = random.choice([0, 1, 2, NO_CLASS], (40, 60), p=[0.17, 0.17, 0.17, 0.49])
    blocks = class_map.reshape(8, 5, 12, 5).swapaxes(1, 2).reshape(96, 25)
    expected = [np.bincount(own)[:3].argmax() if (own < 3).sum() > 12 else 255 for own in blocks]
    assert set(expected) == {0, 1, 2, 255}
    truth = Truth(class_map.astype(np.uint8), THREE)
    regions = np.arange(96).reshape(8, 12).repeat(5, 0).repeat(5, 1)
    assert block_labels(truth).ravel().tolist() == expected
    assert region_labels(truth, regions, 96).tolist() == expected


def test_a_sample_is_as_even_as_the_classes_allow():
    labels = np.repeat(np.array([0, 1, 2, NO_CLASS], np.uint8), [500, 10, 200, 300])
    assert np.bincount(labels[draw(labels, 90)]).tolist() == [40, 10, 40]


@pytest.mark.parametrize("names", [["normal", "fat"], ["tumor", "fat"], ["fat", "tumor", "fat"]])
def test_classes_need_tumor_after_a_normal_tissue(names):
    with pytest.raises(hs.InputError, match="include tumor"):
        Classes(names)


def test_a_result_lists_its_layers(model, unseen):
    result = model.classify(*unseen[:3])
    assert list(result.layers) == ["mask", "score", "class_scores", "class_map", "reasons"]
    assert "overlay" not in result.layers
    np.testing.assert_array_equal(result.layers["score"], result.score)
