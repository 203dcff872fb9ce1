from fastapi import APIRouter, Request

from acquisition.files import naming
from inference.model import load_model
from server.schemas import ModelChoice, ModelEntry
from server.state import Admitted, Scratch, Shared
from server.uploads import form_schema

router = APIRouter(tags=["models"])

FILES = {"model": "An ONNX file from `hypersweep train`"}


@router.get("/models")
def list_models(service: Shared) -> list[ModelEntry]:
    """Every model that the service holds."""
    return service.library.entries()


@router.post("/models", status_code=201, openapi_extra=form_schema(FILES, {}, ["model"]))
async def upload_model(service: Admitted, scratch: Scratch, request: Request) -> ModelEntry:
    """Check and keep a model. It is not used until it is chosen."""
    path = (await service.spool.receive(request, scratch, FILES, ())).required("model")

    def add() -> ModelEntry:
        with naming(path):
            return service.library.entry(service.library.add(load_model(path)))

    return await service.work(add)


@router.put("/models/active")
def choose_model(service: Shared, choice: ModelChoice) -> ModelEntry:
    """Choose the model for requests that name none."""
    service.library.choose(choice.id)
    return service.library.entry(choice.id)
