"""The criteria by which models are compared."""

from typing import Any

CRITERIA = {"dic": "DIC", "waic": "WAIC", "loo": "LOO", "log_evidence": "log evidence"}


def loss(criterion: str, values: Any) -> Any:
    """The criterion with the sign under which lower is better."""
    return -values if criterion == "log_evidence" else values
