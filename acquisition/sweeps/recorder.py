"""One sweep from first frame to verdict. Storing and classifying run beside the sweep loop."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

import numpy as np

from acquisition.arrays.lazy import Array
from acquisition.progress import Progress
from acquisition.store.captures import Recording
from acquisition.sweeps.quality import Inspector
from acquisition.sweeps.runner import Exposure, Runner, Shot
from acquisition.verdict import Finding, RetakeError

OnFrame = Callable[[float, Array], None]


def record(
    runner: Runner,
    recording: Recording,
    inspector: Inspector,
    offset: float,
    on_frame: OnFrame | None,
    progress: Progress,
) -> tuple[list[Finding], BaseException | None]:
    """The verdict, and whatever `on_frame` raised: that must not cost the capture."""
    plan, role = recording.record.plan, recording.record.role
    assert plan.exposure_ms is not None
    bands = np.argsort(np.argsort(plan.wavelengths)).tolist()
    shots = [
        Shot(None if role == "dark" else nm, ms)
        for nm, ms in zip(plan.wavelengths, plan.exposure_ms, strict=True)
    ]
    repeated = [shot for shot in shots for _ in range(plan.frames_per_band)]
    exposures = runner.run(repeated + shots[:1] * (role != "dark"))
    started = time.perf_counter()
    saturation = recording.record.info.saturation or np.inf

    def store(band: int, nm: float, taken: list[Exposure]) -> Future[None]:
        pixels = average([exposure.pixels for exposure in taken], saturation)
        analysis = analyst.submit(analyze, band, nm, pixels)
        recording.write(
            band,
            pixels,
            nm=nm,
            reported_nm=taken[0].reported_nm,
            exposure_ms=taken[0].exposure_ms,
            settled_s=round(taken[0].settled_at - started, 6),
            began_s=[round(exposure.began_at - started, 6) for exposure in taken],
        )
        return analysis

    failures: list[BaseException] = []

    def analyze(band: int, nm: float, pixels: Array) -> None:
        if on_frame and not failures:
            try:
                on_frame(nm, pixels)
            except Exception as error:
                failures.append(error)
        inspector.see(band, pixels)

    stored: list[Future[Future[None]]] = []
    # Leaving the block waits for both, so frames that were taken are kept whatever happens.
    with ThreadPoolExecutor(1, "analyst") as analyst, ThreadPoolExecutor(1, "writer") as writer:
        for band, nm in zip(bands, plan.wavelengths, strict=True):
            progress(f"Capturing {role}", len(stored), len(bands))
            taken = list(islice(exposures, plan.frames_per_band))
            stored.append(writer.submit(store, band, nm, taken))
            for write in stored:
                if write.done():
                    write.result()
        check_frame = next(exposures, taken[0]).pixels
        for write in stored:
            write.result().result()
    progress(f"Capturing {role}", len(bands), len(bands))
    verdict = inspector.verdict(check_frame, offset)
    if any(finding.level == "retake" for finding in verdict):
        raise RetakeError(verdict)
    return verdict, next(iter(failures), None)


def average(frames: list[Array], saturation: float) -> Array:
    """The rounded mean. A pixel that saturated in any frame stays saturated."""
    if len(frames) == 1:
        return frames[0]
    total, brightest = np.zeros(frames[0].shape, np.uint32), frames[0].copy()
    for frame in frames:
        total += frame
        np.maximum(brightest, frame, out=brightest)
    mean = ((total + len(frames) // 2) // len(frames)).astype(np.uint16)
    return np.where(brightest >= saturation, brightest, mean)
