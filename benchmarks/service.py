"""The three interfaces, and what REST adds to an upload."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

import hypersweep as hs
from benchmarks.common import FULL, best_ms, model, ms, run, table
from tests.support.processes import COMMAND
from tests.support.studio import GRIDS, Studio

TOKEN = "benchmark"
DISCARDING = """
from fastapi import FastAPI, Request
from server.http.listening import listen, make_server

app = FastAPI()

@app.post("/v1/classify")
async def discard(request: Request):
    async for _ in request.stream():
        pass

listener = listen("127.0.0.1", 0)
print(f"Serving on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
make_server(app).run([listener])
"""


@contextmanager
def serving(command):
    """Yields the URL and the process."""
    environment = os.environ | {"HYPERSWEEP_TOKEN": TOKEN}
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        try:
            url = process.stdout.readline().split()[2]
            httpx.get(f"{url}/healthz", trust_env=False)
            yield url, process
        finally:
            process.terminate()


def upload(url, paths):
    parts = [f"-F{name}=@{path}" for name, path in paths.items()]
    headers = [f"-HAuthorization: Bearer {TOKEN}", "-HAccept: image/png"]
    command = ["curl", "--noproxy", "*", "-sSf", *headers, *parts, f"{url}/v1/classify"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def interfaces():
    rows, trained = [], model("live")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        trained.save(folder / "model.onnx")
        serve = [
            *COMMAND,
            "serve",
            "--model",
            folder / "model.onnx",
            "--data",
            folder / "data",
            "--port",
            0,
        ]
        with serving(serve) as (url, _), serving([sys.executable, "-c", DISCARDING]) as (sink, _):
            for shape in ((64, 64), (390, 435), FULL):
                cubes = Studio(shape, GRIDS[91]).capture(500)[:3]
                paths = {role: folder / f"{role}.npz" for role in ("cube", "white", "dark")}
                for cube, path in zip(cubes, paths.values(), strict=True):
                    hs.write_cube(cube, path, overwrite=True)
                os.sync()
                python = best_ms(trained.classify, 5, lambda c=cubes: c)
                options = [
                    "--white",
                    paths["white"],
                    "--dark",
                    paths["dark"],
                    "--model",
                    folder / "model.onnx",
                ]
                arguments = ["classify", paths["cube"], *options, "-o", folder / "mask.png"]
                command_line = best_ms(run, 2, lambda a=arguments: a)
                rest, discarded = (
                    best_ms(upload, 5, lambda t=target, p=paths: time.sleep(0.3) or (t, p))
                    for target in (url, sink)
                )
                figures = map(ms, (python, command_line, rest, discarded))
                rows.append(
                    [
                        f"{shape[0]} x {shape[1]} x 91",
                        *figures,
                        f"**{rest / (discarded + python):.2f}x**",
                    ]
                )
    header = ["`live`, raw with white and dark", "Python", "Command line", "REST", "Upload alone"]
    help_ms = best_ms(run, 3, lambda: ["--help"])
    return f"{table([*header, 'REST / (upload + Python)'], rows)}\n\n`hypersweep --help` takes {ms(help_ms)}."
