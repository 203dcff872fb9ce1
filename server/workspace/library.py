"""The service's models, kept by content hash, and which one is active."""

import re
from functools import lru_cache
from pathlib import Path

from acquisition.disk import publishing
from inference.models.model import Model, load_model
from server.errors import ConflictError, not_found
from server.schemas.models import ModelEntry

ID_LENGTH = 16


class Library:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self._folder, self._choice = folder, folder / "active"
        self._load = lru_cache(16)(load_model)
        self.active: str | None = self._choice.read_text() if self._choice.exists() else None

    def add(self, model: Model) -> str:
        model.warm_up()
        model_id = str(model.identity["sha256"][:ID_LENGTH])
        model.save(self._folder / f"{model_id}.onnx")
        return model_id

    def choose(self, model_id: str) -> None:
        self.get(model_id)
        with publishing(self._choice) as draft:
            draft.write_text(model_id)
        self.active = model_id

    def get(self, model_id: str | None) -> Model:
        """By default the active one."""
        if not (model_id := model_id or self.active):
            raise ConflictError("No model is active. Upload and choose one, or serve with --model.")
        path = self._folder / f"{model_id}.onnx"
        if not (re.fullmatch(f"[0-9a-f]{{{ID_LENGTH}}}", model_id) and path.exists()):
            raise not_found("model")
        return self._load(path)

    def entry(self, model_id: str) -> ModelEntry:
        model = self.get(model_id)
        return ModelEntry(
            id=model_id,
            active=model_id == self.active,
            wavelengths=model.wavelengths.tolist(),
            threshold=model.threshold,
            training_patients=model.card.training_patients,
            **model.identity,
        )

    def entries(self) -> list[ModelEntry]:
        return [self.entry(path.stem) for path in sorted(self._folder.glob("*.onnx"))]
