"""Stored captures with their results, labels and spectra."""

import json
import os
import re
import shutil
import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import shapely

from acquisition.annotations.classes import NO_CLASS
from acquisition.annotations.outlines import rasterize
from acquisition.arrays.lazy import Array
from acquisition.cube import Cube
from acquisition.errors import InputError
from acquisition.files.reading import read_cube
from acquisition.store.captures import Store
from acquisition.store.record import ID_PATTERN, CaptureRecord
from inference.measuring.blocks import BLOCK
from inference.measuring.one_pass import block_spectra
from inference.models.model import Model
from inference.results.folder import SUMMARY, write_result
from inference.results.result import Result
from inference.specimen import Specimen
from server.errors import ConflictError, not_found
from server.schemas.base import Point
from server.schemas.captures import Capture, Outline, Spectrum
from server.schemas.results import NormalSample, StoredResult
from server.workspace.labelling import Labelling, as_geojson

RESULT_PATTERN = rf"{ID_PATTERN}_\d{{1,9}}"


class Archive:
    def __init__(self, data: Path) -> None:
        self.store = Store(data)
        self.data = data
        self.labelling = Labelling(data, self.store)
        self._results = data / "results"
        self._results.mkdir(mode=0o700, exist_ok=True)
        self._writing = threading.Lock()
        self._block_spectra = lru_cache(2)(self._read_block_spectra)

    def record(self, capture_id: str) -> CaptureRecord:
        try:
            return self.store.record(capture_id)
        except LookupError:
            raise not_found("capture") from None

    def describe(self, *records: CaptureRecord) -> list[Capture]:
        folders = self._result_folders()
        return [
            Capture(
                **dict(record),
                results=[f for f in folders[record.id] if (self._results / f / SUMMARY).exists()],
                labelled=self.labelling.has(record.id),
            )
            for record in records
        ]

    def cube(self, capture_id: str) -> Cube:
        if (record := self.record(capture_id)).state != "completed":
            raise ConflictError(f"The capture is {record.state}, not whole. {record.reason or ''}")
        return read_cube(self.store.path(capture_id))

    def delete(self, capture_id: str) -> None:
        self.record(capture_id)
        with self._writing:
            try:
                self.store.delete(capture_id)
            except InputError as error:
                raise ConflictError(str(error)) from None
            for name in self._result_folders()[capture_id]:
                shutil.rmtree(self._results / name)

    def adapt(self, model: Model, normal: NormalSample | None) -> Model:
        if normal is None:
            return model
        cube = self.cube(normal.capture_id)
        outlines = [Outline(label="normal", points=points) for points in normal.polygons]
        region = rasterize(as_geojson(outlines), cube.shape[1:]) != NO_CLASS if outlines else None
        return model.for_patient(cube, region=region)

    def add_result(self, capture_id: str, result: Result) -> StoredResult:
        specimen = Specimen(self.cube(capture_id))
        with self._writing:
            number = 1 + max(map(_number, self._result_folders()[capture_id]), default=0)
            folder = self._results / f"{capture_id}_{number}"
            folder.mkdir()
        write_result(result, specimen, folder)
        return self.result(folder.name)

    def result_folder(self, result_id: str) -> Path:
        folder = self._results / result_id
        if not (re.fullmatch(RESULT_PATTERN, result_id) and (folder / SUMMARY).exists()):
            raise not_found("result")
        return folder

    def result(self, result_id: str) -> StoredResult:
        summary = json.loads((self.result_folder(result_id) / SUMMARY).read_text())
        return StoredResult(**summary, id=result_id, capture_id=result_id.rpartition("_")[0])

    def spectrum(self, capture_id: str, points: Sequence[Point]) -> Spectrum:
        cube = self.cube(capture_id)
        blocks = self._block_spectra(capture_id)
        rows, cols = (BLOCK * (np.arange(size) + 0.5) for size in blocks.shape[1:])
        inside = np.zeros(blocks.shape[1:], bool)
        if len(points) >= 3:
            inside = shapely.intersects_xy(
                shapely.make_valid(shapely.Polygon(points)), cols, rows[:, None]
            )
        if not inside.any():
            x, y = np.mean(points, axis=0)
            if not (0 <= y < cube.shape[1] and 0 <= x < cube.shape[2]):
                raise InputError("The point lies outside the image. Give x and y in its pixels.")
            inside[int(y) // BLOCK, int(x) // BLOCK] = True
        values = np.ma.masked_invalid(blocks[:, inside].astype(np.float64))
        return Spectrum(
            simulated=cube.simulated,
            blocks=int(inside.sum()),
            wavelengths=cube.wavelengths.tolist(),
            mean=values.mean(axis=1).tolist(),
            sd=values.std(axis=1).tolist(),
        )

    def _read_block_spectra(self, capture_id: str) -> Array:
        cube = self.cube(capture_id)
        return block_spectra(Specimen(cube).frames(cube.wavelengths))

    def _result_folders(self) -> defaultdict[str, list[str]]:
        """Their names by capture, newest first."""
        folders = defaultdict(list)
        names = re.findall(f"^{RESULT_PATTERN}$", "\n".join(os.listdir(self._results)), re.M)
        for name in sorted(names, key=_number, reverse=True):
            folders[name.rpartition("_")[0]].append(name)
        return folders


def _number(result_id: str) -> int:
    return int(result_id.rpartition("_")[2])
