"""Taking turns with torch, as folds train in threads.

Its exporter and its default generator change state that every other call reads or writes.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_door = threading.Lock()
_changed = threading.Condition()
_sharing: set[int] = set()


@contextmanager
def shared() -> Iterator[None]:
    """Beside other threads, but never beside one that is `alone`."""
    with _door:
        _sharing.add(threading.get_ident())
    try:
        yield
    finally:
        with _changed:
            _sharing.discard(threading.get_ident())
            _changed.notify()


@contextmanager
def alone() -> Iterator[None]:
    with _door:
        with _changed:
            _changed.wait_for(lambda: not _sharing)
        yield
