"""The sentence with which a fit's report opens."""

from ...common.presentation.printing import format_number
from ...model.design import Design, trait_name
from .shown import Shown

POINT_ESTIMATES = (
    "`mean` is the REML estimate and `sd` its standard error, by the delta method for a ratio. The limits are 1.96 "
    "standard errors away, and are poor near a bound."
)


def families(design: Design) -> str:
    """Such as `poisson (log)`, and with the traits' names if they differ."""
    responses = (design.responses[trait] for trait in design.data_traits)
    texts = {response.name: f"{response.family.name} ({response.family.link})" for response in responses}
    if len(set(texts.values())) == 1:
        return next(iter(texts.values()))
    return ", ".join(f"{trait}: {text}" for trait, text in texts.items())


def headline(fit: Shown) -> str:
    """Each trait's heritability, with its scale."""
    design, summary = fit.design, fit.summary()

    def estimate(name: str) -> str:
        mean, low, high = (format_number(x, 2) for x in summary.loc[name, ["mean", "q2.5", "q97.5"]])
        return f"{mean} (95% interval {low} to {high})"

    found = []
    for trait, response in enumerate(design.responses):
        if (name := trait_name(design, "h2", trait)) in summary.index:
            found.append(
                f"{response.name} is {estimate(name)}{'' if response.family.is_exact else ' on the link scale'}"
            )
            if (observed := trait_name(design, "h2_observed", trait)) in summary.index:
                found[-1] += f", and {estimate(observed)} on the observed scale"
    if not found:
        return "The model has no additive genetic term, and so no heritability."
    return f"The heritability of {'; of '.join(found)}."
