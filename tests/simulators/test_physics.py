import csv

import numpy as np
import pytest

from simulators.instrument import FULL_WELL_ELECTRONS, OFFSET_COUNTS, Instrument
from simulators.optics import reflectance
from simulators.patients import patient
from simulators.scene import scene

NM = np.arange(450, 951, 10.0)


@pytest.fixture(scope="module")
def spectra():
    """(patients, normal or tumor, bands)."""
    views = [scene(patient(seed), shape=(40, 52)) for seed in range(60)]
    cubes = [np.stack([reflectance(view, nm) for nm in NM]) for view in views]
    return np.array(
        [
            [np.median(cube[:, view.truth == k], axis=1) for k in (0, 1)]
            for cube, view in zip(cubes, views, strict=True)
        ]
    )


def test_patients_differ_about_as_much_as_tumor_does(spectra):
    normal, tumor = np.log(spectra).transpose(1, 0, 2)
    between_patients = np.sqrt(2 * normal.var(axis=0).sum())
    tumor_effect = np.sqrt(((tumor - normal) ** 2).sum(axis=1).mean())
    assert 0.75 < between_patients / tumor_effect < 1.33


def test_tissue_looks_like_real_organs(spectra, real_data):
    rows = list(
        csv.DictReader(
            (real_data / "organ_mean_spectra/organ_mean_spectra.csv").read_text().splitlines()
        )
    )
    nm, mean = np.array(
        [
            [float(row["wavelength_nm"]), float(row["mean"])]
            for row in rows
            if row["species"] == "human"
        ]
    ).T
    real = np.interp(NM[5:], nm[:100], mean.reshape(-1, 100).mean(axis=0))
    assert np.corrcoef(real, spectra.mean(axis=(0, 1))[5:])[0, 1] > 0.97


@pytest.mark.parametrize("bits", [12, 16])
def test_the_sensor_has_shot_noise_and_saturates(bits):
    instrument = Instrument((200, 200), bits)
    first, second = (instrument.expose(1.0, 550, 8).astype(float) for _ in range(2))
    counts_per_electron = (2**bits - 1 - OFFSET_COUNTS) / FULL_WELL_ELECTRONS
    assert (first - second).var() / 2 == pytest.approx(
        (first.mean() - OFFSET_COUNTS) * counts_per_electron, rel=0.05
    )
    assert first[100, 100] > 1.3 * first[0, 0]
    assert (instrument.expose(1.0, 550, 100) == 2**bits - 1).all()
    assert np.median(instrument.expose(0.0, 550, 100)) == pytest.approx(OFFSET_COUNTS, abs=1)


def test_it_is_seeded():
    def frame(seed):
        return Instrument((30, 40), seed=seed).expose(
            reflectance(scene(patient(seed), shape=(30, 40)), 600), 600, 10
        )

    assert np.array_equal(frame(1), frame(1))
    assert not np.array_equal(frame(1), frame(2))
