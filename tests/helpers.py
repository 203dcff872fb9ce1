import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np

from acquisition.files.wavelengths import spaced
from benchmarks.common import LABELS, Studio
from server.app import create_app
from server.run import listen, make_server
from server.settings import Settings

__all__ = ["LABELS"]

WAVELENGTHS = spaced(450, 900, 15)
STUDIO = Studio((103, 139), WAVELENGTHS)
FAST = {"shape": (103, 139), "speed": 200.0}
TOKEN = "a-test-token"


def formula(raw, white, dark):
    raw, white, dark = (np.asarray(cube.data, np.float64) for cube in (raw, white, dark))
    with np.errstate(divide="ignore", invalid="ignore"):
        return (raw - dark) / (white - dark)


def dice(mask, truth):
    return 2 * np.sum((mask == 1) & (truth == 1)) / (np.sum(mask == 1) + np.sum(truth == 1))


def cli(*arguments, ok=True, **options):
    """Run the command line as a user would; gives stdout, or stderr if it should fail."""
    command = [sys.executable, "-m", "hypersweep", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done.stdout if ok else done.stdout + done.stderr


@contextmanager
def serving(data, rig=None, model=None, tls=(), **settings):
    """The real service on a loopback port; yields its URL."""
    with listen("127.0.0.1", 0) as listener:
        url = f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
        server = make_server(create_app(Settings(data, TOKEN, **settings), rig, model), *tls)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
