"""This checkout's times beside another's, taken in turns: `FOLDER [PATTERN]`.

Each side runs `workloads.py`, which uses only public names, on the same files and on models that
it trained itself. The other checkout needs its own entry points: the `.dist-info` folder that
`pip install --no-deps --target` makes of it.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.common import table

ROUNDS = 9
# A slow workload gets fewer rounds, but two at least.
PATIENCE_S = 5
WRITE_CUBES = """
from pathlib import Path
from benchmarks.inputs import KINDS, write_inputs
for kind in ("tiny", "usual", "float"):
    Path(kind).mkdir()
    write_inputs(KINDS[kind], Path(kind))
"""
COHORTS = {
    "mice": "--preset mice",
    "patients": "--preset patients --patients 10 --size 208x278",
    "few": "--preset patients --patients 4 --size 33x47 --wavelengths 450:900:75",
}


def write_files(checkout, folder):
    """With the other checkout's code, as it may not read this one's formats."""

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        command = [sys.executable, *arguments]
        subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)

    python("-c", WRITE_CUBES)
    for kind, options in COHORTS.items():
        python("-m", "hypersweep", "simulate", "cohort", *options.split(), "-o", kind)


def side(checkout, folder, held):
    """Gives the workloads' names, and a function that times one."""
    (own := folder / f"side-{len(list(folder.glob('side-*')))}").mkdir()
    process = held.enter_context(
        subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("workloads.py")],
            cwd=own,
            env=os.environ | {"PYTHONPATH": str(checkout)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
    )

    def seconds(name):
        print(name, file=process.stdin, flush=True)
        return float(process.stdout.readline())

    return json.loads(process.stdout.readline()), seconds


def main(other, pattern=""):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as name, ExitStack() as held:
        folder = Path(name)
        checkouts = Path(other).resolve(), Path(__file__).parents[1]
        write_files(checkouts[0], folder)
        (names, theirs), (_, ours) = (side(checkout, folder, held) for checkout in checkouts)
        print(table(["Workload", "Other", "Here", "Ratio"], []))
        for workload in filter(re.compile(pattern).search, names):
            pairs = []
            while len(pairs) < 2 or (len(pairs) < ROUNDS and sum(map(sum, pairs)) < PATIENCE_S):
                pairs.append((theirs(workload), ours(workload)))
            before, now = (1e3 * min(own) for own in zip(*pairs, strict=True))
            print(
                f"| {workload} | {before:.1f} ms | {now:.1f} ms | {now / before:.2f} |", flush=True
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
