"""OME-Zarr. Written as version 0.4 on Zarr format 2, which viewers open; 0.5 is read too.

Our own cubes have one uncompressed chunk per frame, and a journal with a line for each frame
that reached the disk: Zarr alone reads a missing frame as zeros.
"""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from acquisition.cube import SIMULATED_NOTICE, Cube, CubeInfo, Wavelengths
from acquisition.errors import InputError
from acquisition.files.publish import sync
from acquisition.files.stored import (
    ReadOptions,
    Stored,
    arranged,
    check_expansion,
    dump_info,
    load_info,
    settle_axes,
)
from acquisition.files.wavelengths import from_band_names
from acquisition.lazy import Array, LazyArray, Shape, take_bands, tiles

JOURNAL = "frames.jsonl"
MILLIMETERS_PER_UNIT = {"nanometer": 1e-6, "micrometer": 1e-3, "millimeter": 1.0, "meter": 1e3}
# Zarr would also run the "pickle" codec, if a file named it.
SAFE_CODECS = {
    *("blosc", "bytes", "bz2", "crc32c", "delta", "gzip", "lz4", "lzma"),
    *("sharding_indexed", "shuffle", "transpose", "zlib", "zstd"),
}


class FrameWriter:
    """Writes a cube frame by frame, in any order. It reads as unfinished until `finish`."""

    def __init__(
        self,
        path: Path,
        wavelengths: Wavelengths,
        frame_shape: tuple[int, int],
        dtype: np.dtype[Any],
        info: CubeInfo,
        capture: Mapping[str, Any] | None = None,
    ) -> None:
        self.path = path
        self._ours = {
            "complete": False,
            "wavelengths": wavelengths.tolist(),
            "info": dump_info(info),
            "capture": capture,
        }
        attributes = {**_ome_attributes(wavelengths, dtype, info), "hypersweep": self._ours}
        self._group = zarr.create_group(path, zarr_format=2, attributes=attributes)
        self._array = self._group.create_array(
            "0",
            shape=(len(wavelengths), *frame_shape),
            chunks=(1, *frame_shape),
            dtype=dtype,
            compressors=None,
            chunk_key_encoding={"name": "v2", "separator": "/"},
            config={"write_empty_chunks": True},
        )
        (path / JOURNAL).touch()

    def write(self, band: int, frame: Array, durable: bool = False, **notes: Any) -> None:
        pixels = np.ascontiguousarray(frame, self._array.dtype)
        self._array[band] = pixels
        if durable:
            folder = self.path / "0" / str(band)
            for item in (folder / "0" / "0", folder / "0", folder):
                sync(item)
        with (self.path / JOURNAL).open("a") as journal:
            journal.write(
                json.dumps({"band": band, "crc32": zlib.crc32(pixels.data), **notes}) + "\n"
            )

    def finish(self, complete: bool = True, capture: Mapping[str, Any] | None = None) -> None:
        for name in (JOURNAL, ".zgroup", "0/.zarray", "0"):
            sync(self.path / name)
        self._group.attrs["hypersweep"] = self._ours | {"complete": complete, "capture": capture}
        sync(self.path / ".zattrs")
        sync(self.path)


def write(cube: Cube, path: Path) -> None:
    dtype = cube.data.dtype.newbyteorder("=")
    writer = FrameWriter(path, cube.wavelengths, cube.shape[1:], dtype, cube.info)
    for bands, rows in tiles(cube.data, frames=True):
        for band, frame in enumerate(cube.data[bands, rows], bands.start):
            writer.write(band, frame)
    writer.finish()


def our_attributes(path: Path) -> dict[str, Any]:
    file = path / ".zattrs"
    return dict(json.loads(file.read_bytes()).get("hypersweep", {})) if file.exists() else {}


def read_journal(path: Path) -> list[dict[str, Any]]:
    """A last line that a crash cut short is left out."""
    if not (path / JOURNAL).exists():
        return []
    return [json.loads(line) for line in (path / JOURNAL).read_text().split("\n")[:-1]]


def is_replaceable(path: Path) -> bool:
    ours = our_attributes(path)
    return bool(ours) and not ours["capture"]


def read(path: Path, options: ReadOptions) -> Stored:
    if ours := our_attributes(path):
        return _read_ours(path, ours, options)
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        array = _open_array(path)
        return Stored(_lazy(array, settle_axes(array.shape, options)))
    attributes: dict[str, Any] = dict(root.attrs)
    attributes = attributes.get("ome", attributes)
    if "bioformats2raw.layout" in attributes:
        return read(path / "0", options)
    if "multiscales" not in attributes:
        raise InputError("It is a Zarr group with no OME image. Name the array's own folder.")
    image = attributes["multiscales"][0]
    level = image["datasets"][0]
    if not (path / level["path"]).resolve().is_relative_to(path.resolve()):
        raise InputError("Its image lies outside its own folder. Export it again.")
    array = _open_array(path / level["path"])
    stacked = [size for size in array.shape[:-2] if size > 1]
    if len(stacked) > 1:
        raise InputError(
            f"Its image has shape {array.shape}, with several times or depths. Export one."
        )
    names = [str(c.get("label", "")) for c in attributes.get("omero", {}).get("channels", [])]
    axes = "".join("b" if size > 1 else "-" for size in array.shape[:-2]) + "yx"
    data = _lazy(array, axes)
    return Stored(
        data,
        from_band_names(names) if len(names) == len(data) else None,
        CubeInfo(pixel_size_mm=_pixel_size(image)),
        "Its channels are not named by wavelength",
    )


