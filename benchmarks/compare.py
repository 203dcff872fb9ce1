"""Time benchmarks in this checkout and in another, in turns: `FOLDER NAME...`.

Each time is the best of the rounds. The other checkout needs its own entry points, as
`pip install --no-deps --target FOLDER FOLDER` gives it.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.common import ms, table

ROUNDS = 2


def times(checkout, name):
    """Each time in the benchmark's tables, in ms, by its table, row and column."""
    command = [sys.executable, "-m", "benchmarks", name]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    printed = subprocess.check_output(command, cwd=checkout, env=environment, text=True)
    found = {}
    for text in re.findall(r"(?:^\|.*\n)+", printed, re.M):
        header, _, *rows = (line.strip("| ").split(" | ") for line in text.splitlines())
        for number, row in enumerate(rows):
            for column, cell in zip(header[1:], row[1:], strict=False):
                if time := re.fullmatch(r"([\d.]+) (m?s)", cell):
                    place = header[0], number, row[0], column
                    found[place] = float(time[1]) * (1 if time[2] == "ms" else 1e3)
    return found


def main(other, *names):
    checkouts = Path(other).resolve(), Path(__file__).parents[1]
    for name in names:
        rounds = [[times(checkout, name) for checkout in checkouts] for _ in range(ROUNDS)]
        rows = []
        for place in rounds[0][1]:
            if place in rounds[0][0]:
                theirs, ours = (min(pair[side][place] for pair in rounds) for side in (0, 1))
                ratio = f"{ours / theirs:.2f}" if theirs else ""
                rows.append([place[0], *place[2:], ms(theirs), ms(ours), ratio])
        print(table([name, "Row", "Column", "Other", "Here", "Ratio"], rows), "", sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
