"""The errors that a user can cause. Each message is one line: the thing, the cause and the remedy."""

import difflib
from collections.abc import Iterable
from importlib.util import find_spec


class RedetailError(Exception):
    """The base of every error that redetail raises on purpose."""


class InputError(RedetailError):
    """An image could not be read, restored or written. The command exits with 1."""


class UsageError(RedetailError, ValueError):
    """The call itself was wrong: a setting, a model or a recipe. The command exits with 2."""


def nearest_hint(word: str, choices: Iterable[str]) -> str:
    """Suggest the choice that `word` most resembles."""
    folded = {choice.casefold(): choice for choice in choices}
    (nearest,) = difflib.get_close_matches(word.casefold(), folded, n=1, cutoff=0)
    return f"did you mean {folded[nearest]!r}?"


def first_line(error: BaseException) -> str:
    """The gist of another library's error."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def require(holds: object, message: str) -> None:
    if not holds:
        raise UsageError(message)


def require_positive(settings: object, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        numbers = value if isinstance(value, tuple) else (value,)
        require(numbers and all(number > 0 for number in numbers), f"{name} must be above 0, not {value}")


def require_extra(extra: str, *modules: str, kind: type[RedetailError] = UsageError) -> None:
    if any(find_spec(module) is None for module in modules):
        raise kind(f"this needs the '{extra}' extra; in a clone of redetail, run: pip install '.[{extra}]'")