def _read_ours(path: Path, ours: dict[str, Any], options: ReadOptions) -> Stored:
    info, wavelengths = load_info(ours["info"]), np.array(ours["wavelengths"])
    capture = ours["capture"] or {}
    checksums = {entry["band"]: entry["crc32"] for entry in read_journal(path)}
    is_whole = ours["complete"] and len(checksums) == len(wavelengths)
    if not is_whole and not (options.partial and checksums):
        raise InputError(
            f"It is a partial capture, with {len(checksums)} of {len(wavelengths)} frames: "
            f"{capture.get('reason') or 'The sweep is still running, or was cut off.'} "
            "Capture it again; `hypersweep convert --partial` saves the frames that it has."
        )
    array = _open_array(path / "0", bounded=False)

    def read_checked(bands: slice, rows: slice) -> Array:
        frames = np.asarray(array[bands])
        for band, frame in zip(range(len(wavelengths))[bands], frames, strict=True):
            if zlib.crc32(frame) != checksums[band]:
                raise InputError(
                    f"The frame at {wavelengths[band]:g} nm does not match its checksum. "
                    "Restore the capture from a backup."
                )
        return frames[:, rows]

    shape: Shape = (array.shape[0], array.shape[1], array.shape[2])
    kept = np.array(sorted(checksums))
    return Stored(
        take_bands(LazyArray(shape, np.dtype(array.dtype), read_checked), kept),
        wavelengths[kept],
        info.for_bands(kept),
        notes={key: str(capture[key]) for key in ("state", "reason") if capture.get(key)},
        references={
            role: path.with_name(Path(name).name)
            for role, name in capture.get("references", {}).items()
        },
    )


def _open_array(path: Path, bounded: bool = True) -> zarr.Array[Any]:
    name = ".zarray" if (path / ".zarray").exists() else "zarr.json"
    metadata = json.loads((path / name).read_bytes())
    listed = [metadata.get("compressor"), *(metadata.get("filters") or [])]
    listed += metadata.get("codecs", [])
    while listed:
        if codec := listed.pop():
            codec_name = codec.get("id") or codec["name"]
            if codec_name.removeprefix("numcodecs.") not in SAFE_CODECS:
                raise InputError(
                    f"It uses the codec '{codec_name}', which is not known to be safe. "
                    "Save it with Blosc, Zstandard or gzip."
                )
            for nested in ("codecs", "index_codecs"):
                listed += codec.get("configuration", {}).get(nested, [])
    array = zarr.open_array(path, mode="r")
    chunk_bytes = int(np.prod(array.chunks, dtype=object)) * array.dtype.itemsize
    on_disk = sum(file.stat().st_size for file in path.rglob("*"))
    check_expansion(on_disk, max(chunk_bytes, array.nbytes if bounded else 0))
    return array


def _lazy(array: zarr.Array[Any], axes: str) -> LazyArray:
    """`axes` marks each axis of length one, which is dropped, with "-"."""

    def read_part(slices: tuple[slice, ...]) -> Array:
        remaining = iter(slices)
        return np.asarray(array[tuple(0 if axis == "-" else next(remaining) for axis in axes)])

    shape = tuple(size for size, axis in zip(array.shape, axes, strict=True) if axis != "-")
    return arranged(shape, np.dtype(array.dtype), axes.replace("-", ""), read_part)


def _pixel_size(image: dict[str, Any]) -> float | None:
    axes = image.get("axes", [])[-2:]
    if len(axes) < 2 or not all(isinstance(axis, dict) for axis in axes):
        return None
    size = np.array([MILLIMETERS_PER_UNIT.get(axis.get("unit"), np.nan) for axis in axes])
    for owner in (image["datasets"][0], image):
        for step in owner.get("coordinateTransformations", []):
            size *= step.get("scale", [1, 1])[-2:]
    return float(size[0]) if size[0] == size[1] > 0 else None


def _ome_attributes(
    wavelengths: Wavelengths, dtype: np.dtype[Any], info: CubeInfo
) -> dict[str, Any]:
    unit = {"unit": "millimeter"} if info.pixel_size_mm else {}
    size = info.pixel_size_mm or 1.0
    top = info.saturation or (1.0 if dtype.kind == "f" else int(np.iinfo(dtype).max))
    name = SIMULATED_NOTICE if info.simulated else "cube"
    image = {
        "version": "0.4",
        "name": name,
        "axes": [
            {"name": "c", "type": "channel"},
            *({"name": axis, "type": "space", **unit} for axis in "yx"),
        ],
        "datasets": [
            {
                "path": "0",
                "coordinateTransformations": [{"type": "scale", "scale": [1.0, size, size]}],
            }
        ],
    }
    channels = [
        {
            "label": f"{nm:.10g} nm",
            "color": "FFFFFF",
            "active": band == len(wavelengths) // 2,
            "window": {"min": 0, "max": top, "start": 0, "end": top},
        }
        for band, nm in enumerate(wavelengths)
    ]
    return {"multiscales": [image], "omero": {"version": "0.4", "name": name, "channels": channels}}
