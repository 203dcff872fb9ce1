"""What request bodies are made of."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

Coordinate = Annotated[float, Field(ge=-1e5, le=1e5), AfterValidator(lambda at: round(at, 2))]
Point = Annotated[tuple[Coordinate, Coordinate], Field(description="x, y in pixels")]
Polygon = Annotated[list[Point], Field(min_length=3, max_length=1000)]


class Body(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
