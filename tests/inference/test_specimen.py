"""Corrections come between calibrating and summing, by every way in."""

import numpy as np
import pytest

import hypersweep as hs
from inference.calibration.corrections import BandGain
from inference.calibration.samples import Samples, band_limits
from inference.specimen import Specimen
from tests.support.helpers import WAVELENGTHS, without_doubt


def mirroring(read, wavelengths):
    """One that needs the calibrated frame, as aligning does."""

    def corrected(bands, rows):
        values = read(bands, rows).reflectance()[..., ::-1]
        return Samples.of_reflectance(values, band_limits(len(values), 1.5))

    return corrected


def test_a_gain_and_a_change_of_the_frames_reach_the_reflectance(unseen):
    gain = BandGain(np.array([450, 900]), np.array([0.5, 0.8]))
    plain = hs.calibrate(*unseen[:3]).data * np.linspace(0.5, 0.8, 31)[:, None, None]
    corrected = Specimen(*unseen[:3]).corrected(gain, mirroring).reflectance()
    np.testing.assert_allclose(corrected.data, plain[..., ::-1], rtol=1e-6)


@pytest.mark.parametrize("method", ["superpixel-svm", "lda"])
def test_classifying_and_streaming_see_the_corrected_frames(trained, unseen, method):
    raw, white, dark, _ = unseen
    model = without_doubt(trained(method))
    expected = model.classify(hs.Cube(hs.calibrate(raw, white, dark).data[..., ::-1], WAVELENGTHS))
    assert np.mean(expected.mask != model.classify(raw, white, dark).mask) > 0.1
    model.corrections = (mirroring,)
    stream = model.stream(white, dark)
    for nm, frame in zip(WAVELENGTHS, raw.data, strict=True):
        stream.push(nm, frame)
    for result in (model.classify(raw, white, dark), stream.finish()):
        np.testing.assert_array_equal(result.score, expected.score)
