"""The criteria by which models are compared."""

from typing import Any

from ..model.design import Design
from ..model.families.base import Family

CRITERIA = {"dic": "DIC", "waic": "WAIC", "loo": "LOO", "log_evidence": "log evidence"}
RESTRICTED = "restricted_log_likelihood"


def loss(criterion: str, values: Any) -> Any:
    """The criterion with the sign under which lower is better."""
    return values * {"log_evidence": -1, RESTRICTED: -2}.get(criterion, 1)


def same_data_type(first: Family, second: Family) -> bool:
    """Whether two likelihoods are densities of the same kind of record, without which their criteria do not compare."""
    return (first.size_key, first.is_discrete) == (second.size_key, second.is_discrete)


def family_names(design: Design) -> str:
    return ", ".join(dict.fromkeys(design.responses[trait].family.name for trait in design.data_traits))
