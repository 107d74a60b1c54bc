"""Microsoft Graph's `sendMail`, with a whole MIME message."""

import base64
from urllib.parse import unquote

from tests.bench.messages import addresses
from tests.providers.standins.https import JsonServer


def error(status, code, message="It cannot be done.", **headers):
    return status, {"error": {"code": code, "message": message}}, {k.replace("_", "-"): v for k, v in headers.items()}


class Graph(JsonServer):
    def __init__(self, tls, account, entra):
        super().__init__(tls)
        self.account, self.entra = account, entra
        self.paths = []  # Of each request.
        self.refusals = []  # Answers to give in place of sending.
        self.afterwards = []  # Answers to give in place of 202, once the mail has gone.
        self.may_send_as = True

    def answer(self, request):
        self.paths.append(request.path)
        assert (request.method, request.headers["Content-Type"]) == ("POST", "text/plain")
        scope = self.entra.graph_tokens.get(request.headers["Authorization"].removeprefix("Bearer "))
        if scope is None:
            return error(401, "InvalidAuthenticationToken")
        if self.refusals:
            return self.refusals.pop(0)
        is_theirs = scope != ".default" and self.entra.address == self.account.address
        paths = {f"/v1.0/users/{self.account.address}/sendMail", *["/v1.0/me/sendMail"] * is_theirs}
        if unquote(request.path) not in paths or (scope == "Mail.Send" and not is_theirs):
            return error(403, "ErrorAccessDenied")
        if not self.may_send_as:
            return error(403, "ErrorSendAsDenied")
        if len(request.body) > 4 * 1024 * 1024:
            return 200, b""  # As reported: no error, and no mail.
        raw = base64.b64decode(request.body, validate=True)
        self.account.submit(raw, addresses(raw, "To", "Cc", "Bcc"), "from mailbox by outlook.com with mapi")
        return self.afterwards.pop(0) if self.afterwards else (202, b"")
