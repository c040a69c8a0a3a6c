"""Listens, and says where."""

import socket
import sys

import uvicorn

from redetail.backends import choose_backend, choose_device
from redetail.batch.options import Options
from redetail.errors import UsageError, first_line
from redetail.web.app import create_app


def run_server(host: str, port: int, other_hosts: list[str], models: list[str], options: Options) -> None:
    choose_backend(choose_device(options.device), options.precision, options.engine)  # refuse now, not at the first job
    name = f"[{host}]" if ":" in host else host
    app = create_app(options, models, [name, *other_hosts])
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UsageError(f"cannot listen on {name}:{port}: {first_line(error)}; try another --port") from error
    print(f"Open http://{name}:{listener.getsockname()[1]}/ in a browser. Ctrl-C stops.", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
