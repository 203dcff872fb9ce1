"""The models that the service holds."""

from pydantic import BaseModel

from server.schemas.base import Body


class ModelIdentity(BaseModel):
    method: str
    sha256: str
    trained_on_simulated_data: bool
    as_published: bool
    adapted_to_patient: bool


class ModelEntry(ModelIdentity):
    id: str
    active: bool
    wavelengths: list[float]
    threshold: float
    training_patients: int


class ModelChoice(Body):
    id: str
