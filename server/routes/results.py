from typing import Literal

import numpy as np
import tifffile
from fastapi import APIRouter, Response
from PIL import Image

from inference.results import pictures
from server.http.masks import MASK_RESPONSES, WantedFormat, mask_response
from server.http.responses import marks, picture_response, produces
from server.routes.dependencies import Admitted, Shared
from server.schemas.results import StoredResult

router = APIRouter(tags=["results"])


@router.get("/results/{result_id}")
def get_result(service: Shared, result_id: str) -> StoredResult:
    """Areas, the share not assessed and why, the model and stage times."""
    return service.archive.result(result_id)


@router.get("/results/{result_id}/mask", response_class=Response, responses=MASK_RESPONSES)
async def result_mask(service: Admitted, result_id: str, wanted: WantedFormat) -> Response:
    """0 normal, 1 tumor, 2 not assessed. A paletted PNG unless another format is asked for."""

    def respond() -> Response:
        with Image.open(service.archive.result_folder(result_id) / "mask.png") as image:
            mask = np.asarray(image)
        return mask_response(mask, wanted, service.archive.result(result_id).simulated)

    return await service.work(respond)


@router.get(
    "/results/{result_id}/{name}",
    response_class=Response,
    responses=produces("image/png", "image/tiff"),
)
async def result_image(
    service: Admitted,
    result_id: str,
    name: Literal["overlay.png", "color.png", "score.png", "score.tif"],
) -> Response:
    """Pictures, or the float32 score map, which is NaN where not assessed."""

    def respond() -> Response:
        folder, result = service.archive.result_folder(result_id), service.archive.result(result_id)
        if name == "score.png":
            picture = pictures.score_picture(
                tifffile.imread(folder / "score.tif"), result.threshold
            )
            return picture_response(picture, result.simulated)
        media_type = "image/tiff" if name == "score.tif" else "image/png"
        return Response((folder / name).read_bytes(), 200, marks(result.simulated), media_type)

    return await service.work(respond)
