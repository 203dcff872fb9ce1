import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

import hypersweep as hs
from acquisition.rig.rig_file import read_rig_file
from simulators.devices.bench import Bench
from tests.acquisition.test_drivers import DEMO_CAMERA
from tests.support.faults import check_against_scene
from tests.support.helpers import STUDIO
from tests.support.processes import cli, simulated_rig
from tests.support.yardsticks import dice


@pytest.fixture
def files(unseen, model, tmp_path):
    for name, cube in zip(("raw", "white", "dark"), unseen, strict=False):
        hs.write_cube(cube, tmp_path / f"{name}.hdr")
    model.save(tmp_path / "model.onnx")
    return ["--white", "white.hdr", "--dark", "dark.hdr", "--model", "model.onnx"]


def imported_by(code, cwd=None):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules, file=sys.stderr)"
    return set(
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True, cwd=cwd
        ).stderr.split()
    )


def test_help_imports_nothing_heavy_and_serving_needs_no_training_library(trained, tmp_path):
    assert not imported_by("from hypersweep.cli import app; app(['--help'])") & {
        "numpy",
        "pydantic",
        "rich",
    }
    trained("live").save(tmp_path / "live.onnx")
    code = "import server.app, hypersweep as hs; hs.open_rig; hs.load_model('live.onnx').warm_up()"
    assert not imported_by(code, tmp_path) & {
        "onnx",
        "torch",
        "sklearn",
        "matplotlib",
        "simulators",
    }


def test_every_public_name_resolves():
    assert [getattr(hs, name).__name__ for name in hs.__all__] == hs.__all__


def test_the_demo(tmp_path):
    assert "SIMULATED" in cli("demo", "--once", "--size", "260x348", "-o", tmp_path)
    with Image.open(tmp_path / "mask.png") as mask, Image.open(tmp_path / "truth.png") as truth:
        assert dice(np.asarray(mask), np.asarray(truth)) > 0.7
    assert hs.read_cube(tmp_path / "cube.npz").simulated


@pytest.mark.parametrize(
    ("step", "options"), [(5, []), (2, ["--visa", "--filter", "kurios", "--no-shutter"])]
)
def test_doctor_and_captures_against_a_rig_in_another_process(tmp_path, step, options):
    with simulated_rig(
        tmp_path, "--size", "48x64", "--speed", 100, "--range", "500:650", *options
    ) as rig:
        assert "500-650 nm" in cli("doctor", "--rig", rig)
        assert "no white reference" in cli("capture", "raw", "--rig", rig, ok=False)
        cli("capture", "white", "--rig", rig, "--step", step)
        if options:
            assert "lens cap" in cli("capture", "dark", "--rig", rig, input="", ok=False)
        cli("capture", "dark", "--rig", rig, "--step", step, input="\n")
        capture = cli("capture", "raw", "--rig", rig, "--step", step).splitlines()[-1]
    cube = hs.read_cube(capture)
    assert len(cube.wavelengths) == 1 + 150 // step
    check_against_scene(cube, Bench((48, 64)).scene)
    assert "FAULT" in cli("doctor", "--rig", rig, ok=False)


def test_doctor_with_micromanagers_demo_camera(simulated, tmp_path):
    keys = {name: str(value) for name, value in DEMO_CAMERA.items() if name != "properties"}
    camera = "".join(
        f"{name} = '{value}'\n" for name, value in {"driver": "micromanager", **keys}.items()
    )
    (tmp_path / "rig.toml").write_text(
        simulated.rig_file().partition("[camera]")[0] + f"[camera]\n{camera}"
    )
    assert "DemoCamera DCam" in cli("doctor", "--rig", tmp_path / "rig.toml")


def test_a_batch_goes_on_past_a_bad_cube_and_resumes(files, model, unseen, tmp_path):
    for folder in ("01", "02"):
        (tmp_path / folder).mkdir()
        shutil.copy(tmp_path / "raw.hdr", tmp_path / folder)
    shutil.copy(tmp_path / "raw.img", tmp_path / "02")
    command = ["classify", "01/raw.hdr", "02/raw.hdr", *files, "-o", "out"]

    def skipped():
        lines = cli(*command, cwd=tmp_path).splitlines()
        return [line.endswith("done already") for line in lines if line.startswith("out")]

    assert "1 of 2 cubes failed" in cli(*command, ok=False, cwd=tmp_path)
    expected = model.classify(*unseen[:3])
    np.testing.assert_array_equal(
        tifffile.imread(tmp_path / "out/02/raw/score.tif"), expected.score
    )
    summary = json.loads((tmp_path / "out/02/raw/summary.json").read_text())
    assert summary["simulated"]
    assert summary["regions"] == expected.regions()
    assert sum(summary["not_assessed_reasons"].values()) == pytest.approx(
        np.mean(expected.mask == 2)
    )
    shutil.copy(tmp_path / "raw.img", tmp_path / "01")
    assert skipped() == [
        False,
        True,
    ]
    with (tmp_path / "02/raw.img").open("r+b") as file:
        file.write(b"\1")
    assert skipped() == [
        True,
        False,
    ]


