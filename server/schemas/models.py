"""The models that the service holds."""

from inference.results.summary import ModelIdentity
from server.schemas.base import Body


class ModelEntry(ModelIdentity):
    id: str
    active: bool
    wavelengths: list[float]
    threshold: float
    training_patients: int


class ModelChoice(Body):
    id: str
