"""Keeps other web sites, and oversized uploads, away from the server."""

from collections.abc import Awaitable, Callable, Collection

from fastapi import Request, Response
from fastapi.responses import JSONResponse

MOST_UPLOAD_BYTES = 512 * 2**20
LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")

Handler = Callable[[Request], Awaitable[Response]]

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src 'self' data: blob:; connect-src 'self'; "
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def guard(hosts: Collection[str]) -> Callable[[Request, Handler], Awaitable[Response]]:
    async def checked(request: Request, handle: Handler) -> Response:
        refusal = _refusal(request, hosts)
        response = JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else await handle(request)
        response.headers.update(_HEADERS)
        return response

    return checked


def _refusal(request: Request, hosts: Collection[str]) -> tuple[int, str] | None:
    host = request.headers.get("host", "").lower()
    name, _, port = host.rpartition(":")
    if (name if port.isdigit() else host) not in hosts:  # a foreign name that resolves to us is DNS rebinding
        return 403, "This server does not answer to that name; start it with --allow-host."
    if request.headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
        return 403, "Requests from other sites are refused."
    if request.method == "POST":
        length = request.headers.get("content-length", "")
        if not length.isdecimal() or "transfer-encoding" in request.headers:
            return 411, "An upload must state its length."
        if int(length) > MOST_UPLOAD_BYTES:
            return 413, f"An upload may have {MOST_UPLOAD_BYTES // 2**20} MB in all; use the command for larger ones."
    return None
