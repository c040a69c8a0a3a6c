"""`redetail serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from redetail.cli import flags
from redetail.errors import require_extra


def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8765,
    host: Annotated[
        str, Option(help="The address to listen on. The page has no login, so mind who can reach it.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, Option(help="Another name by which browsers may call this machine.")
    ] = None,
    model: Annotated[
        list[str] | None, Option("-m", "--model", help="A model to offer beside the bundled ones.")
    ] = None,
    library: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where the list, its photos and results are kept. By default, in your data folder."),
    ] = None,
    device: flags.Device = "auto",
    precision: flags.Precision = "auto",
    engine: flags.Engine = "auto",
    tile: Annotated[int | None, Option(help="As for upscale.")] = None,
) -> None:
    """Restore photos in a page in your browser."""
    require_extra("web", "fastapi", "uvicorn", "python_multipart", "pathvalidate", "platformdirs")
    from redetail.batch.options import Options
    from redetail.web.server import run_server

    options = Options(device=device, precision=precision, engine=engine, tile=tile)
    run_server(host, port, allow_host or [], model or [], library, options)
