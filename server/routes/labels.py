from fastapi import APIRouter, Response

from acquisition.files.reading import source_files
from acquisition.tables import to_csv
from server.errors import ConflictError
from server.http.downloads import pieces_of, zip_response
from server.http.responses import DOWNLOAD
from server.routes.dependencies import Admitted, Shared
from server.schemas.captures import Labels
from server.workspace.labelling import NO_LABELS

router = APIRouter(tags=["labels"])


@router.get("/captures/{capture_id}/labels")
def get_labels(service: Shared, capture_id: str) -> Labels:
    """The outlines drawn on a capture. What they leave out is unlabelled, not normal."""
    return service.archive.labelling.get(service.archive.record(capture_id).id)


@router.put("/captures/{capture_id}/labels")
async def set_labels(service: Admitted, capture_id: str, labels: Labels) -> Labels:
    """Replace them. Where outlines nest, the smaller one wins."""
    archive = service.archive
    await service.work(lambda: archive.labelling.set(capture_id, archive.cube(capture_id), labels))
    return labels


@router.get("/cohort", response_class=Response, responses=DOWNLOAD)
def export_cohort(service: Admitted) -> Response:
    """A zip of every labelled capture, its references and labels, and cohort.csv for `train`."""
    rows, data = service.archive.labelling.cohort(), service.archive.data
    if not rows:
        raise ConflictError(NO_LABELS)

    cubes = {row[column] for row in rows for column in ("cube", "white", "dark")} - {""}
    paths = [path for name in sorted(cubes) for path in source_files(data / name)]
    paths += [data / row["mask"] for row in rows]
    files = {path.relative_to(data).as_posix(): pieces_of(path) for path in paths}
    members = {"cohort.csv": [to_csv(rows).encode()], **files}
    return zip_response(members, "cohort.zip", any(row["note"] for row in rows))
