"""Commands on a cohort: train and evaluate."""

import contextlib
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hypersweep.cli import options
from hypersweep.cli.terminal import print_table, showing_progress

METHODS = (
    "live, superpixel-svm, pca-svm, pixel-svm, patch-cnn, block-svm, knn, logistic, tree or lda"
)

CohortFile = Annotated[Path, Argument(help="A CSV with patient,cube,white,dark,mask[,group].")]
AsPublished = Annotated[
    bool, Option("--as-published", help="Also run the studies' steps that can give wrong results.")
]
Steps = Annotated[int | None, Option(help="Training steps, for the networks.")]
Bands = Annotated[int | None, Option(help="Keep only the N wavelengths that matter most.")]
Sensitivity = Annotated[float | None, Option(help="Set the threshold for this, such as 0.95.")]
Labels = Annotated[str | None, Option(help="The masks' coding, as tumor=2,normal=1+3.")]
Scheduler = Annotated[str | None, Option(help="A Dask scheduler's address. [default: local cores]")]


class Split(StrEnum):
    patient = "patient"
    random = "random"


def train(
    cohort: CohortFile,
    output: Annotated[Path, Option("--output", "-o", help="The model, an .onnx file.")],
    method: Annotated[str, Option(help=METHODS)] = "live",
    steps: Steps = None,
    bands: Bands = None,
    sensitivity: Sensitivity = None,
    superpixels: int = 1000,
    as_published: AsPublished = False,
    seed: options.Seed = 0,
    labels: Labels = None,
    span: options.Range = None,
    scheduler: Scheduler = None,
    wavelengths: options.Wavelengths = None,
    axes: options.Axes = None,
    variable: options.Variable = None,
    line_scan: options.LineScan = False,
) -> None:
    """Train a model. An interrupted network resumes when the command is run again."""
    from inference.training import train as training

    options.check_output(output, ".onnx")
    checkpoints = output.with_suffix(".checkpoints")
    with showing_progress() as progress:
        model = training.train(
            cohort,
            method,
            as_published=as_published,
            steps=steps,
            superpixels=superpixels,
            bands=bands,
            sensitivity=sensitivity,
            seed=seed,
            checkpoints=checkpoints,
            scheduler=scheduler,
            progress=progress,
            labels=labels,
            range_nm=options.parse_range(span),
            wavelengths=wavelengths,
            axes=axes,
            variable=variable,
            line_scan=line_scan,
        )
    model.save(output)
    with contextlib.suppress(OSError):
        checkpoints.rmdir()
    print(*model.card.notes, f"Wrote {output}: {model}", sep="\n")


def evaluate(
    cohort: CohortFile,
    output: Annotated[Path, Option("--output", "-o", help="A folder for the tables and report.")],
    method: Annotated[
        list[str] | None, Option(help=f"One or more of {METHODS}. [default: live]")
    ] = None,
    split: Annotated[Split, Option(help="random is the optimistic 75/25 split.")] = Split.patient,
    folds: Annotated[
        int | None, Option(help="Grouped by patient. [default: one per patient]")
    ] = None,
    for_patient: Annotated[
        bool, Option("--for-patient", help="Also score each model adapted to the patient's normal.")
    ] = False,
    steps: Steps = None,
    bands: Bands = None,
    sensitivity: Sensitivity = None,
    superpixels: Annotated[str, Option(help="A count, or counts to compare: 250,1000.")] = "1000",
    as_published: AsPublished = False,
    seed: options.Seed = 0,
    labels: Labels = None,
    span: options.Range = None,
    scheduler: Scheduler = None,
    wavelengths: options.Wavelengths = None,
    axes: options.Axes = None,
    variable: options.Variable = None,
    line_scan: options.LineScan = False,
) -> None:
    """Validate methods on held-out patients, and write tables and a report."""
    from inference.evaluation import validation
    from inference.evaluation.metrics import METRICS
    from inference.evaluation.results import mean_and_sd

    options.check_output(output)
    with showing_progress() as progress:
        evaluation = validation.evaluate(
            cohort,
            [name for given in method or ["live"] for name in given.split(",")],
            output=output,
            split=split.value,
            folds=folds,
            for_patient=for_patient,
            as_published=as_published,
            steps=steps,
            superpixels=[
                int(n) for n in options.numbers(superpixels, None, "--superpixels", "250,1000")
            ],
            bands=bands,
            sensitivity=sensitivity,
            seed=seed,
            scheduler=scheduler,
            progress=progress,
            labels=labels,
            range_nm=options.parse_range(span),
            wavelengths=wavelengths,
            axes=axes,
            variable=variable,
            line_scan=line_scan,
        )
    for group, table in evaluation.summary().items():
        rows = [[name, *map(mean_and_sd, metrics.values())] for name, metrics in table.items()]
        print_table([[f"patients: {group}", *METRICS], *rows])
        print()
    print(evaluation.caption, f"Wrote {output / 'report.html'} and its tables.", sep="\n")


def spread_methods(arguments: list[str]) -> list[str]:
    """Let `evaluate --method a b` mean `--method a --method b`, which Click cannot."""
    spread: list[str] = []
    for argument in arguments:
        follows_method = arguments[0] == "evaluate" and spread[-2:-1] == ["--method"]
        if follows_method and argument.replace("-", "").isalpha() and argument[0] != "-":
            spread.append("--method")
        spread.append(argument)
    return spread
