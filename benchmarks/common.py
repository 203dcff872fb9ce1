"""Simulated inputs, timing, and tables."""

import os
import shutil
import subprocess
import sys
import time
from functools import cache

import numpy as np

import hypersweep as hs
from tests.support.processes import COMMAND
from tests.support.studio import GRIDS, LABELS, Studio

FULL = (1040, 1392)
PATIENCE_S = 1.5


@cache
def training_cases(bands):
    return Studio((208, 278), GRIDS[bands]).cases(range(10), ["interface"])


@cache
def model(method, grid=91, **options):
    return hs.train(training_cases(grid), method, labels=LABELS, **options)


def best_ms(work, repeats=5, prepare=tuple):
    """The best of several runs, after one that is not counted."""
    times = []
    for _ in range(repeats + 1):
        arguments = prepare()
        started = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - started)
    return 1e3 * min(times[1:])


def timed(work):
    """The best of two to four runs, or one long run, each with an empty `out` folder."""
    seconds = []
    while len(seconds) < 4 and sum(seconds) < (PATIENCE_S if seconds[1:] else 5 * PATIENCE_S):
        shutil.rmtree("out", ignore_errors=True)
        os.sync()
        started = time.perf_counter()
        try:
            work()
        except hs.InputError:
            return "refused"
        seconds.append(time.perf_counter() - started)
    return ms(1e3 * min(seconds))


def last_frame_ms(trained, raw, white, dark, **options):
    def all_but_the_last():
        stream = trained.stream(white, dark, **options)
        for nm, frame in zip(raw.wavelengths[:-1], raw.data, strict=False):
            stream.push(nm, frame)
        return (stream,)

    def end(stream):
        stream.push(raw.wavelengths[-1], raw.data[-1])
        stream.finish()

    return best_ms(end, prepare=all_but_the_last)


def run(*arguments):
    subprocess.run([*COMMAND, *map(str, arguments)], check=True, capture_output=True)


def peak_mb(*arguments):
    """A command's peak resident memory. A small go-between starts it, as a child inherits the
    peak of the process that it was forked from."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=2);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", script, *COMMAND, *map(str, arguments)]
    return int(subprocess.run(command, check=True, capture_output=True).stdout) * 1024 / 1e6


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def side_by_side(title, headings, columns):
    """Each column is a list of (row title, figure)."""
    rows = zip(*columns, strict=True)
    return table([title, *headings], [[row[0][0], *(cell for _, cell in row)] for row in rows])


def ms(value):
    return f"{value / 1e3:.2f} s" if value >= 1000 else f"{value:.0f} ms"


def times(ratio):
    return f"**{ratio:.1f}x**" if ratio < 100 else f"**{ratio:.0f}x**"


def agreement(one, other):
    """The share of equal labels, where both masks have one."""
    both = (one != 2) & (other != 2)
    return float(np.mean(one[both] == other[both]))
