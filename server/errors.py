"""Why the service refuses a request that is well formed."""

from acquisition.errors import HypersweepError


class NotFoundError(HypersweepError):
    """An ID names nothing."""


class ConflictError(HypersweepError):
    """It cannot be done as things stand."""


class TooBusyError(HypersweepError):
    """A limit on work in progress is reached, so trying again later will help."""


def not_found(what: str) -> NotFoundError:
    return NotFoundError(f"There is no such {what}. Check the ID.")


def too_busy(what: str) -> TooBusyError:
    return TooBusyError(f"{what} Try again shortly.")
