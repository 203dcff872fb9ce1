import shutil

import numpy as np
import pytest

import hypersweep as hs
from inference.cohorts.cohort import open_cohort
from inference.cohorts.fluorescence import label_fluorescence
from simulators.captures import fluorescence
from tests.support.helpers import STUDIO

CLEAN = "patient,cube,white,dark,mask\na,a.npz,w.npz,d.npz,a.npy\nb,b.npz,w.npz,d.npz,b.npy\n"


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate("ab"):
        raw, white, dark, scene = STUDIO.capture(seed, "xenograft")
        hs.write_cube(raw, tmp_path / f"{name}.npz")
        np.save(tmp_path / name, scene.truth)
    hs.write_cube(white, tmp_path / "w.npz")
    hs.write_cube(dark, tmp_path / "d.npz")
    return tmp_path


def opened(folder, text, **options):
    (folder / "cohort.csv").write_bytes(text.encode())
    return open_cohort(folder / "cohort.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "sep=;\n" + CLEAN.replace(",", ";") + ";;;;\n",
        "Study 7\n\n"
        + CLEAN.replace(",", "\t").replace("patient", "Patient ID").replace("cube", " CUBE "),
        CLEAN.replace(",", ", ").replace("a.npz", '".\\a.npz"'),
        CLEAN.replace("\n", ",note\n"),
    ],
)
def test_as_spreadsheets_save_it(folder, text):
    cases = opened(folder, text).cases
    assert [(case.patient, case.cube.name, case.mask.name) for case in cases] == [
        ("a", "a.npz", "a.npy"),
        ("b", "b.npz", "b.npy"),
    ]


def test_all_problems_are_listed_at_once_by_line(folder):
    np.save(folder / "small", np.zeros((3, 3)))
    hs.write_cube(hs.read_cube(folder / "a.npz"), folder / "copy.hdr")
    rows = [
        "c,gone.npz,,,a.npy",
        "b,b.npz,d.npz,w.npz,small.npy",
        "A,a.npz,w.npz,d.npz,a.npy",
        "e,copy.hdr,w.npz,d.npz,a.npy",
        ",b.npz,,,b.npy",
    ]
    with pytest.raises(hs.InputError) as caught:
        opened(folder, CLEAN + "\n".join(rows))
    causes = [
        "line 4:.*no such file",
        "line 5:.*swapped.*3 x 3",
        "line 6:.*Spell",
        "line 7:.*same as that of patient 'a'",
        "line 8:.*patient cell",
    ]
    for cause in causes:
        caught.match(cause)


def test_masks_that_are_each_binary_but_not_alike_need_labels(folder):
    np.save(folder / "b", np.load(folder / "b.npy") * 2)
    with pytest.raises(hs.InputError, match=r"use 1, 2.*`labels`"):
        opened(folder, CLEAN)
    assert (
        opened(folder, CLEAN, labels="tumor=2,normal=1").cases[0].truth((103, 139)).mask.max() == 2
    )
    shutil.copy(folder / "a.npy", folder / "b.npy")
    with pytest.raises(hs.InputError, match="No mask marks any tumor"):
        opened(folder, CLEAN, labels="tumor=2,normal=1")


def test_gfp_gives_the_truth_and_does_not_invent_a_tumor():
    *_, scene = STUDIO.capture(3, "xenograft")
    mask, _ = label_fluorescence(fluorescence(scene, STUDIO.instrument))
    assert np.mean(mask == scene.truth) > 0.99
    *_, healthy = STUDIO.capture(3, "normal")
    with pytest.raises(hs.InputError, match="`threshold`"):
        label_fluorescence(fluorescence(healthy, STUDIO.instrument)[25:75, 35:105])
