"""Who may ask, and what a browser may do with the answers."""

import base64
import hashlib
import hmac
import ipaddress
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request

from pickglass.report.page import script


def is_loopback(host: str) -> bool:
    """Whether a name or an address can only mean this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def guard(app: Flask, secret: str | None, cookie: str) -> None:
    """With no `secret`, only this machine's own names are answered.

    A secret is given once in the address, and is then kept in the `cookie` of that name.
    """
    digest = base64.b64encode(hashlib.sha256(script().encode()).digest()).decode()
    headers = {
        "Content-Security-Policy": (
            f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
            "img-src 'self' data: blob:; connect-src 'self'; base-uri 'none'; "
            "form-action 'none'; frame-ancestors 'none'"
        ),
        "X-Content-Type-Options": "nosniff",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-store",
    }

    def is_secret(given: str | None) -> bool:
        return bool(secret and given and hmac.compare_digest(given.encode(), secret.encode()))

    @app.before_request
    def check() -> None:
        host = request.headers.get("Host", "")
        if not (secret or is_loopback(_name_in(host))):
            abort(403, "this server answers only to localhost: start it with --host to share it")
        own = f"http://{host}", f"https://{host}"
        foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        by_link = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
        if request.headers.get("Origin", own[0]) not in own or (foreign and not by_link):
            abort(403, "requests from other sites are refused")
        if secret and not any(
            map(is_secret, (request.args.get("secret"), request.cookies.get(cookie)))
        ):
            abort(403, "open the address that pickglass review printed last, with its secret")

    @app.after_request
    def finish(response: Response) -> Response:
        response.headers.update(headers)
        if secret and is_secret(request.args.get("secret")):
            response.set_cookie(cookie, secret, httponly=True, samesite="Lax")
        return response


def _name_in(host: str) -> str:
    """A Host header without its port, which a tunnel may have changed."""
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
