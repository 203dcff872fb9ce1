"""Every feature on cubes, through Python, the command line and REST."""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from pathlib import Path

import httpx
import numpy as np
from PIL import Image

import hypersweep as hs
from benchmarks.common import ms, peak_mb, run, side_by_side, timed
from benchmarks.inputs import KINDS, write_inputs
from benchmarks.service import TOKEN, serving
from tests.support.processes import COMMAND

TRIPLE = ("raw.hdr", "white.hdr", "dark.hdr")
REFERENCES = "--white white.hdr --dark dark.hdr"
CLASSIFY = f"classify raw.hdr {REFERENCES} --model model.onnx"
CALIBRATE = f"calibrate raw.hdr {REFERENCES} -o out/cube.hdr"
IMPORTS = "import numba, onnxruntime, PIL.Image, pydantic.main, typer"
SUFFIXES = ("ome.tif", "ome.zarr", "npz", "mat")


def opened():
    return [hs.read_cube(name) for name in TRIPLE]


def push_all(stream):
    raw = hs.read_cube("raw.hdr")
    for nm, frame in zip(raw.wavelengths, raw.data, strict=True):
        stream.push(nm, frame)
    stream.finish()


def limits():
    buffer = bytearray(2**20)

    def read_all():
        for name in TRIPLE:
            with Path(name).with_suffix(".img").open("rb", 0) as file:
                while file.readinto(buffer):
                    pass

    yield "Read the three files", timed(read_all)
    yield "Copy the raw file", timed(lambda: shutil.copyfile("raw.img", "copy.img"))
    Path("copy.img").unlink()
    yield "Import the libraries", timed(lambda: subprocess.run([sys.executable, "-c", IMPORTS]))


def python():
    model, normal = hs.load_model("model.onnx"), np.asarray(Image.open("normal.png"))
    yield "`classify`", timed(lambda: model.classify(*opened()))
    yield "`for_patient`", timed(lambda: model.for_patient(*opened(), region=normal))
    yield "`stream`, every frame", timed(lambda: push_all(model.stream(*opened()[1:])))
    yield "`calibrate`", timed(lambda: hs.calibrate(*opened()))
    raw, white, dark = opened()
    for suffix in SUFFIXES:
        path = Path(f"out/raw.{suffix}")
        yield f"`write_cube` to `.{suffix}`", timed(lambda p=path: hs.write_cube(raw, p))
        yield "`classify` from that", timed_from(path, model, white, dark)


def timed_from(path, model, white, dark):
    if not path.exists():
        return ""
    with tempfile.TemporaryDirectory(dir=".") as folder:
        kept = path.rename(Path(folder, path.name))
        return timed(lambda: model.classify(hs.read_cube(kept), white, dark))


def command_line():
    for title, command in {
        "`info`": "info raw.hdr",
        "`info --stats`": "info raw.hdr --stats",
        "`convert` to `.ome.tif`": "convert raw.hdr out/cube.ome.tif",
        "`calibrate`": CALIBRATE,
        "`classify` to a mask": f"{CLASSIFY} -o out/mask.png",
        "`classify --normal-mask`": f"{CLASSIFY} --normal-mask normal.png -o out/mask.png",
        "`classify` to a folder": f"{CLASSIFY} -o out",
        "`label`": "label gfp.png -o out/truth.png",
    }.items():
        yield title, timed(lambda c=command: run(*c.split()))
    for title, command in {"`calibrate`": CALIBRATE, "`classify`": f"{CLASSIFY} -o out"}.items():
        shutil.rmtree("out", ignore_errors=True)
        yield f"Peak memory of {title}", f"{peak_mb(*command.split()):.0f} MB"


@contextmanager
def service():
    with tempfile.TemporaryDirectory(dir=".") as data:
        command = [*COMMAND, "serve", "--model", "model.onnx", "--data", data, "--port", 0]
        with serving(command) as (url, _), hs.Client(url, TOKEN) as client:
            yield Path(data), url, client


def rest():
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with service() as (_, url, client), httpx.Client(headers=headers, trust_env=False) as http:

        def stream():
            with client.stream(*TRIPLE[1:]) as remote:
                push_all(remote)

        def get(path):
            http.get(url + path, timeout=60).raise_for_status()

        yield "`classify`", timed(lambda: client.classify(*TRIPLE))
        yield "`stream`, every frame", timed(stream)
        yield "`import_capture`", timed(lambda: client.import_capture(*TRIPLE, subject="p"))
        kept, *others = (capture.id for capture in client.captures())
        for other in others:
            client.delete_capture(other)
        yield "`reclassify`", timed(lambda: client.reclassify(kept))
        result = client.capture(kept).results[0]
        yield "`mask`", timed(lambda: client.mask(result))
        yield "Mask as GeoJSON", timed(lambda: get(f"/v1/results/{result}/mask?format=geojson"))
        yield "Score picture", timed(lambda: get(f"/v1/results/{result}/score.png"))
        yield "Color picture", timed(lambda: get(f"/v1/captures/{kept}/image"))
        yield "One band's picture", timed(lambda: get(f"/v1/captures/{kept}/image?nm=600"))
        rows, cols = hs.read_cube("raw.hdr").shape[1:]
        triangle = [(1, 1), (cols - 1, 1), (cols / 2, rows - 1)]
        started = time.perf_counter()
        client.spectrum(kept, triangle[:1])
        yield "`spectrum`, a capture's first", ms(1e3 * (time.perf_counter() - started))
        yield "`spectrum` of half the field", timed(lambda: client.spectrum(kept, triangle))
        outlines = [{"label": "tumor", "points": triangle}]
        yield "`set_labels`", timed(lambda: client.set_labels(kept, outlines))
        yield "`download_cube`", timed(lambda: client.download_cube(kept, "out/cube.npz"))
        yield "`download_cohort`", timed(lambda: client.download_cohort("out/cohort.zip"))


INTERFACES = {"Limits": limits, "Python": python, "Command line": command_line, "REST": rest}


def cube_features():
    columns = {title: [] for title in INTERFACES}
    for kind in KINDS.values():
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            write_inputs(kind, Path(folder))
            for title, measure in INTERFACES.items():
                columns[title].append(list(measure()))
    return "\n\n".join(
        side_by_side(title, KINDS.values(), measured) for title, measured in columns.items()
    )
