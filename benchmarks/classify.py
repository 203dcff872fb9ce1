"""Cube to mask, and last frame to mask, in memory."""

import time
from unittest import mock

import numpy as np

import hypersweep as hs
from benchmarks import peers
from benchmarks.common import (
    FULL,
    agreement,
    best_ms,
    last_frame_ms,
    model,
    ms,
    table,
    times,
    training_cases,
)
from tests.support.processes import in_this_process
from tests.support.studio import GRIDS, LABELS, Studio


def superpixel_svm():
    rows = []
    for shape, bands in (((390, 435), 221), (FULL, 91), (FULL, 251)):
        ours = model("superpixel-svm", bands)
        theirs = peers.SuperpixelPeers(training_cases(bands), ours.card.features.basis)
        cubes = Studio(shape, GRIDS[bands]).capture(500, "xenograft")[:3]
        arrays = [cube.data for cube in cubes]
        stock, tuned = (
            best_ms(peer, 3, lambda a=arrays: a) for peer in (theirs.stock, theirs.tuned)
        )
        whole, last = best_ms(ours.classify, 9, lambda c=cubes: c), last_frame_ms(ours, *cubes)
        same = agreement(ours.classify(*cubes).mask, theirs.tuned(*arrays))
        size = f"{shape[0]} x {shape[1]} x {bands}"
        ratios = map(times, (stock / whole, tuned / whole, tuned / last))
        rows.append([size, *map(ms, (stock, tuned, whole, last)), *ratios, f"{same:.1%}"])
    header = ["Cube", "Stock", "Tuned", "Ours", "Last frame", "Stock / ours", "Tuned / ours"]
    return table([*header, "Tuned / last frame", "Labels equal to tuned"], rows)


def networks():
    import torch

    from inference.training.networks.patch import PatchNetwork

    cubes = Studio(FULL, GRIDS[91]).capture(500, "xenograft")[:3]
    # The peer's time does not depend on its weights.
    network = PatchNetwork(np.zeros(91, "f4"), np.ones(91, "f4"), False).eval()
    network.to(memory_format=torch.channels_last)
    peer = best_ms(lambda: peers.patch_cnn(network, *(cube.data for cube in cubes)), 2)
    with mock.patch.multiple(
        "inference.training.finishing",
        run_apart=in_this_process,
        quantized=lambda graph, *rest: (graph, ""),
    ):
        in_float = hs.train(training_cases(91), "patch-cnn", labels=LABELS)
    rows = [["OpenCV and PyTorch patch CNN", ms(peer), "", "", "", ""]]
    for method in ("patch-cnn", "live"):
        started = time.perf_counter()
        ours = model(method)
        training_s = time.perf_counter() - started
        whole, last = best_ms(lambda m=ours: m.classify(*cubes), 3), last_frame_ms(ours, *cubes)
        same = method == "patch-cnn" and agreement(
            ours.classify(*cubes).mask, in_float.classify(*cubes).mask
        )
        rows.append(
            [
                f"`{method}`",
                ms(whole),
                ms(last),
                times(peer / whole),
                times(peer / last),
                f"{same:.2%}" if same else "",
            ]
        )
    header = [
        "1040 x 1392 x 91",
        "Cube to mask",
        "Last frame to mask",
        "Peer / cube",
        "Peer / last frame",
    ]
    adapting = best_ms(lambda: ours.for_patient(*cubes), 2)
    return f"{table([*header, 'Labels equal to float'], rows)}\n\nTraining `live` on ten patients at 208 x 278 takes {training_s:.0f} s, and `for_patient` at full size takes {ms(adapting)}."


def shapes():
    rows = []
    for shape, wavelengths, dtype in (
        ((33, 47), np.linspace(450, 900, 7), "u2"),
        ((1039, 1391), np.linspace(450, 900, 7), "u2"),
        ((377, 403), np.linspace(400, 1000, 826), "u2"),
        (FULL, GRIDS[91], "f4"),
        ((3290, 4400), GRIDS[91], "u2"),
    ):
        cases = Studio((104, 139), wavelengths).cases(range(6), ["interface"])
        captured = Studio(shape, wavelengths).capture(500)[:3]
        cubes = [
            hs.Cube(cube.data.astype(dtype, copy=False), wavelengths, cube.info)
            for cube in captured
        ]
        row = [f"{shape[0]} x {shape[1]} x {len(wavelengths)} {np.dtype(dtype)}"]
        limit = best_ms(lambda c=cubes: [cube.data.max() for cube in c], 2)
        for method in ("live", "superpixel-svm", "logistic"):
            trained = hs.train(cases, method, labels=LABELS, steps=50)
            row.append(f"{best_ms(trained.classify, 2, lambda c=cubes: c):.0f} ms")
        rows.append([*row, f"{limit:.0f} ms"])
    return table(
        ["Cube", "`live`", "`superpixel-svm`", "`logistic`", "Reading all three once, one core"],
        rows,
    )
