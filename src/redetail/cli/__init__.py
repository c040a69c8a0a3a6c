"""The command line. Each command imports what it needs only when it runs, so that `--help` is quick."""

import gc
import json
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from redetail import __version__
from redetail.cli import doctor, evaluate, export, inspect, models, pack, preview, recipes, restore, serve, train
from redetail.errors import RedetailError, UsageError, first_line
from redetail.tasks import TASKS

app = typer.Typer(
    rich_markup_mode=None, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"redetail {__version__}")
        raise typer.Exit


@app.callback(epilog="Example: redetail upscale photo.jpg")
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Restore photos: enlarge them, and remove blur, noise and JPEG damage."""


_COMMANDS: list[tuple[str, Callable[..., None], str]] = [
    *((task.name, restore.command_for(task), task.example) for task in TASKS.values()),
    ("preview", preview.preview, "photo.jpg -m atd-general -m atd-tiny-x4"),
    ("eval", evaluate.evaluate, "Set5 -m atd-tiny-x4"),
    ("train", train.train, "atd-tiny-x4 --data photos/ -o runs/mine --minutes 30"),
    ("export", export.export, "-m atd-tiny-x4 -o model.onnx"),
    ("inspect", inspect.inspect, "photo.jpg -o pictures/"),
    ("models", models.models, "--json"),
    ("doctor", doctor.doctor, "--device cuda:1"),
    ("recipes", recipes.recipes, "atd-light-x4"),
    ("pack", pack.pack, "photos/ -o photos.zip"),
    ("serve", serve.serve, "--port 8000"),
]
for _name, _command, _example in _COMMANDS:
    app.command(_name, epilog=f"Example: redetail {_name} {_example}")(_command)


def run(arguments: list[str]) -> int:
    """Run a command and give its exit status. A user's mistake is one line, never a traceback."""
    try:
        return int(app(arguments or ["--help"], prog_name="redetail", standalone_mode=False) or 0)
    except RedetailError as error:
        message, status = str(error), 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        message, status = f"{error.filename or 'error'}: {first_line(error)}", 1
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer does not export the base of its usage errors
            raise
        message, status = f"{error.format_message().rstrip('.')}; see --help", 2
    print("redetail:", *message.splitlines(), file=sys.stderr)
    if "--json" in arguments:  # even if the flags could not be parsed
        print(json.dumps({"error": " ".join(message.splitlines()), "status": status}))
    return status


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Importing torch makes a million objects that all stay, and each collection would walk through them.
    gc.set_threshold(100_000)
    status = run(sys.argv[1:])
    if "triton" not in sys.modules:  # it would print a long report of leaks
        gc.freeze()  # spares the last collection, on the way out
    sys.exit(status)
