"""A lab's other work, through each interface: capturing, training, and a store that fills up."""

import shutil
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np

import hypersweep as hs
from acquisition.sweeps.request import SweepRequest
from benchmarks.common import FULL, ms, peak_mb, run, side_by_side, timed
from benchmarks.features import service
from benchmarks.inputs import TEN_TIMES
from benchmarks.service import TOKEN, serving
from tests.support.processes import COMMAND, simulated_rig
from tests.support.studio import LABELS, Studio

# Frame shape, nm between bands from 450 to 900, and ms to read a frame out.
RIGS = [((33, 47), 75, 8), (FULL, 5, 72), ((377, 403), 2, 8), (TEN_TIMES, 75, 720)]
# Patients, frame shape and wavelengths.
COHORTS = [
    (4, "33x47", "450:900:75"),
    (11, "390x435", "450:890:2"),
    (4, "377x403", "450:945:0.6"),
    (110, "390x435", "450:890:2"),
]
STORES = (10, 300, 3000)


def once(work):
    started = time.perf_counter()
    work()
    return ms(1e3 * (time.perf_counter() - started))


def capturing(shape, step_nm, readout_ms):
    wavelengths = np.arange(450, 901, step_nm)
    cases = Studio((104, 139), wavelengths).cases(range(6), ["interface"])
    (model := hs.train(cases, labels=LABELS, steps=300)).save("model.onnx")
    size = "{}x{}".format(*shape)
    with simulated_rig(".", "--size", size, "--readout-ms", readout_ms) as path:
        path.write_text("reference_frames = 1\n" + path.read_text())
        yield "`doctor`", timed(lambda: run("doctor", "--rig", path))
        with hs.open_rig(path) as rig:
            yield "White, finding its exposures", once(lambda: rig.capture("white", model=model))
            yield "Dark", once(lambda: rig.capture("dark"))
            rig.capture(model=model)  # Loads the references, as a day's first capture does.
            limit = rig.prepare(SweepRequest(), model).seconds
            yield "The rig's limit for a specimen", ms(1e3 * limit)
            yield "Python, to a mask", timed(lambda: rig.capture(model=model))
        options = ["--rig", path, "--model", "model.onnx"]
        yield "Command line, to a result folder", timed(lambda: run("capture", "raw", *options))
        with (
            serving([*COMMAND, "serve", *options, "--port", 0]) as (url, _),
            hs.Client(url, TOKEN) as client,
        ):
            yield "REST, to a stored result", timed(client.sweep)
            yield "REST, a live frame", timed(lambda: client.preview(600))


def training(patients, size, wavelengths):
    options = ["--patients", patients, "--size", size, "--wavelengths", wavelengths]
    yield "`simulate cohort`", once(lambda: run("simulate", "cohort", *options, "-o", "cohort"))
    cohort = "cohort/cohort.csv"
    for method in ("superpixel-svm", "logistic", "live"):
        yield f"`hs.train`, `{method}`", timed(lambda m=method: hs.train(cohort, m))
    train = ["train", cohort, "--method", "superpixel-svm", "-o", "out/model.onnx"]
    yield "`train`, `superpixel-svm`", timed(lambda: run(*train))
    methods = ["superpixel-svm", "logistic"]
    yield "`hs.evaluate`, both, four folds", timed(lambda: hs.evaluate(cohort, methods, folds=4))
    evaluate = ["evaluate", cohort, "--method", *methods, "--folds", 4, "-o", "out"]
    peaks = []
    yield "`evaluate`, with its report", once(lambda: peaks.append(peak_mb(*evaluate)))
    yield "Peak memory of that", f"{peaks[0]:.0f} MB"


def storing(count):
    """Copies of one labelled capture with a result, under other IDs."""
    studio = Studio((33, 47), np.linspace(450, 900, 91))
    hs.train(studio.cases(range(4)), "logistic", labels=LABELS).save("model.onnx")
    outlines = [{"label": "tumor", "points": [(1, 1), (30, 1), (15, 30)]}]
    with service() as (data, _, client):
        first = client.import_capture(*studio.capture(500)[:3], subject="p").id
        client.set_labels(first, outlines)
        client.reclassify(first)
        for path in list(data.glob(f"*/{first}*")):
            for number in range(1, count):
                _copy_as(path, first, f"{first[:-6]}{number:06x}")
        (data / "labelled-cohort.csv").unlink()  # The next label lists every capture anew.
        yield "`captures`, all", timed(lambda: list(client.captures()))
        yield "`captures`, the first 200", timed(lambda: next(client.captures()))
        yield "`reclassify`", timed(lambda: client.reclassify(first))
        yield "`set_labels`", timed(lambda: client.set_labels(first, outlines))
        yield "`delete_capture`", once(lambda: client.delete_capture(first))


def _copy_as(path, old_id, new_id):
    copy = path.with_name(path.name.replace(old_id, new_id))
    if path.is_file():
        shutil.copy(path, copy)
        return
    copy.mkdir()
    for name in {".zattrs", "summary.json"} & {file.name for file in path.iterdir()}:
        Path(copy, name).write_text(Path(path, name).read_text().replace(old_id, new_id))


def measured(measure, inputs):
    columns = []
    for arguments in inputs:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            columns.append(list(measure(*arguments)))
    return columns


def rig_features():
    headings = [f"{rows} x {cols} x {450 // step + 1}" for (rows, cols), step, _ in RIGS]
    return side_by_side("Capturing", headings, measured(capturing, RIGS))


def cohort_features():
    headings = []
    for patients, size, wavelengths in COHORTS:
        first, last, step = map(float, wavelengths.split(":"))
        headings.append(
            f"{patients} of {size.replace('x', ' x ')} x {(last - first) / step + 1:.0f}"
        )
    return side_by_side("Cohort", headings, measured(training, COHORTS))


def store_features():
    headings = [f"{count:,} captures" for count in STORES]
    return side_by_side("REST", headings, measured(storing, zip(STORES)))
