"""The fields of upload forms, and their documentation."""

from typing import Any

CUBE_FIELDS = {
    "cube": "Any readable cube. Repeat the field for ENVI's two files, or an image per band",
    "white": "The white reference of raw counts",
    "dark": "The dark reference of raw counts",
}
OPENING_FIELDS = {
    "wavelengths": "For files that have none: 450:950:5, or a list in nm",
    "axes": "Axis order of an unlabelled array: yxb is (rows, cols, bands)",
    "variable": "The array to read from a MATLAB or .npz file",
    "line_scan": "true to average each reference over its lines",
    "witness": "A gray patch that is in the white and the specimen: top,left,rows,cols",
}


def form_schema(
    files: dict[str, str], texts: dict[str, str], required: list[str]
) -> dict[str, Any]:
    """OpenAPI for a form that `Spool.receive` reads, which FastAPI cannot see."""
    properties = {
        n: {"type": "string", "format": "binary", "description": d} for n, d in files.items()
    }
    properties |= {name: {"type": "string", "description": text} for name, text in texts.items()}
    schema = {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }
    return {
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}
    }
