"""The outcome of a validation, as tables."""

from dataclasses import asdict, dataclass
from typing import Any

from acquisition.cube import SIMULATED_NOTICE
from inference.evaluation.metrics import METRICS, Spread, spread
from inference.evaluation.scoring import PatientScore

EVERYONE = "all"
UNDEFINED = "undefined"


@dataclass(frozen=True, eq=False)
class Evaluation:
    scores: list[PatientScore]
    validation: str
    optimistic: bool
    simulated: bool
    as_published: bool

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(score.method for score in self.scores))

    @property
    def caption(self) -> str:
        parts = [self.validation.capitalize(), "methods as published" * self.as_published]
        parts.append(f"{SIMULATED_NOTICE}, which is no clinical evidence" * self.simulated)
        return "; ".join(filter(None, parts)) + "."

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One per method and patient. An undefined metric is None."""
        return [
            {"method": method, "patient": s.patient, **s.metrics, "group": s.group, **self._marks()}
            for method in self.methods
            for s in self.scores
            if s.method == method
        ]

    def summary(self) -> dict[str, dict[str, dict[str, Spread]]]:
        """By group (and "all"), method and metric."""
        groups = {EVERYONE: self.scores}
        for group in dict.fromkeys(score.group for score in self.scores if score.group):
            name = f"group {group}" if group == EVERYONE else group
            groups[name] = [score for score in self.scores if score.group == group]
        return {
            group: {
                method: {
                    metric: spread([s.metrics[metric] for s in scores if s.method == method])
                    for metric in METRICS
                }
                for method in self.methods
            }
            for group, scores in groups.items()
        }

    def summary_rows(self) -> list[dict[str, Any]]:
        return [
            {"group": group, "method": method, "metric": metric, **asdict(value), **self._marks()}
            for group, table in self.summary().items()
            for method, metrics in table.items()
            for metric, value in metrics.items()
        ]

    def _marks(self) -> dict[str, Any]:
        return {
            "validation": self.validation,
            "as_published": self.as_published,
            "simulated": self.simulated,
        }


def mean_and_sd(value: Spread) -> str:
    if value.mean is None:
        return UNDEFINED
    return f"{value.mean:.3f}" + ("" if value.sd is None else f" ± {value.sd:.3f}")
