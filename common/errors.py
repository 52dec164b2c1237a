"""The errors that users see, and the wording that they share."""

import difflib
from collections.abc import Collection, Iterable
from itertools import islice


class InputError(ValueError):
    """The input or the set-up cannot be used. The message names the cause and the remedy."""


class EngineError(RuntimeError):
    """An engine started on valid input and could not finish."""


def suggest(word: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid word, or lists the choices when none is near."""
    choices = {choice.lower(): choice for choice in valid}
    if nearest := difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.6):
        return f"Did you mean {choices[nearest[0]]!r}?"
    return f"The choices are {first_few([repr(choice) for choice in choices.values()], 12)}."


def first_few(items: Collection[object], shown: int = 5) -> str:
    """The first items, and the count when some are left out."""
    text = ", ".join(str(item) for item in islice(items, shown))
    return text if len(items) <= shown else f"{text}, ... ({len(items):,} in all)"


def choice(what: str, word: object, valid: Collection[str]) -> str:
    """The word, if it is one of the valid ones."""
    if not isinstance(word, str) or word not in valid:
        raise InputError(f"{word!r:.80} is not a known {what}. {suggest(str(word), valid)}")
    return word
