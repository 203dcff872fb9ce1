from fastapi import APIRouter, Request

from acquisition.disk import naming
from inference.models.model import load_model
from server.http.forms import form_schema
from server.routes.dependencies import Admitted, Scratch, Shared
from server.schemas.models import ModelChoice, ModelEntry

router = APIRouter(tags=["models"])

FILES = {"model": "An ONNX file from `hypersweep train`"}


@router.get("/models")
def list_models(service: Shared) -> list[ModelEntry]:
    """Every model that the service holds."""
    return service.library.entries()


@router.post("/models", status_code=201, openapi_extra=form_schema(FILES, {}, ["model"]))
async def upload_model(service: Admitted, scratch: Scratch, request: Request) -> ModelEntry:
    """Check and keep a model. It becomes the active one only if there is none."""
    path = (await service.spool.receive(request, scratch, FILES, ())).required("model")

    def add() -> ModelEntry:
        with naming(path):
            model_id = service.library.add(load_model(path))
        if service.library.active is None:
            service.library.choose(model_id)
        return service.library.entry(model_id)

    return await service.work(add)


@router.put("/models/active")
def choose_model(service: Shared, choice: ModelChoice) -> ModelEntry:
    """Choose the model for requests that name none."""
    service.library.choose(choice.id)
    return service.library.entry(choice.id)
