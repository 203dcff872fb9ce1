"""The report's pictures, each as a data URI."""

import base64
import io

import numpy as np
from matplotlib.figure import Figure

from acquisition.annotations.masks import PALETTE
from acquisition.arrays.lazy import Array
from acquisition.cube import SIMULATED_NOTICE
from inference.cohorts.case import Case
from inference.cohorts.cohort import Cohort
from inference.evaluation.metrics import ROC_POINTS
from inference.evaluation.results import Evaluation
from inference.evaluation.scoring import thumbnail
from inference.features.superpixels import Superpixels
from inference.measuring.one_pass import measure
from inference.measuring.superpixels import guide_image
from inference.models.model_file import ModelCard
from inference.results.png import as_png

LINE_STYLES = ("-", "--", "-.", ":")


def roc_curves(evaluation: Evaluation) -> str:
    figure = Figure((5.2, 4.6), layout="constrained")
    axes = figure.add_subplot(
        xlabel="1 - specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1.01)
    )
    axes.plot((0, 1), (0, 1), color="0.8", linewidth=1)
    for number, method in enumerate(evaluation.methods):
        curves = [s.roc for s in evaluation.scores if s.method == method and s.roc is not None]
        mean = np.mean(curves, axis=0) if curves else np.full_like(ROC_POINTS, np.nan)
        axes.plot(ROC_POINTS, mean, LINE_STYLES[number % 4], label=f"{method} (n = {len(curves)})")
    axes.legend(loc="lower right", frameon=False)
    return _figure_uri(
        figure, "Mean ROC" + " (optimistic split)" * evaluation.optimistic, evaluation.simulated
    )


def class_spectra(cohort: Cohort, spectra: Array, labels: Array) -> str:
    figure = Figure((6.4, 4.6), layout="constrained")
    axes = figure.add_subplot(xlabel="Wavelength (nm)", ylabel="Reflectance")
    colors = cohort.classes.mask_of(np.array(cohort.classes.indices))
    for label, name in enumerate(cohort.classes):
        mean, sd = spectra[labels == label].mean(axis=0), spectra[labels == label].std(axis=0)
        color = "#{:02x}{:02x}{:02x}".format(*PALETTE[colors[label]])
        axes.plot(cohort.wavelengths, mean, LINE_STYLES[label % 4], color=color, label=name.title())
        axes.fill_between(
            cohort.wavelengths, mean - sd, mean + sd, color=color, alpha=0.2, linewidth=0
        )
    axes.legend(frameon=False)
    return _figure_uri(figure, "Block spectra, mean ± SD", cohort.simulated)


def specimen_panels(case: Case, card: ModelCard) -> dict[str, str]:
    assert isinstance(card.features, Superpixels)
    frames = case.open().frames(np.array(card.wavelengths), card.scale)
    measured = measure(frames, card.features.weights(len(card.wavelengths)))
    measured, screening = card.tissue.apply(measured)
    valid = thumbnail(measured.reasons) == 0
    first, second = (
        (255 * guide_image(image, valid).clip(0)).astype(np.uint8)
        for image in thumbnail(card.features.images(measured, screening))
    )
    labels = thumbnail(card.features.segment(measured, screening)[0].image())
    edges = (labels != np.roll(labels, 1, axis=0)) | (labels != np.roll(labels, 1, axis=1))
    outlined = np.where(
        (edges & valid)[..., None], (first[..., None] // 2 + (0, 90, 127)), first[..., None]
    )
    pictures = {
        "Component 1": first,
        "Component 2": second,
        "Superpixels": outlined.astype(np.uint8),
    }
    truth = thumbnail(case.truth(frames.shape).mask)
    uris = {name: _picture_uri(picture, card.simulated) for name, picture in pictures.items()}
    return uris | {"Truth": mask_picture(truth, card.simulated)}


def mask_picture(mask: Array, simulated: bool) -> str:
    return _picture_uri(np.array(PALETTE, np.uint8)[mask], simulated)


def _picture_uri(picture: Array, simulated: bool) -> str:
    return _uri(as_png(picture, simulated))


def _figure_uri(figure: Figure, title: str, simulated: bool) -> str:
    figure.suptitle(title + f": {SIMULATED_NOTICE}" * simulated, fontsize=11)
    figure.savefig(content := io.BytesIO(), format="png", dpi=110)
    return _uri(content.getvalue())


def _uri(content: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(content).decode()
