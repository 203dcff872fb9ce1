"""The product in a process of its own."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from acquisition.progress import quietly

COMMAND = [sys.executable, "-m", "hypersweep"]


def cli(*arguments, ok=True, **options):
    """Run the command line as a user would; gives stdout, or stderr if it should fail."""
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done.stdout if ok else done.stdout + done.stderr


@contextmanager
def simulated_rig(folder, *options):
    """`simulate rig` in another process; yields its rig file."""
    path = Path(folder, "rig.toml")
    command = [*COMMAND, "simulate", "rig", "-o", path, *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.readline()
        try:
            yield path
        finally:
            process.terminate()


def in_this_process(work, *arguments, cancel=None, progress=quietly, **keywords):
    """In place of `run_apart`, so that what a test has patched applies."""
    return work(*arguments, progress=progress, **keywords)
