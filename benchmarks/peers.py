"""The same methods from stock libraries, and from the fastest library calls that we found."""

import warnings

import cv2
import numpy as np
import onnxruntime
from scipy import ndimage, special
from skimage.segmentation import slic
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

SUPERPIXELS = 1000


def numpy_reflectance(raw, white, dark):
    dark = dark.astype(np.float32)
    reflectance = raw - dark
    reflectance /= np.maximum(white - dark, 1)
    return reflectance


def components(reflectance, mean, axes):
    """Projects first and divides the two images after, which saves a pass over the cube."""
    weights = np.vstack([np.ones(len(mean)), axes]).astype(np.float32)
    total, *projected = np.tensordot(weights, reflectance, 1)
    return np.array(projected) / np.maximum(total, 1e-6) - (axes @ mean)[:, None, None].astype("f4")


def guide(image):
    low, high = np.percentile(image[::8, ::8], (0.5, 99.5))
    return np.clip((image - np.float32(low)) / np.float32(high - low), 0, 1)


def stock_superpixels(images):
    return slic(guide(images[0]), SUPERPIXELS, 0.1, channel_axis=None, start_label=0)


def means(labels, images):
    counts = np.maximum(np.bincount(labels.ravel()), 1)
    return np.stack([np.bincount(labels.ravel(), image.ravel()) / counts for image in images], 1)


def examples(labels, images, truth):
    votes = means(labels, [truth == 1, truth < 2])
    return means(labels, images)[votes[:, 1] > 0.5], (votes[:, 0] > votes[:, 1] / 2)[
        votes[:, 1] > 0.5
    ]


def fit_svm(x, y):
    return make_pipeline(StandardScaler(), SVC(class_weight="balanced", cache_size=500)).fit(x, y)


class SuperpixelPeers:
    """Trained on the same cubes as ours, and given our basis."""

    def __init__(self, cases, basis):
        from skl2onnx import to_onnx

        self.mean, self.axes = np.array(basis.mean), np.array(basis.axes)
        found = []
        for case in cases:
            reflectance = numpy_reflectance(case.cube.data, case.white.data, case.dark.data)
            images = components(reflectance, self.mean, self.axes)
            found.append(examples(stock_superpixels(images), images, case.mask))
        x, y = map(np.concatenate, zip(*found, strict=True))
        self.svm = fit_svm(x, y.astype(int))
        with warnings.catch_warnings(action="ignore"):
            graph = to_onnx(self.svm, x[:1].astype(np.float32), options={"zipmap": False})
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
        self.reflectance = None

    def stock(self, raw, white, dark):
        images = components(numpy_reflectance(raw, white, dark), self.mean, self.axes)
        labels = stock_superpixels(images)
        return ndimage.binary_fill_holes(self.svm.predict(means(labels, images))[labels])

    def tuned(self, raw, white, dark):
        if self.reflectance is None or self.reflectance.shape != raw.shape:
            self.reflectance = np.empty(raw.shape, np.float32)
        for band, out in enumerate(self.reflectance):
            opencv_reflectance(raw[band], white[band], dark[band], out)
        images = components(self.reflectance, self.mean, self.axes)
        size = round((raw[0].size / SUPERPIXELS) ** 0.5)
        segments = cv2.ximgproc.createSuperpixelSLIC(guide(images[0]), cv2.ximgproc.SLIC, size, 0.1)
        segments.iterate(10)
        segments.enforceLabelConnectivity()
        labels = segments.getLabels()
        classes = self.session.run(["label"], {"X": means(labels, images).astype(np.float32)})[0]
        mask = np.pad(classes.astype(np.uint8)[labels], 1)
        cv2.floodFill(mask, None, (0, 0), 2)
        return mask[1:-1, 1:-1] != 2


def opencv_reflectance(raw, white, dark, out=None):
    return cv2.divide(cv2.subtract(raw, dark), cv2.subtract(white, dark), out, dtype=cv2.CV_32F)


def patch_cnn(network, raw, white, dark):
    """OpenCV for the preprocessing, then PyTorch in its fastest layout."""
    import torch

    rows, cols = (size // 5 for size in raw.shape[1:])
    blocks = np.empty((len(raw), rows, cols), np.float32)
    intensity = np.zeros(raw.shape[1:], np.float32)
    for band in range(len(raw)):
        filtered = cv2.medianBlur(opencv_reflectance(raw[band], white[band], dark[band]), 3)
        cv2.accumulate(filtered, intensity)
        blocks[band] = cv2.resize(
            filtered[: rows * 5, : cols * 5], (cols, rows), interpolation=cv2.INTER_AREA
        )
    sample = intensity[::4, ::4]
    shape = sample.mean() ** 2 / sample.var()
    glare = intensity > special.gammainccinv(shape, 0.001) * sample.mean() / shape
    with torch.inference_mode():
        spectra = torch.from_numpy(blocks.reshape(len(raw), -1).T.copy())
        scores = torch.cat([network(batch) for batch in spectra.split(256)]).numpy()
    labels = (scores >= 0.5).astype(np.uint8).reshape(rows, cols)
    return np.where(
        glare, 2, cv2.resize(labels, glare.shape[::-1], interpolation=cv2.INTER_NEAREST)
    )
