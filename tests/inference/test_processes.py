import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, chdir
from functools import partial
from pathlib import Path

import psutil
import pytest

import hypersweep as hs
from acquisition.errors import CancelledError
from inference.training.processes import run_apart
from tests.support.processes import COMMAND, cli

posix = pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study") / "cohort"
    cli("simulate", "cohort", "--patients", 3, "--size", "60x80", "-o", folder)
    return folder / "cohort.csv"


def test_work_runs_elsewhere_in_the_callers_folder_and_reports(tmp_path):
    def work(total, progress):
        for done in range(total):
            progress("Counting", done, total)
        return os.getpid(), Path.cwd()

    reports = []
    first, _ = run_apart(work, 300, progress=lambda *report: reports.append(report))
    assert reports == [("Counting", done, 300) for done in range(300)]
    with chdir(tmp_path):
        assert run_apart(work, 0) == (first, tmp_path)
    assert first != os.getpid()


def test_errors_cancels_and_deaths_reach_the_caller():
    def refuse(progress):
        raise hs.InputError("Not so.")

    def sleep(progress):
        progress("Sleeping", os.getpid(), 0)
        time.sleep(100)

    with pytest.raises(hs.InputError, match="Not so"):
        run_apart(refuse)
    cancel, workers = threading.Event(), []
    with pytest.raises(CancelledError):
        run_apart(
            sleep, progress=lambda _, pid, __: (workers.append(pid), cancel.set()), cancel=cancel
        )
    assert not psutil.pid_exists(workers[0])
    with pytest.raises(hs.HypersweepError, match="lack of memory"):
        run_apart(lambda progress: os._exit(9))


def test_a_worker_that_died_while_idle_is_replaced():
    first = psutil.Process(run_apart(lambda progress: os.getpid()))
    first.kill()
    while first.is_running():
        time.sleep(0.05)
    time.sleep(0.2)
    assert run_apart(lambda progress: os.getpid()) != first.pid


@posix
@pytest.mark.parametrize(
    ("command", "sent"),
    [("evaluate", "SIGINT"), ("train", "SIGINT"), ("evaluate", "SIGKILL")],
)
def test_a_signal_stops_training_and_leaves_no_worker(cohort, tmp_path, command, sent):
    output = tmp_path / ("model.onnx" if command == "train" else "report")
    arguments = [*COMMAND, command, cohort, "--steps", "9000000", "-o", output]
    # A test run in the background ignores Ctrl-C, and would pass that on.
    at_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    options = {"text": True, "start_new_session": True, "preexec_fn": at_a_terminal}
    with (
        subprocess.Popen(arguments, stderr=subprocess.PIPE, **options) as process,
        ExitStack() as held,
    ):
        held.callback(process.kill)
        workers = []
        while not any("libtorch" in Path(f"/proc/{w.pid}/maps").read_text() for w in workers):
            time.sleep(0.1)
            assert process.poll() is None
            workers = psutil.Process(process.pid).children()
        # A terminal sends Ctrl-C to the workers too.
        (os.killpg if sent == "SIGINT" else os.kill)(process.pid, signal.Signals[sent])
        # The steps would take hours, and the pipe closes only when no worker holds it.
        _, complaints = process.communicate(timeout=20)
    assert "Traceback" not in complaints
    assert ("Interrupted." in complaints) == (sent == "SIGINT")


def test_a_script_with_no_main_guard_trains_a_network_and_never_loads_torch(cohort, tmp_path):
    (script := tmp_path / "study.py").write_text(
        "import sys, hypersweep as hs\n"
        f"print(hs.train({str(cohort)!r}, steps=2).method, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, script], text=True) == "live False\n"
