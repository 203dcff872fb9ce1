"""A typed client for the REST service."""

import io
import json
import os
import secrets
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

import httpx
import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, TypeAdapter

from acquisition.cube import Cube, Role
from acquisition.errors import HypersweepError, InputError
from acquisition.files import StrPath, read_cube, source_files, write_cube
from acquisition.files.publish import publishing
from acquisition.lazy import Array
from server import schemas
from server.settings import TOKEN_VARIABLE

T = TypeVar("T")
CubeSource = Cube | StrPath
ATTEMPTS = 30


class ServiceError(HypersweepError):
    """The service refused, or could not be reached (`status` is then None)."""

    def __init__(self, detail: str, status: int | None = None) -> None:
        super().__init__(detail)
        self.status = status


class Client:
    """The token defaults to HYPERSWEEP_TOKEN. A busy service (429) is waited for.

    `verify` may be an `ssl.SSLContext` that trusts the service's own certificate.
    """

    def __init__(
        self, url: str, token: str | None = None, *, timeout_s: float = 600, verify: Any = True
    ) -> None:
        if not (token := token or os.environ.get(TOKEN_VARIABLE)):
            raise InputError(
                f"Give the token, or set {TOKEN_VARIABLE}. `hypersweep token` prints it."
            )
        self._http = httpx.Client(
            base_url=f"{url.rstrip('/')}/v1",
            headers={"Authorization": f"Bearer {token}"},
            timeout=timeout_s,
            verify=verify,
            # A proxy from the environment must not see the token of a plain-HTTP service.
            trust_env=url.startswith("https"),
        )

    def classify(
        self,
        cube: CubeSource,
        white: CubeSource | None = None,
        dark: CubeSource | None = None,
        *,
        normal: CubeSource | None = None,
        normal_mask: StrPath | None = None,
        **fields: Any,
    ) -> "Classified":
        """`fields` takes `model_id`, `wavelengths`, `axes`, `variable` and `line_scan`."""
        cubes = {"cube": cube, "white": white, "dark": dark, "normal": normal}
        return self._upload(Classified, "/classify", cubes, fields, {"normal_mask": normal_mask})

    def rig(self) -> schemas.RigStatus:
        return self._call(schemas.RigStatus, "GET", "/rig")

    def preview(self, nm: float, exposure_ms: float | None = None) -> schemas.Preview:
        return self._call(
            schemas.Preview, "POST", "/rig/preview", json={"nm": nm, "exposure_ms": exposure_ms}
        )

    def start_sweep(
        self, role: Role = "raw", *, idempotency_key: str | None = None, **request: Any
    ) -> schemas.Sweep:
        """`request` takes the fields of `POST /v1/sweeps`, such as `subject` and `step_nm`."""
        headers = {"Idempotency-Key": idempotency_key or secrets.token_hex(16)}
        return self._call(
            schemas.Sweep, "POST", "/sweeps", json={"role": role, **request}, headers=headers
        )

    def sweep(self, role: Role = "raw", **request: Any) -> schemas.Sweep:
        """Start a sweep and wait for it. Raises unless it completes."""
        ended = self.get_sweep(self.start_sweep(role, **request).id, wait=True)
        if ended.state != "completed":
            raise ServiceError(f"The sweep {ended.state}: {ended.reason}")
        return ended

    def get_sweep(self, sweep_id: str, wait: bool = False) -> schemas.Sweep:
        return self._call(schemas.Sweep, "GET", f"/sweeps/{sweep_id}", params={"wait": wait})

    def cancel(self, sweep_id: str) -> schemas.Sweep:
        return self._call(schemas.Sweep, "DELETE", f"/sweeps/{sweep_id}")

    def events(self, sweep_id: str) -> Iterator[schemas.Sweep | schemas.Provisional]:
        """Progress and provisional masks, until the sweep ends."""
        with self._open("GET", f"/sweeps/{sweep_id}/events") as response:
            kind: type[schemas.Sweep | schemas.Provisional] = schemas.Sweep
            for line in response.iter_lines():
                if line.startswith("event:"):
                    kind = schemas.Provisional if line.endswith("provisional") else schemas.Sweep
                elif line.startswith("data:"):
                    yield kind.model_validate_json(line.removeprefix("data:"))

    def captures(self, role: Role | None = None) -> Iterator[schemas.Capture]:
        """Newest first, over every page."""
        params = {"role": role} if role else {}
        page = self._call(schemas.CapturePage, "GET", "/captures", params=params)
        yield from page.captures
        while page.next:
            page = self._call(
                schemas.CapturePage, "GET", "/captures", params={**params, "before": page.next}
            )
            yield from page.captures

    def capture(self, capture_id: str) -> schemas.Capture:
        return self._call(schemas.Capture, "GET", f"/captures/{capture_id}")

    def import_capture(
        self,
        cube: CubeSource,
        white: CubeSource | None = None,
        dark: CubeSource | None = None,
        **fields: Any,
    ) -> schemas.Capture:
        return self._upload(
            schemas.Capture, "/captures", {"cube": cube, "white": white, "dark": dark}, fields
        )

    def delete_capture(self, capture_id: str) -> None:
        self._call(None, "DELETE", f"/captures/{capture_id}")

    def download_cube(self, capture_id: str, path: StrPath, calibrated: bool = True) -> Cube:
        """Save it as .npz or .ome.tif, by the suffix, and open it."""
        if not (wanted := {".npz": "npz", ".tif": "ome.tif"}.get(Path(path).suffix.lower())):
            raise InputError(
                f"{path} must end in .npz or .ome.tif; hs.write_cube converts from those."
            )
        self._download(f"/captures/{capture_id}/cube", path, format=wanted, calibrated=calibrated)
        return read_cube(path)

    def spectrum(self, capture_id: str, points: Sequence[schemas.Point]) -> schemas.Spectrum:
        return self._call(
            schemas.Spectrum, "POST", f"/captures/{capture_id}/spectrum", json={"points": points}
        )

    def reclassify(self, capture_id: str, **request: Any) -> schemas.StoredResult:
        """`request` takes `model_id` and `normal`."""
        return self._call(
            schemas.StoredResult, "POST", f"/captures/{capture_id}/results", json=request
        )

    def result(self, result_id: str) -> schemas.StoredResult:
        return self._call(schemas.StoredResult, "GET", f"/results/{result_id}")

    def mask(self, result_id: str) -> Array:
        return _decoded(
            self._call(
                schemas.RunLengths, "GET", f"/results/{result_id}/mask", params={"format": "rle"}
            )
        )

    def labels(self, capture_id: str) -> schemas.Labels:
        return self._call(schemas.Labels, "GET", f"/captures/{capture_id}/labels")

    def set_labels(self, capture_id: str, outlines: Sequence[Mapping[str, Any]]) -> schemas.Labels:
        """Each outline is {"label": "tumor" or "normal", "points": [(x, y), ...]}."""
        return self._call(
            schemas.Labels, "PUT", f"/captures/{capture_id}/labels", json={"outlines": outlines}
        )

    def download_cohort(self, path: StrPath) -> None:
        """A zip of the labelled captures, with cohort.csv."""
        self._download("/cohort", path)

    def models(self) -> list[schemas.ModelEntry]:
        return self._call(list[schemas.ModelEntry], "GET", "/models")

    def upload_model(self, path: StrPath) -> schemas.ModelEntry:
        return self._upload(schemas.ModelEntry, "/models", {}, {}, {"model": path})

    def choose_model(self, model_id: str) -> schemas.ModelEntry:
        return self._call(schemas.ModelEntry, "PUT", "/models/active", json={"id": model_id})

    @contextmanager
    def stream(
        self, white: CubeSource | None = None, dark: CubeSource | None = None, **fields: Any
    ) -> Iterator["RemoteStream"]:
        """Like `Model.stream`, on the service."""
        opened = self._upload(
            schemas.StreamStatus, "/streams", {"white": white, "dark": dark}, fields
        )
        try:
            yield RemoteStream(self, f"/streams/{opened.id}")
        finally:
            self._call(None, "DELETE", f"/streams/{opened.id}")

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @contextmanager
    def _open(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            for attempt in range(1, ATTEMPTS + 1):
                with self._http.stream(method, path, **options) as response:
                    if response.is_success:
                        yield response
                        return
                    response.read()
                if response.status_code != 429 or attempt == ATTEMPTS:
                    is_problem = "problem+json" in response.headers.get("content-type", "")
                    detail = response.json()["detail"] if is_problem else response.text[:200]
                    raise ServiceError(detail, response.status_code)
                time.sleep(float(response.headers.get("retry-after", 1)))
        except httpx.HTTPError as error:
            raise ServiceError(
                f"{self._http.base_url} did not answer ({error}). Is it running?"
            ) from None

    def _call(self, kind: type[T] | None, method: str, path: str, **options: Any) -> T:
        with self._open(method, path, **options) as response:
            parsed: T = TypeAdapter(kind).validate_json(response.read() or b"null")
        return parsed

    def _download(self, path: str, target: StrPath, **params: Any) -> None:
        if Path(target).exists():
            raise InputError(f"{target} exists. Choose another name.")
        with (
            self._open("GET", path, params=params) as response,
            publishing(Path(target)) as draft,
            draft.open("wb") as file,
        ):
            file.writelines(response.iter_bytes())

    def _upload(
        self,
        kind: type[T],
        path: str,
        cubes: Mapping[str, CubeSource | None],
        fields: Mapping[str, Any],
        others: Mapping[str, StrPath | None] | None = None,
    ) -> T:
        with ExitStack() as held:
            scratch = Path(held.enter_context(tempfile.TemporaryDirectory()))
            listed = [(name, Path(file)) for name, file in (others or {}).items() if file]
            for name, source in _with_references(cubes).items():
                listed += [(name, file) for file in _files_of(source, scratch / f"{name}.hdr")]
            parts: list[Any] = [
                (name, (file.name, held.enter_context(file.open("rb")))) for name, file in listed
            ]
            # httpx sends a form as multipart only if it has a part, so one is always there.
            texts = {name: value for name, value in fields.items() if value is not None}
            for name, value in (texts if texts or parts else {"wavelengths": ""}).items():
                text = (
                    value
                    if isinstance(value, str)
                    else json.dumps(np.asarray(value).tolist()).strip("[]")
                )
                parts.append((name, (None, text)))
            return self._call(kind, "POST", path, files=parts)


class Classified(schemas.Summary):
    """A summary, and the mask: 0 normal, 1 tumor, 2 not assessed."""

    run_lengths: schemas.RunLengths = Field(validation_alias="mask", repr=False)

    @property
    def mask(self) -> Array:
        return _decoded(self.run_lengths)


class RemoteStream:
    def __init__(self, client: Client, path: str) -> None:
        self._client, self._path = client, path

    def push(self, nm: float, frame: ArrayLike) -> None:
        np.save(content := io.BytesIO(), np.asarray(frame))
        self._client._call(
            schemas.StreamStatus, "PUT", f"{self._path}/frames/{nm}", content=content.getvalue()
        )

    def peek(self) -> Classified:
        return self._client._call(
            Classified, "GET", f"{self._path}/result", params={"provisional": True}
        )

    def finish(self) -> Classified:
        return self._client._call(Classified, "GET", f"{self._path}/result")


def _decoded(runs: schemas.RunLengths) -> Array:
    return np.repeat(np.array(runs.values, np.uint8), runs.lengths).reshape(runs.shape)


def _with_references(cubes: Mapping[str, CubeSource | None]) -> dict[str, CubeSource]:
    """A stored capture's references go with it, as the service cannot look beside it."""
    given = {name: source for name, source in cubes.items() if source is not None}
    for name, source in given.items():
        is_path = isinstance(source, str | os.PathLike)
        if not isinstance(source, Cube) and (not is_path or Path(source).suffix.lower() == ".zarr"):
            given[name] = read_cube(source)
    return {**getattr(given.get("cube"), "references", {}), **given}


def _files_of(source: CubeSource, scratch: Path) -> list[Path]:
    if isinstance(source, Cube) or Path(source).suffix.lower() == ".zarr":
        write_cube(source if isinstance(source, Cube) else read_cube(source), scratch)
        source = scratch
    return source_files(Path(source))
