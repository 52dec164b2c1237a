"""The names of parameters, such as `variance[animal, bwt]`: a kind, and in brackets a label of several parts."""

MARGINAL_COLUMNS = ("mean", "sd", "q2.5", "q50", "q97.5")
PROBABILITIES = (0.025, 0.5, 0.975)


def kind_of(name: str) -> str:
    """`variance` for `variance[animal]`."""
    return name.partition("[")[0]


def join_label(*parts: str | None, separator: str = ", ") -> str:
    """Without the parts that are absent, such as the trait's name in a model of one trait."""
    return separator.join(filter(None, parts))


def tight(text: str) -> str:
    """The form in which a user's spelling of a name or a term is matched: without spaces."""
    return "".join(text.split())
