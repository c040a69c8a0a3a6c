"""Flags that several commands share."""

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from redetail.errors import require

Model = Annotated[
    str | None, Option("-m", "--model", "-n", help="A name from `redetail models`, a file, or hf://owner/repo/file.")
]
Scale = Annotated[int | None, Option("-s", "--scale", help="2, 3 or 4. By default the model's, or 4.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:1, mps...")]
Precision = Annotated[str, Option(help="auto, fp32, int16, bf16 or fp16.")]
Engine = Annotated[str, Option(help="auto, torch or native.")]
GroupSize = Annotated[int | None, Option(help="The paper's n_s, for a checkpoint trained with an unusual one.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace outputs that are there already.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def require_free(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    is_input = path.exists() and any(given.exists() and path.samefile(given) for given in inputs)
    require(not is_input, f"{path}: it is an input, which is never replaced; choose another -o")
    require(overwrite or not path.exists(), f"{path}: it is there already; choose another -o, or pass --overwrite")


def with_flags_of(shared: Callable[..., object]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the flags of `shared` too. What `shared` makes of them is the command's first argument."""
    common = inspect.signature(shared).parameters

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def combined(**values: Any) -> None:
            command(shared(**{name: values.pop(name) for name in common}), **values)

        first, *rest = common.values()
        parameters = [first, *list(inspect.signature(command).parameters.values())[1:], *rest]
        combined.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        combined.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return combined

    return decorate
