"""A mask in the format that a request asks for."""

import io
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from fastapi import Depends, Header, Query, Response
from fastapi.responses import JSONResponse

from acquisition.annotations.masks import write_mask
from acquisition.annotations.outlines import outline
from acquisition.arrays.lazy import Array
from acquisition.verdict import Finding
from inference.results.result import Result
from server.http.responses import marks, produces
from server.schemas.results import Classified, MaskFormat, RunLengths

MEDIA_TYPES: dict[MaskFormat, str] = {
    "png": "image/png",
    "npy": "application/x-npy",
    "geojson": "application/geo+json",
    "rle": "application/json",
}
MASK_RESPONSES = produces(*MEDIA_TYPES.values())


def _wanted_format(
    wanted: Annotated[MaskFormat | None, Query(alias="format", description="Or use Accept")] = None,
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> MaskFormat | None:
    accepted = {accept.index(kind): name for name, kind in MEDIA_TYPES.items() if kind in accept}
    return wanted or (accepted[min(accepted)] if accepted else None)


WantedFormat = Annotated[MaskFormat | None, Depends(_wanted_format)]


def run_lengths(mask: Array, simulated: bool, provisional: bool) -> RunLengths:
    flat = mask.ravel()
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    return RunLengths(
        shape=mask.shape,
        values=flat[starts].tolist(),
        lengths=np.diff(starts, append=flat.size).tolist(),
        simulated=simulated,
        provisional=provisional,
    )


def mask_response(
    mask: Array,
    wanted: MaskFormat | None,
    simulated: bool,
    provisional: bool,
    verdict: Sequence[Finding],
) -> Response:
    headers, content = marks(simulated, provisional, verdict), io.BytesIO()
    if wanted == "geojson":
        body = outline(mask, simulated) | {"simulated": simulated, "provisional": provisional}
        return JSONResponse(body, headers=headers, media_type=MEDIA_TYPES[wanted])
    if wanted == "rle":
        content.write(run_lengths(mask, simulated, provisional).model_dump_json().encode())
    elif wanted == "npy":
        np.save(content, mask)
    else:
        write_mask(mask, content, simulated, provisional, verdict=verdict)
    return Response(content.getvalue(), headers=headers, media_type=MEDIA_TYPES[wanted or "png"])


def result_response(result: Result, wanted: MaskFormat | None) -> Response:
    """The summary with its mask in run lengths, unless the mask alone is wanted."""
    if wanted not in (None, "rle"):
        return mask_response(
            result.mask, wanted, result.simulated, result.provisional, result.verdict
        )
    runs = run_lengths(result.mask, result.simulated, result.provisional)
    body = Classified(**result.summary(), mask=runs).model_dump_json()
    headers = marks(result.simulated, result.provisional, result.verdict)
    return Response(body, headers=headers, media_type="application/json")
