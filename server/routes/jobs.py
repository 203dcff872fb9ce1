"""What the endpoints of every kind of job share."""

from typing import Annotated

import anyio
from fastapi import Query

from server.jobs.job import Job, Status
from server.jobs.lane import Lane

Wait = Annotated[bool, Query(description="Answer only when the job has ended")]
HowMany = Annotated[int, Query(ge=1, le=1000)]


async def status_of(job: Job[Status], wait: bool) -> Status:
    return await job.ended() if wait else job.status


async def cancelled(lane: Lane[Status], job_id: str) -> Status:
    job = lane.get(job_id)
    await anyio.to_thread.run_sync(lane.cancel, job)
    return await job.ended()
