from fastapi import APIRouter, Request, Response

from acquisition.files.masks import read_region
from server import encoding
from server.schemas import Classified
from server.state import Admitted, Scratch
from server.uploads import CUBE_FIELDS, OPENING_FIELDS, form_schema

router = APIRouter(tags=["classify"])

FILES = CUBE_FIELDS | {
    "normal": "This patient's known-normal cube, with the same references",
    "normal_mask": "Marks the normal region of `normal` or, without that, of `cube`",
}
TEXTS = OPENING_FIELDS | {"model_id": "By default the active model"}


@router.post(
    "/classify",
    response_model=Classified,
    responses=encoding.MASK_RESPONSES,
    openapi_extra=form_schema(FILES, TEXTS, ["cube"]),
)
async def classify(
    service: Admitted, scratch: Scratch, request: Request, wanted: encoding.WantedFormat
) -> Response:
    """Classify an uploaded cube, and keep nothing. `Accept: image/png` gives the mask alone."""
    upload = await service.spool.receive(request, scratch, FILES, TEXTS)

    def respond() -> Response:
        model, inputs = service.library.get(upload.text("model_id")), upload.inputs()
        line_scan = upload.opening().line_scan
        normal_path, mask_path = upload.path("normal"), upload.path("normal_mask")
        if normal_path or mask_path:
            normal = upload.opening().read(normal_path) if normal_path else inputs.cube
            region = read_region(mask_path, normal.shape[1:]) if mask_path else None
            model = model.for_patient(normal, *inputs[1:], region=region, line_scan=line_scan)
        return encoding.result_response(model.classify(*inputs, line_scan=line_scan), wanted)

    return await service.work(respond)
