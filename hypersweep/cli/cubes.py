"""Commands on cube files: info, convert and calibrate."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hypersweep.cli import options
from hypersweep.cli.terminal import print_doubts, print_table

CUBE_OUTPUT = "The suffix picks the format: .hdr, .ome.tif, .ome.zarr, .mat or .npz."


def info(
    path: Annotated[Path, Argument(help="A cube, a capture or a model.")],
    wavelengths: options.Wavelengths = None,
    axes: options.Axes = None,
    variable: options.Variable = None,
    stats: Annotated[bool, Option("--stats", help="Read every value: sum, least, most.")] = False,
) -> None:
    """Describe a cube, a capture or a model."""
    if path.suffix.lower() == ".onnx":
        facts = _model_facts(path)
    else:
        facts = _cube_facts(path, wavelengths, axes, variable, stats)
    print_table((f"{name}:", str(value)) for name, value in facts.items() if value is not None)


def convert(
    source: Path,
    output: Annotated[Path, Argument(help=CUBE_OUTPUT)],
    wavelengths: options.Wavelengths = None,
    axes: options.Axes = None,
    variable: options.Variable = None,
    partial: Annotated[bool, Option("--partial", help="Keep what a broken sweep has.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a cube in another format, with its wavelengths and pixel size."""
    from acquisition.files.reading import read_cube
    from acquisition.files.writing import write_cube

    options.protect_inputs(output, source)
    cube = read_cube(source, wavelengths, axes=axes, variable=variable, partial=partial)
    write_cube(cube, output, overwrite=overwrite)
    print(f"Wrote {output}: {cube}")
    print_doubts(cube.info.verdict)


def calibrate(
    raw: Path,
    output: Annotated[Path, Option("--output", "-o", help=CUBE_OUTPUT)],
    white: options.White = None,
    dark: options.Dark = None,
    wavelengths: options.Wavelengths = None,
    axes: options.Axes = None,
    variable: options.Variable = None,
    line_scan: options.LineScan = False,
    witness: options.WitnessPlace = None,
    align: Annotated[bool, Option(help="Bring the bands into the pose of the first.")] = True,
    overwrite: options.Overwrite = False,
) -> None:
    """Turn raw counts into reflectance; NaN where it cannot be known."""
    from acquisition.files.writing import write_cube
    from inference.opening import Opening

    options.protect_inputs(output, raw, white, dark)
    specimen = Opening(wavelengths, axes, variable, line_scan, witness).open(raw, white, dark)
    cube = replace(specimen, align=align).reflectance(is_lazy=True)
    write_cube(cube, output, overwrite=overwrite)
    print(f"Wrote {output}: {cube}")
    print_doubts(cube.info.verdict)


def _span(wavelengths: Any) -> str:
    return f"{len(wavelengths)} from {min(wavelengths):g} to {max(wavelengths):g} nm"


def _model_facts(path: Path) -> dict[str, Any]:
    from inference.models.model import load_model

    model = load_model(path)
    few = len(model.wavelengths) <= 32
    return {
        **{name.replace("_", " "): value for name, value in model.identity.items()},
        "wavelengths": ", ".join(f"{nm:g}" for nm in model.wavelengths)
        if few
        else _span(model.wavelengths),
        "threshold": f"{model.threshold:.4g}",
        "training patients": model.card.training_patients,
        "validation": " ".join(model.card.trust_in_words),
        "notes": " ".join(model.card.notes) or None,
    }


def _cube_facts(
    path: Path, wavelengths: str | None, axes: str | None, variable: str | None, stats: bool
) -> dict[str, Any]:
    import numpy as np

    from acquisition.arrays.lazy import tiles
    from acquisition.cube import SIMULATED_NOTICE
    from acquisition.files.reading import open_stored, read_options

    given = read_options(wavelengths, axes, variable, partial=True)
    found, stored = open_stored(path, given)
    nm = stored.wavelengths if given.wavelengths is None else given.wavelengths
    bands, rows, cols = stored.data.shape
    details = stored.info
    exposures = details.exposure_ms
    facts = {
        "warning": SIMULATED_NOTICE if details.simulated else None,
        "format": found.name,
        "shape": f"{bands} bands, {rows} rows, {cols} columns",
        "type": stored.data.dtype,
        "wavelengths": f"unknown. {stored.why_no_wavelengths}." if nm is None else _span(nm),
        **details.settings,
        "kind": details.kind or "not stated",
        "pixel size": f"{details.pixel_size_mm:g} mm" if details.pixel_size_mm else "unknown",
        "exposure": exposures and f"{min(exposures):g} to {max(exposures):g} ms",
        **details.model_dump(include={"saturation", "subject", "specimen"}),
        **{role: reference.name for role, reference in stored.references.items()},
        "witness": details.witness and ",".join(map(str, details.witness)),
        **stored.notes,
        **{f"{f.check} ({f.level})": f.message for f in details.verdict},
    }
    if stats:
        parts = (stored.data[tile] for tile in tiles(stored.data))
        sums, least, most = np.array(
            [
                (np.nansum(p, dtype=float), np.fmin.reduce(p, None), np.fmax.reduce(p, None))
                for p in parts
            ]
        ).T
        facts |= {
            "sum": f"{sums.sum():.12g}",
            "values": f"{np.fmin.reduce(least):g} to {np.fmax.reduce(most):g}",
        }
    return facts
