"""A model's figures on its own training patients, each scored by a model that had not seen them."""

from pydantic import BaseModel, ConfigDict, Field

LEAST_PATIENTS = 5

# Scores from the first value up to the second.
Band = tuple[float, float]


class Validation(BaseModel):
    """Under changes of the lamp and the filter, and with every score forced to a choice."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    patients: int
    auc: float = Field(description="Of all patients together, each weighing the same")
    sensitivity: float
    specificity: float
    worst_patient_error: float = Field(description="The highest balanced error of a patient")
    doubt: Band = Field(description="Scores from the first value up to the second are uncertain")
    adapted_error: float | None = Field(description="Balanced, given the patient's own normal")
    doubt_adapted: Band | None

    def __str__(self) -> str:
        adapted = self.adapted_error
        return (
            f"On {self.patients} held-out patients: AUC {self.auc:.2f}, sensitivity "
            f"{self.sensitivity:.0%}, specificity {self.specificity:.0%}; the worst patient had "
            f"{self.worst_patient_error:.0%} wrong"
            + (
                "."
                if adapted is None
                else f", and the mean with their own normal is {adapted:.0%}."
            )
        )
