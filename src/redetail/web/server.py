"""Listens, and says where."""

import signal
import socket
import sys
from pathlib import Path

import uvicorn

from redetail.batch.options import Options
from redetail.errors import UsageError, first_line
from redetail.restore.model import Loader
from redetail.web.app import open_app
from redetail.web.library import open_library


def run_server(
    host: str, port: int, other_hosts: list[str], models: list[str], root: Path | None, options: Options
) -> None:
    Loader(options.device, options.precision, options.engine)  # refuse now, not at the first job
    name = f"[{host}]" if ":" in host else host
    # uvicorn raises the signal again once it has stopped, and that must not skip the clearing up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        open_library(root) as library,
        _listener(host, name, port) as listener,
        open_app(library, options, models, [name, *other_hosts]) as app,
    ):
        address = f"http://{name}:{listener.getsockname()[1]}/"
        print(f"Open {address} in a browser. Ctrl-C stops.\nYour work is kept in {library.root}", file=sys.stderr)
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=3)).run([listener])


def _listener(host: str, name: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UsageError(f"cannot listen on {name}:{port}: {first_line(error)}; try another --port") from error
