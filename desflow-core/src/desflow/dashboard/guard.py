"""Who may reach the dashboard: the holder of its link, from its own page or from no page."""

import secrets
from ipaddress import ip_address

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    # The charts write their own styles.
    "content-security-policy": "default-src 'self'; style-src 'self' 'unsafe-inline';"
    " img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Guard:
    """The token is never a cookie, which a browser would give to every port of the host."""

    def __init__(self, app: ASGIApp, token: str, host: str, *, local: bool) -> None:
        self._app, self._token, self._local = app, token, local
        self._names = {"localhost", host.lower()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        scope["token"] = self._token
        await (self._refusal(Request(scope)) or self._app)(scope, receive, send_guarded)

    def _refusal(self, request: Request) -> ASGIApp | None:
        headers, path = request.headers, request.scope["path"]
        offered = (
            headers.get("authorization", "").removeprefix("Bearer "),
            request.query_params.get("token", ""),
            path.removeprefix("/files/").partition("/")[0],  # so that a script can import another
        )
        if not any(secrets.compare_digest(each.encode(), self._token.encode()) for each in offered):
            reason = "this needs the token in the link that the run printed"
            return JSONResponse({"error": reason}, 401, {"www-authenticate": "Bearer"})
        host = headers.get("host", "")
        if not self._is_ours(host):
            return JSONResponse({"error": "use the host in the link that the run printed"}, 403)
        if headers.get("origin") not in (None, f"http://{host}"):
            return JSONResponse({"error": "requests from other origins are refused"}, 403)
        return None

    def _is_ours(self, host: str) -> bool:
        """Any port will do, as a tunnel may change it."""
        name, _, port = host.rpartition(":")
        name = (name if port.isdecimal() else host).strip("[]").lower()
        try:
            return ip_address(name).is_loopback or not self._local
        except ValueError:
            return name in self._names
