"""What a check found."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict

from acquisition.errors import HypersweepError

Level = Literal["good", "not assessed", "warning", "retake"]
# From the best to the worst.
LEVELS: tuple[Level, ...] = get_args(Level)


class Finding(BaseModel):
    model_config = ConfigDict(frozen=True)

    check: str
    level: Level
    message: str


def finding(check: str, level: Level, message: str) -> Finding:
    return Finding(check=check, level=level, message=message)


def worst(verdict: Iterable[Finding]) -> Level:
    return max((found.level for found in verdict), key=LEVELS.index, default="good")


def why_retake(verdict: Iterable[Finding]) -> str:
    """Empty if nothing calls for it."""
    return " ".join(found.message for found in verdict if found.level == "retake")


def updated(earlier: Iterable[Finding], later: Sequence[Finding]) -> tuple[Finding, ...]:
    """A check that was made again replaces its earlier finding, unless that was worse."""

    def is_replaced(old: Finding) -> bool:
        again = [new for new in later if new.check == old.check]
        return bool(again) and worst([old, *again]) == worst(again)

    return (*(old for old in earlier if not is_replaced(old)), *later)


class RetakeError(HypersweepError):
    """The frames were taken and kept, but they would give a wrong result."""

    def __init__(self, verdict: list[Finding]) -> None:
        super().__init__(why_retake(verdict))
        self.verdict = verdict
