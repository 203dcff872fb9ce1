"""The fault campaign at full length."""

from benchmarks.common import table
from tests.support.faults import campaign


def faults():
    outcomes = campaign(1000, 100)
    endings = ("completed", "failed", "cancelled", "killed")
    header = ["Rode it out, cube right", "Failed with a reason", "Cancelled", "SIGKILLs"]
    return table(header, [[outcomes[ending] for ending in endings]])
