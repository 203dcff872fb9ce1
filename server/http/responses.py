"""What responses share: their documented media types, and the marks on what they hold."""

from collections.abc import Sequence
from typing import Any

from fastapi import Response

from acquisition.arrays.lazy import Array
from acquisition.verdict import Finding, worst
from inference.results.png import as_png


def produces(*media_types: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: {} for media_type in media_types}}}


def marks(
    simulated: bool, provisional: bool = False, verdict: Sequence[Finding] = ()
) -> dict[str, str]:
    return {
        "Hypersweep-Simulated": str(simulated).lower(),
        "Hypersweep-Provisional": str(provisional).lower(),
        **({"Hypersweep-Verdict": worst(verdict)} if verdict else {}),
    }


def picture_response(picture: Array, simulated: bool) -> Response:
    return Response(as_png(picture, simulated), headers=marks(simulated), media_type="image/png")


DOWNLOAD = produces("application/octet-stream")
PICTURE = produces("image/png")
