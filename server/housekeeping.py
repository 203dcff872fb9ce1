"""What keeps a service that runs for weeks from growing."""

import asyncio
import ctypes
import gc
import platform
import time

from server.service import Service

EVERY_S = 20.0


async def keep_house(service: Service) -> None:
    while True:
        await asyncio.sleep(EVERY_S)
        for stream_id, opened in list(service.streams.items()):
            if time.monotonic() - opened.used_at > service.limits.idle_stream_s:
                del service.streams[stream_id]
        await asyncio.to_thread(_release_memory)


def _release_memory() -> None:
    """Reference cycles hold a few frames of each sweep until a full collection, which is rare,
    and glibc keeps what each thread has freed.
    """
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
