"""Flags that several commands share."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

from redetail.errors import UsageError, require

Model = Annotated[
    str | None, Option("-m", "--model", "-n", help="A name from `redetail models`, a file, or hf://owner/repo/file.")
]
Scale = Annotated[int | None, Option("-s", "--scale", help="2, 3 or 4. By default the model's, or 4.")]
Fast = Annotated[bool, Option("--fast", help="Use the fast model, which is a little softer.")]
Dust = Annotated[bool, Option("--dust", help="Remove specks, hairs and thin scratches from a scan.")]
Mask = Annotated[Path | None, Option(metavar="FILE", help="Your own map of the dust: white where it is to be filled.")]
Unfade = Annotated[bool, Option("--unfade", help="Give a faded print its black, white and neutral greys back.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:1, mps...")]
Precision = Annotated[str, Option(help="auto, fp32, int16, bf16 or fp16.")]
Engine = Annotated[str, Option(help="auto, torch, native or triton.")]
GroupSize = Annotated[int | None, Option(help="The paper's n_s, for a checkpoint trained with an unusual one.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace outputs that are there already.")]
NoGuards = Annotated[bool, Option("--no-guards", help="Leave out the steps that the model names around its network.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def pair(text: str, rule: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"\s*(\d{1,9})\s*[,x× ]\s*(\d{1,9})\s*", text, re.IGNORECASE)):
        raise UsageError(f"{rule}, not {text!r}")
    return int(found[1]), int(found[2])


def place(at: str | None) -> tuple[int, int] | None:
    return pair(at, "--at takes X,Y, such as 400,250") if at else None


def require_free(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    from redetail.files import is_write_protected

    is_input = path.exists() and any(given.exists() and path.samefile(given) for given in inputs)
    require(not is_input, f"{path}: it is an input, which is never replaced; choose another -o")
    require(not is_write_protected(path), f"{path}: it is write-protected, so it is never replaced; choose another -o")
    require(overwrite or not path.exists(), f"{path}: it is there already; choose another -o, or pass --overwrite")
