"""What `compare` times, in whichever checkout is on the path. It reads a name, and prints seconds.

A workload is a function that prepares, and returns the work to be timed.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import httpx

import hypersweep as hs

COMMAND = [sys.executable, "-m", "hypersweep"]
TOKEN = "benchmark"
held = ExitStack()


def paths(kind="usual"):
    return [f"../{kind}/{role}.hdr" for role in ("raw", "white", "dark")]


def opened(kind="usual"):
    return [hs.read_cube(path) for path in paths(kind)]


@cache
def loaded(kind):
    return [cube.load() for cube in opened(kind)]


@cache
def model(method="live", cohort="patients", **options):
    steps = {"live": 600, "patch-cnn": 60}.get(method)
    trained = hs.train(f"../{cohort}/cohort.csv", method, steps=steps, **options)
    trained.warm_up()
    return trained


def pushed(stream, raw, bands):
    for band in bands:
        stream.push(raw.wavelengths[band], raw.data[band])
    return stream


def last_frame(method):
    raw, white, dark = loaded("usual")
    stream = pushed(model(method).stream(white, dark), raw, range(90))
    return lambda: pushed(stream, raw, [90]).finish()


def every_frame():
    trained, (raw, white, dark) = model(), loaded("usual")
    return lambda: pushed(trained.stream(white, dark), raw, range(91)).finish()


def on_files(name, kind):
    work = hs.calibrate if name == "calibrate" else model().classify
    return lambda: work(*opened(kind))


def from_file(suffix):
    (raw, white, dark), trained = opened(), model()
    hs.write_cube(raw, path := f"out/raw.{suffix}")
    return lambda: trained.classify(hs.read_cube(path), white, dark)


def command(line):
    model().save("model.onnx")
    return partial(subprocess.run, [*COMMAND, *line.split()], check=True, capture_output=True)


def started(*arguments):
    """A command that serves, and its first line."""
    environment = os.environ | {"HYPERSWEEP_TOKEN": TOKEN}
    process = subprocess.Popen(
        [*COMMAND, *arguments], stdout=subprocess.PIPE, text=True, env=environment
    )
    held.enter_context(process)
    held.callback(process.terminate)
    return process.stdout.readline()


@cache
def service():
    model().save("model.onnx")
    url = started("serve", "--model", "model.onnx", "--port", "0").split()[2]
    client = held.enter_context(hs.Client(url, TOKEN))
    capture = client.import_capture(*paths(), subject="p").id
    client.set_labels(capture, [{"label": "tumor", "points": [(1, 1), (900, 1), (500, 900)]}])
    headers = {"Authorization": f"Bearer {TOKEN}"}
    http = held.enter_context(httpx.Client(base_url=url, headers=headers, trust_env=False))
    return client, http, capture, client.reclassify(capture).id


def rest(work):
    client, _, capture, _ = service()
    return partial(work, client, capture)


def fetch(path):
    _, http, capture, result = service()
    return lambda: http.get(path.format(capture=capture, result=result)).raise_for_status()


def remote_stream(client, capture):
    with client.stream(*paths()[1:]) as stream:
        pushed(stream, loaded("usual")[0], range(91)).finish()


@cache
def rig():
    started("simulate", "rig", "-o", "rig.toml")
    Path("rig.toml").write_text("reference_frames = 1\n" + Path("rig.toml").read_text())
    ready = held.enter_context(hs.open_rig("rig.toml", "rig-data"))
    for role in ("white", "dark"):
        ready.capture(role, model=model("logistic", bands=16))
    return ready


def evaluation(cohort, methods, **options):
    return partial(hs.evaluate, f"../{cohort}/cohort.csv", methods, **options)


CLASSIFY = "classify {} --white {} --dark {} --model model.onnx".format(*paths())
WORKLOADS = {
    **{
        f"Cube to mask, `{method}`": lambda m=method: partial(model(m).classify, *loaded("usual"))
        for method in ("live", "superpixel-svm", "logistic", "patch-cnn")
    },
    **{f"Last frame, `{m}`": partial(last_frame, m) for m in ("live", "superpixel-svm")},
    "Tiny cube to mask": lambda: partial(model("live", "few").classify, *loaded("tiny")),
    "Stream, every frame": every_frame,
    "`for_patient`": lambda: partial(model().for_patient, *loaded("usual")),
    **{
        f"`{name}`, {kind} files": partial(on_files, name, kind)
        for name in ("classify", "calibrate")
        for kind in ("usual", "float")
    },
    **{
        f"Write `.{s}`": lambda s=s: partial(hs.write_cube, opened()[0], f"out/raw.{s}")
        for s in ("ome.tif", "ome.zarr", "npz", "mat")
    },
    **{f"Classify `.{s}`": partial(from_file, s) for s in ("ome.tif", "ome.zarr", "npz", "mat")},
    "Command `--help`": partial(command, "--help"),
    "Command `info`": partial(command, f"info {paths()[0]}"),
    "Command `classify` to a mask": partial(command, f"{CLASSIFY} -o out/mask.png"),
    "Command `classify` to a folder": partial(command, f"{CLASSIFY} -o out"),
    "Command `label`": partial(command, "label ../usual/gfp.png -o out/truth.png"),
    "REST `classify`": partial(rest, lambda client, _: client.classify(*paths())),
    "REST stream": partial(rest, remote_stream),
    "REST `reclassify`": partial(rest, lambda client, capture: client.reclassify(capture)),
    "REST `spectrum`": partial(rest, lambda client, capture: client.spectrum(capture, [(99, 99)])),
    "REST `download_cube`": partial(rest, lambda c, capture: c.download_cube(capture, "out/a.npz")),
    "REST `download_cohort`": partial(rest, lambda client, _: client.download_cohort("out/a.zip")),
    "REST `import_capture`": partial(rest, lambda client, _: client.import_capture(*paths())),
    "REST list of captures": partial(fetch, "/v1/captures"),
    "REST mask": partial(fetch, "/v1/results/{result}/mask"),
    "REST score picture": partial(fetch, "/v1/results/{result}/score.png"),
    "REST color picture": partial(fetch, "/v1/captures/{capture}/image"),
    "Sweep of 16 bands": lambda: partial(rig().capture, model=model("logistic", bands=16)),
    **{
        f"Train `{method}`, {cohort}": lambda m=method, c=cohort: partial(
            hs.train, f"../{c}/cohort.csv", m
        )
        for method, cohort in (
            ("superpixel-svm", "few"),
            ("superpixel-svm", "mice"),
            ("logistic", "mice"),
            ("live", "patients"),
        )
    },
    "Evaluate, few": partial(evaluation, "few", ["superpixel-svm", "logistic"]),
    "Evaluate, leaving one mouse out": partial(evaluation, "mice", "superpixel-svm"),
    "Evaluate, two methods": partial(evaluation, "mice", ["superpixel-svm", "logistic"], folds=4),
    "Command `evaluate`": partial(
        command, "evaluate ../mice/cohort.csv --method superpixel-svm -o out"
    ),
}

if __name__ == "__main__":
    with held:
        print(json.dumps(list(WORKLOADS)), flush=True)
        for line in sys.stdin:
            shutil.rmtree("out", ignore_errors=True)
            work = WORKLOADS[line.strip()]()
            os.sync()
            began = time.perf_counter()
            work()
            print(time.perf_counter() - began, flush=True)