def test_no_command_writes_over_its_inputs_or_a_drawn_mask(files, tmp_path):
    Image.new("L", (3, 3)).save(tmp_path / "drawn.png")
    cli("label", "drawn.png", "--threshold", 1, "-o", "truth.png", cwd=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for command in (
        ["convert", "raw.hdr", "raw.dat", "--overwrite"],
        ["calibrate", "raw.img", *files[:4], "-o", "white.hdr", "--overwrite"],
        ["classify", "raw.hdr", *files, "-o", "drawn.png"],
        ["classify", "raw.hdr", *files, "-o", "truth.png"],
    ):
        assert "another name" in cli(*command, ok=False, cwd=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_it_will_not_serve_a_network_in_the_clear(tmp_path):
    assert "unencrypted" in cli("serve", "--host", "0.0.0.0", ok=False, cwd=tmp_path)


def test_an_output_that_cannot_be_written_is_refused_before_the_work(tmp_path):
    (tmp_path / "taken").touch()
    for command in (
        ["evaluate", "none.csv", "-o", "taken"],
        ["train", "none.csv", "-o", "taken/a.onnx"],
    ):
        assert "taken is not a folder" in cli(*command, ok=False, cwd=tmp_path)


def test_a_batch_keeps_ground_truth_that_lies_where_its_results_would(files, tmp_path):
    (tmp_path / "raw").mkdir()
    Image.new("L", (3, 3)).save(truth := tmp_path / "raw/mask.png")
    before = truth.read_bytes()
    assert "ground truth" in cli("classify", "raw.hdr", *files, "-o", ".", ok=False, cwd=tmp_path)
    assert truth.read_bytes() == before


def test_errors_spell_options_as_flags(files, tmp_path):
    command = ["classify", "raw.hdr", *files[4:], "-o", "mask.png"]
    assert "--white and --dark" in cli(*command, ok=False, cwd=tmp_path)


def test_a_calibrated_normal_goes_with_a_raw_specimen(files, model, unseen, tmp_path):
    normal = hs.calibrate(*STUDIO.capture(100, "normal")[:3])
    hs.write_cube(normal, tmp_path / "normal.npz")
    references = [name.replace(".hdr", ".img") for name in files]
    references[1] = "{dir}/white.hdr"
    cli("classify", "raw.hdr", *references, "--normal", "normal.npz", "-o", "m.png", cwd=tmp_path)
    with Image.open(tmp_path / "m.png") as mask:
        np.testing.assert_array_equal(mask, model.for_patient(normal).classify(*unseen[:3]).mask)


def test_wavelengths_for_a_batch_do_not_overrule_a_file(files, unseen, tmp_path):
    np.save(tmp_path / "bare.npy", unseen[0].data[::-1])
    descending = ",".join(map(str, unseen[0].wavelengths[::-1]))
    command = ["classify", "bare.npy", "raw.hdr", *files, "--wavelengths", descending, "-o", "out"]
    assert "raw.hdr: It states its own wavelengths" in cli(*command, ok=False, cwd=tmp_path)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["bare"]


def test_the_simulated_rig_keeps_the_settings_in_its_file(tmp_path):
    with simulated_rig(tmp_path, "--size", "48x64") as rig:
        rig.write_text("reference_frames = 7\n" + rig.read_text())
    with simulated_rig(tmp_path, "--size", "48x64") as rig:
        assert read_rig_file(rig).settings.reference_frames == 7


def test_classifying_an_envi_file_loads_no_other_formats_library(files, tmp_path):
    command = ["classify", "raw.hdr", *files, "-o", "mask.png"]
    loaded = imported_by(f"from hypersweep.cli import app; app({command})", tmp_path)
    assert "onnxruntime" in loaded
    assert not loaded & {"h5py", "onnx", "shapely", "tifffile", "zarr"}


def test_results_of_another_cube_and_edited_outlines_are_kept(files, tmp_path):
    for seed, folder in enumerate("ab"):
        hs.write_cube(STUDIO.capture(seed)[0], tmp_path / folder / "cube.npz")
    cli("classify", "a/cube.npz", *files, "-o", "out", cwd=tmp_path)
    command = [*files, "-o", "out"]
    assert "another cube's" in cli("classify", "b/cube.npz", *command, ok=False, cwd=tmp_path)
    (tmp_path / "out/cube/regions.geojson").write_text("[]")
    (tmp_path / "out/cube/score.tif").unlink()
    assert "was edited" in cli("classify", "a/cube.npz", *command, ok=False, cwd=tmp_path)


def test_onnx_runtime_keeps_no_telemetry(files, tmp_path):
    (home := tmp_path / "home").mkdir()
    command = ["classify", "raw.hdr", *files, "-o", "mask.png"]
    # No other variable is passed on: it also stays quiet where it finds one of a CI service.
    cli(*command, cwd=tmp_path, env={"HOME": str(home), "PYTHONDONTWRITEBYTECODE": "1"})
    assert not list(home.rglob("*onnxruntime*"))


def test_after_warming_up_no_cube_needs_another_kernel(files, tmp_path):
    code = """
import gc, numpy as np, hypersweep as hs

def compiled():
    return sum(len(one.signatures) for one in gc.get_objects() if type(one) is kind)

from numba import njit
kind = type(njit(compiled))
model = hs.load_model("model.onnx")
model.warm_up()
warm = compiled()
cubes = [hs.read_cube(f"{name}.hdr").load() for name in ("raw", "white", "dark")]
by_pixel = [np.moveaxis(np.moveaxis(c.data, 0, 2).copy(), 2, 0) for c in cubes]
for given in (cubes, [hs.Cube(data, model.wavelengths) for data in by_pixel]):
    model.classify(*given).summary()
    model.classify(hs.calibrate(*given))
slid = np.stack([np.roll(frame, band // 4, axis=0) for band, frame in enumerate(cubes[0].data)])
assert model.classify(hs.Cube(slid, model.wavelengths), *cubes[1:]).motion
assert compiled() == warm > 10
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
