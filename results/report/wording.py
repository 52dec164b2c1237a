"""The sentence with which a fit's report opens."""

from ...common.presentation.printing import format_number
from ...model.design import trait_name
from .shown import Shown


def headline(fit: Shown) -> str:
    """Each trait's heritability, with its scale."""
    design, summary = fit.design, fit.summary()

    def estimate(name: str) -> str:
        mean, low, high = (format_number(x, 2) for x in summary.loc[name, ["mean", "q2.5", "q97.5"]])
        return f"{mean} (95% interval {low} to {high})"

    names = {trait: trait_name(design, "h2", number) for number, trait in enumerate(design.traits)}
    found = [f"{trait} is {estimate(name)}" for trait, name in names.items() if name in summary.index]
    if not found:
        return "The model has no additive genetic term, and so no heritability."
    scales = "" if design.is_gaussian else f" on the latent scale, and {estimate('h2_observed')} on the observed scale"
    return f"The heritability of {', and of '.join(found)}{scales}."
