"""The model file: one ONNX graph, with everything else in its metadata."""

import json
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from runpy import run_path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from google.protobuf.message import DecodeError, Message
from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationError, model_validator

from acquisition.cube import SIMULATED_NOTICE, checked_wavelengths
from acquisition.errors import InputError, explain
from inference.features import AnyFeatures
from inference.models.decision import Decision
from inference.models.screening import TissueModel
from inference.specimen import Scale

if TYPE_CHECKING:
    from onnx import ModelProto, TensorProto
else:
    # The schema alone: importing the onnx package would add 0.4 s to every command.
    _schema = run_path(str(Path(find_spec("onnx").origin).with_name("onnx_ml_pb2.py")))
    ModelProto, TensorProto = _schema["ModelProto"], _schema["TensorProto"]

FORMAT_VERSION = 1
METADATA_KEY = "hypersweep"
MAX_MODEL_BYTES = 512 * 2**20


class ModelCard(BaseModel):
    """`patient_gain` multiplies each band's reflectance, in a model adapted to one patient."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format_version: Literal[1] = 1
    method: str
    as_published: bool = False
    classes: tuple[Literal["normal"], Literal["tumor"]] = ("normal", "tumor")
    wavelengths: list[PositiveFloat]
    scale: Scale
    simulated: bool
    tissue: TissueModel
    features: AnyFeatures
    decision: Decision
    patient_gain: list[PositiveFloat] | None = None
    training_patients: int
    notes: list[str] = []

    @model_validator(mode="after")
    def _fits_its_bands(self) -> Self:
        if (np.diff(checked_wavelengths(self.wavelengths)) < 0).any():
            raise ValueError("its wavelengths do not ascend")
        bands = len(self.wavelengths)
        per_band = [self.tissue.center, self.tissue.normal, *self.tissue.basis]
        per_band += [*self.features.weights(bands), self.patient_gain or self.wavelengths]
        if {len(values) for values in per_band} != {bands}:
            raise ValueError("its preprocessing does not have one value per wavelength")
        return self


def serialize(graph: ModelProto, card: ModelCard) -> bytes:
    described = ModelProto.FromString(graph.SerializeToString())
    described.producer_name = "hypersweep"
    described.doc_string = "For research only; not a medical device."
    if card.simulated:
        described.doc_string += f" Trained on {SIMULATED_NOTICE}."
    del described.metadata_props[:]
    described.metadata_props.add(key=METADATA_KEY, value=card.model_dump_json())
    return bytes(described.SerializeToString())


def parse(content: bytes) -> tuple[ModelProto, ModelCard]:
    if content[:1] == b"\x80" or content[:2] == b"PK":
        raise InputError(
            "It is a pickle or a PyTorch checkpoint, which could run code. "
            "Give an ONNX file from `hypersweep train`."
        )
    try:
        graph = ModelProto.FromString(content)
    except DecodeError:
        raise InputError("It is not an ONNX file, or it is cut off. Copy it again.") from None
    for tensor in _tensors(graph):
        if tensor.data_location == TensorProto.EXTERNAL or tensor.external_data:
            raise InputError(
                "It points to weights in other files, which are never opened. "
                "Give a self-contained model from `hypersweep train`."
            )
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    if METADATA_KEY not in metadata:
        raise InputError(
            "It has no hypersweep metadata, so its wavelengths and preprocessing are unknown. "
            "Give a model from `hypersweep train`."
        )
    fields = json.loads(metadata[METADATA_KEY])
    if fields.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"It has model format version {fields.get('format_version')}, and this release "
            f"reads version {FORMAT_VERSION}. Upgrade hypersweep."
        )
    try:
        return graph, ModelCard(**fields)
    except ValidationError as error:
        raise InputError(f"Its metadata is damaged ({explain(error)}). Train it again.") from None


def _tensors(message: Any) -> Iterator[TensorProto]:
    """Every tensor at any depth: in subgraphs, functions, attributes and sparse tensors."""
    if message.DESCRIPTOR is TensorProto.DESCRIPTOR:
        yield message
        return
    for field, value in message.ListFields():
        if field.type == field.TYPE_MESSAGE:
            for child in [value] if isinstance(value, Message) else value:
                yield from _tensors(child)
