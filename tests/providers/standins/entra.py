"""Microsoft's identity platform: discovery, the browser and device flows, refresh tokens and client credentials."""

import base64
import hashlib
import json
import secrets
import time

from tests.providers.standins.https import JsonServer

CLIENT_ID, CLIENT_SECRET, TENANT = "11111111-2222-3333-4444-555555555555", "app-secret", "example.onmicrosoft.com"
_GRAPH = "https://graph.microsoft.com/"


def _encoded(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")


def _error(code, text):
    return 400, {"error": code, "error_description": f"{text}\r\nTrace ID: 0a1b\r\nCorrelation ID: 2c3d"}


class Entra(JsonServer):
    def __init__(self, tls, address):
        super().__init__(tls)
        self.address = address
        self.grants = []  # The grant type of each request for a token.
        self.access_tokens, self.refresh_tokens = set(), []
        self.graph_tokens = {}  # To the name of its scope. Exchange takes none of these, and Graph no others.
        self.consented = set()  # Scopes, by a person who was asked or by an administrator.
        self.device_answers = ["authorization_pending"]  # Errors to give before the person has signed in.
        self.withheld = None  # The name of a scope.
        self.allows_public_clients = True
        self.outage = self.declines = False
        self.opens_the_mailbox = True  # Whether whoever signs in may use it.

    def answer(self, request):
        _, tenant, path = request.path.split("/", 2)
        base = f"{self.url}/{tenant}"
        if self.outage:
            return 503, b"<html>Service Unavailable</html>"
        if tenant != TENANT:
            return _error("invalid_tenant", "AADSTS90002: Tenant not found.")
        if path == "v2.0/.well-known/openid-configuration":
            names = {"authorization": "authorize", "token": "token", "device_authorization": "devicecode"}
            return 200, {"issuer": f"{base}/v2.0"} | {
                f"{k}_endpoint": f"{base}/oauth2/v2.0/{v}" for k, v in names.items()
            }
        if path == "oauth2/v2.0/authorize":
            return self._authorize(request)
        assert request.form["client_id"] == CLIENT_ID
        return {"oauth2/v2.0/devicecode": self._device_code, "oauth2/v2.0/token": self._token}[path](request.form)

    def _authorize(self, request):
        """The form that the page has the browser post."""
        assert (request.get("client_id"), request.get("response_mode")) == (CLIENT_ID, "form_post")
        assert request.get("redirect_uri").startswith("http://localhost:")
        self._asked, self._page = request.get("scope"), request
        declined = {"error": "access_denied", "error_description": "AADSTS65004: User declined to consent."}
        form = (declined if self.declines else {"code": "code"}) | {"state": request.get("state")}
        return 200, {"action": request.get("redirect_uri"), "form": form}

    def _device_code(self, form):
        if not self.allows_public_clients:
            return _error("invalid_client", "AADSTS70002: The client is not supported for this feature.")
        self._asked = form["scope"]
        message = f"To sign in, open {self.url}/device and enter the code F7KQ2."
        return 200, {
            "device_code": "device",
            "user_code": "F7KQ2",
            "interval": 0,
            "expires_in": 900,
            "message": message,
        }

    def _token(self, form):
        self.grants.append(grant := form["grant_type"].rpartition(":")[2])
        if grant == "client_credentials":
            assert form["scope"] in ("https://outlook.office365.com/.default", f"{_GRAPH}.default")
            if form["client_secret"] != CLIENT_SECRET:
                return 401, _error("invalid_client", "AADSTS7000215: Invalid client secret provided.")[1]
            return 200, self._access(form["scope"])
        if grant == "device_code" and self.device_answers:
            return _error(self.device_answers.pop(0), "AADSTS70000: The person has not agreed.")
        if grant == "refresh_token" and form["refresh_token"] not in self.refresh_tokens:
            return _error("invalid_grant", "AADSTS50173: The provided grant has expired due to it being revoked.")
        asked = {
            scope for scope in (form["scope"] if grant == "refresh_token" else self._asked).split() if "/" in scope
        }
        if len({scope.rpartition("/")[0] for scope in asked}) > 1:
            return _error("invalid_request", "AADSTS28000: The scope contains more than one resource.")
        if grant == "refresh_token" and not asked <= self.consented:
            return _error("invalid_grant", "AADSTS65001: The user or administrator has not consented.")
        self.refresh_tokens.append(secrets.token_hex(16))
        claims = {"iss": f"{self.url}/{TENANT}/v2.0", "aud": CLIENT_ID, "sub": "s", "oid": "u", "tid": "t"}
        claims |= {"iat": int(time.time()), "exp": int(time.time()) + 3600, "preferred_username": self.address}
        if grant == "authorization_code":
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
            assert (form["code"], proof.decode()) == ("code", self._page.get("code_challenge"))
            claims["nonce"] = self._page.get("nonce")
        scopes = sorted(scope for scope in asked if scope.rpartition("/")[2] != self.withheld)
        self.consented.update(scopes)
        return 200, self._access(min(asked)) | {
            "scope": " ".join([*scopes, "openid"]),
            "refresh_token": self.refresh_tokens[-1],
            "id_token": f"{_encoded({'alg': 'none'})}.{_encoded(claims)}.",
            "client_info": _encoded({"uid": "u", "utid": "t"}),
        }

    def _access(self, scope):
        token = secrets.token_hex(1000)  # Real ones are this long.
        if scope.startswith(_GRAPH):
            self.graph_tokens[token] = scope.removeprefix(_GRAPH)
        elif self.opens_the_mailbox:
            self.access_tokens.add(token)
        return {"token_type": "Bearer", "access_token": token, "expires_in": 3599}
