"""Each page's `sh` and `python` examples, run in order beside the files that they name.

A release's examples are kept with its fixtures, and must run as long as today's do.
"""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from PIL import Image

import hypersweep as hs
from acquisition.rig.rig_file import read_rig_file
from simulators.captures import fluorescence
from tests.support.helpers import TOKEN, serving
from tests.support.studio import GRIDS, LABELS, Studio

ROOT = Path(__file__).parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for pattern in ("README.md", "docs/*.md", "tests/fixtures/*/examples/*.md")
    for page in ROOT.glob(pattern)
}


def examples(page, languages="sh|python"):
    return re.findall(rf"^```({languages})\n(.*?)^```", PAGES[page], re.S | re.M)


@pytest.fixture(scope="module")
def lab():
    studio = Studio((60, 80), GRIDS[91])
    return studio, hs.train(studio.cases(range(5)), "logistic", labels=LABELS)


@pytest.mark.skipif(sys.platform == "win32", reason="the examples are for a POSIX shell")
@pytest.mark.parametrize("page", [page for page in sorted(PAGES) if examples(page)])
def test_examples_run(page, lab, simulated, tmp_path):
    studio, model = lab
    *cubes, scene = studio.capture(100, "xenograft")
    for name, cube in zip(("raw", "white", "dark"), cubes, strict=True):
        hs.write_cube(cube, tmp_path / f"{name}.hdr")
    Image.fromarray(fluorescence(scene, studio.instrument)).save(tmp_path / "gfp.png")
    model.save(tmp_path / "model.onnx")
    (tmp_path / "rig.toml").write_text(simulated.rig_file(reference_frames=1))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "HYPERSWEEP_TOKEN": TOKEN, "no_proxy": "127.0.0.1"}
    with ExitStack() as held:
        url = ""
        if page.endswith("rest.md"):
            rig = held.enter_context(hs.open_rig(tmp_path / "rig.toml"))
            url = held.enter_context(serving(rig.store.folder.parent, rig, model))
        for language, code in examples(page):
            runner = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
            command = [*runner, code.replace("http://127.0.0.1:8000", url)]
            done = subprocess.run(
                command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
            )
            assert done.returncode == 0, code + done.stderr


@pytest.mark.parametrize("page", [page for page in sorted(PAGES) if page.endswith("rigs.md")])
def test_the_example_rig_file_is_valid(page, tmp_path):
    (tmp_path / "rig.toml").write_text(examples(page, "toml")[0][1])
    assert read_rig_file(tmp_path / "rig.toml").devices["camera"].options.properties == {"Gain": 1}
