"""What a check found."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from acquisition.errors import HypersweepError

Level = Literal["good", "not assessed", "warning", "retake"]


class Finding(BaseModel):
    model_config = ConfigDict(frozen=True)

    check: str
    level: Level
    message: str


def finding(check: str, level: Level, message: str) -> Finding:
    return Finding(check=check, level=level, message=message)


class RetakeError(HypersweepError):
    """The frames were taken and kept, but they would give a wrong result."""

    def __init__(self, verdict: list[Finding]) -> None:
        super().__init__(" ".join(f.message for f in verdict if f.level == "retake"))
        self.verdict = verdict
