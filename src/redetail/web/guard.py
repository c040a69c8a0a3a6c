"""Keeps other web sites, and oversized uploads, away from the server."""

from collections.abc import Awaitable, Callable, Collection

from fastapi import Request, Response
from fastapi.responses import JSONResponse

MOST_UPLOAD_BYTES = 512 * 2**20
MOST_UPLOADS = 4  # at once
LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")

Handler = Callable[[Request], Awaitable[Response]]

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src 'self' data:; connect-src 'self'; "
    "script-src 'self'; style-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guard(hosts: Collection[str]) -> Callable[[Request, Handler], Awaitable[Response]]:
    uploading = 0

    async def checked(request: Request, handle: Handler) -> Response:
        nonlocal uploading
        is_upload = request.headers.get("content-type", "").lower().startswith("multipart/")
        refusal = _refusal(request, hosts)
        if not refusal and is_upload and uploading >= MOST_UPLOADS:
            refusal = 429, f"{MOST_UPLOADS} uploads are under way already; try again when one has ended."
        if refusal:
            return JSONResponse({"detail": refusal[1]}, refusal[0], _HEADERS)
        uploading += is_upload
        try:
            response = await handle(request)
        finally:
            uploading -= is_upload
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return checked


def _refusal(request: Request, hosts: Collection[str]) -> tuple[int, str] | None:
    host = request.headers.get("host", "").lower()
    name, _, port = host.rpartition(":")
    if (name if port.isdigit() else host) not in hosts:  # a foreign name that resolves to us is DNS rebinding
        return 403, "This server does not answer to that name; start it with --allow-host."
    if request.headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
        return 403, "Requests from other sites are refused."
    if request.method in ("POST", "PATCH"):
        length = request.headers.get("content-length", "")
        if not length.isdecimal() or "transfer-encoding" in request.headers:
            return 411, "An upload must state its length."
        if int(length) > MOST_UPLOAD_BYTES:
            return 413, f"An upload may have {MOST_UPLOAD_BYTES // 2**20} MB in all; use the command for larger ones."
    return None
