"""Google's OAuth endpoints and the Gmail API. Each request is held to the discovery document, scopes included."""

import base64
import hashlib
import json
import re
import secrets
from collections import defaultdict
from urllib.parse import urlencode

from googleapiclient.discovery_cache import get_static_doc

from tests.bench.messages import addresses, parse
from tests.providers.standins.account import without
from tests.providers.standins.https import JsonServer

DISCOVERY = json.loads(get_static_doc("gmail", "v1"))
CLIENT = {"client_id": "1-test.apps.example", "client_secret": "client-secret"}


def _methods(resource):
    yield from resource.get("methods", {}).values()
    for inner in resource.get("resources", {}).values():
        yield from _methods(inner)


def _paths(method):
    upload = method.get("mediaUpload", {}).get("protocols", {}).get("simple")
    return ["/" + method["path"], *([upload["path"]] if upload else [])]


_ROUTES = [
    (re.compile(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", path)), method)
    for method in _methods(DISCOVERY)
    if method["id"].count(".") <= 3
    for path in _paths(method)
]


def error(status, reason, message="Something is wrong."):
    return status, {"error": {"code": status, "message": message, "errors": [{"reason": reason, "domain": "global"}]}}


class Google(JsonServer):
    def __init__(self, tls, account):
        super().__init__(tls)
        self.account = account
        self.calls = []  # Such as "messages.send".
        self.faults = defaultdict(list)  # A call's next answers. A function gets the real handler to call.
        self.page_size = 100
        self.oldest_history = 0
        self.unticked = set()  # Scopes that the owner declines, by their last word.
        self.denies = False
        self.refresh_tokens, self.access_tokens, self._codes = {}, {}, {}

    def client_secrets(self):
        return {"installed": CLIENT | {"auth_uri": f"{self.url}/auth", "token_uri": f"{self.url}/token"}}

    def revoke(self):
        self.refresh_tokens.clear()
        self.access_tokens.clear()

    def answer(self, request):
        if request.path in ("/auth", "/token"):
            return self._perform(request.path[1:], lambda: getattr(self, "_" + request.path[1:])(request))
        for pattern, method in _ROUTES:
            if method["httpMethod"] == request.method and (match := pattern.fullmatch(request.path)):
                break
        else:
            return error(404, "notFound")
        name, places = method["id"].removeprefix("gmail.users."), match.groupdict()
        assert places.pop("userId") == "me"

        def handle():
            with self.account.guard:
                return self._vet(method, request) or getattr(self, "_" + name.replace(".", "_"))(request, **places)

        return self._perform(name, handle)

    def _perform(self, name, handle):
        self.calls.append(name)
        fault = self.faults[name].pop(0) if self.faults[name] else None
        return fault(handle) if callable(fault) else fault or handle()

    def _vet(self, method, request):
        scopes = self.access_tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if scopes is None:
            return error(401, "authError", "Request had invalid authentication credentials.")
        if set(scopes).isdisjoint(method["scopes"]):
            return error(403, "insufficientPermissions", "Request had insufficient authentication scopes.")
        known = DISCOVERY["parameters"] | method["parameters"]
        for name, values in request.query.items():
            assert name in known and set(values) <= set(known[name].get("enum", values)), name
        if request.body.startswith(b"{"):
            assert (
                json.loads(request.body).keys() <= DISCOVERY["schemas"][method["request"]["$ref"]]["properties"].keys()
            )
        return None

    def _auth(self, request):
        answer = {"error": "access_denied"}
        if not self.denies:
            self._codes[code := secrets.token_hex(8)] = request
            answer = {"code": code}
        query = urlencode(answer | {"state": request.get("state")})
        return 302, b"", {"Location": f"{request.get('redirect_uri')}?{query}"}

    def _token(self, request):
        form, extra = request.form, {}
        if form["grant_type"] == "authorization_code":
            asked = self._codes.pop(form["code"])
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
            assert proof.decode() == asked.get("code_challenge")
            scopes = [scope for scope in asked.get("scope").split() if scope.rpartition(".")[2] not in self.unticked]
            if asked.get("access_type") == "offline" and (asked.get("prompt") == "consent" or not self.refresh_tokens):
                extra = {"refresh_token": "1//" + secrets.token_hex(8)}
                self.refresh_tokens[extra["refresh_token"]] = scopes
        elif form["client_secret"] != CLIENT["client_secret"]:
            return 401, {"error": "invalid_client", "error_description": "Unauthorized"}
        elif (scopes := self.refresh_tokens.get(form["refresh_token"])) is None:
            return 400, {"error": "invalid_grant", "error_description": "Token has been expired or revoked."}
        elif not set(form.get("scope", "").split()) <= set(scopes):
            return 400, {"error": "invalid_scope"}
        self.access_tokens[token := "ya29." + secrets.token_hex(8)] = scopes
        return 200, {
            "access_token": token,
            "expires_in": 3599,
            "token_type": "Bearer",
            "scope": " ".join(scopes),
        } | extra

    def _getProfile(self, _request):
        return 200, {"emailAddress": self.account.address, "historyId": str(self.account.history_id)}

    def _page(self, request, key, items):
        start = int(request.get("pageToken", 0))
        end = start + min(self.page_size, int(request.get("maxResults", 100)))
        return ({key: items[start:end]} if items else {}) | ({"nextPageToken": str(end)} if end < len(items) else {})

    def _history_list(self, request):
        start = int(request.get("startHistoryId"))
        if start < self.oldest_history:
            return error(404, "notFound", "Requested entity was not found.")
        keys = {re.sub("(Added|Removed|Deleted)", r"s\1", kind) for kind in request.query["historyTypes"]}
        records = [record for record in self.account.history if int(record["id"]) > start and keys & record.keys()]
        return 200, self._page(request, "history", records) | {"historyId": str(self.account.history_id)}

    def _messages_list(self, request):
        operator, _, value = request.get("q").partition(":")
        assert operator in ("after", "rfc822msgid")
        account = self.account
        found = (
            [m for m in account.messages if m.arrived > int(value)] if operator == "after" else account.with_id(value)
        )
        if request.get("includeSpamTrash") != "true":
            found = [message for message in found if not message.labels & {"SPAM", "TRASH"}]
        return 200, self._page(request, "messages", [{"id": m.id, "threadId": m.thread} for m in reversed(found)])

    def _messages_get(self, request, id):
        message = next((message for message in self.account.messages if message.id == id), None)
        if message is None:
            return error(404, "notFound", "Requested entity was not found.")
        resource = {"id": id, "threadId": message.thread, "internalDate": str(int(message.arrived * 1000))}
        resource |= {"labelIds": sorted(message.labels)} if message.labels else {}
        if request.get("format") == "metadata":
            resource["payload"] = {"headers": [{"name": name, "value": value} for name, value in message.headers]}
        else:
            self.account.bodies_fetched.append(message)
            resource["raw"] = base64.urlsafe_b64encode(message.raw).decode().rstrip("=")
        fields = {field.partition("/")[0] for field in request.get("fields").split(",")}
        assert fields <= DISCOVERY["schemas"]["Message"]["properties"].keys()
        return 200, {key: value for key, value in resource.items() if key in fields}

    def _messages_send(self, request):
        assert request.get("uploadType") == "multipart" and request.headers.get_content_type() == "multipart/related"
        _, *parts, end = (b"\r\n" + request.body).split(b"\r\n--" + request.headers.get_boundary().encode())
        (_, metadata), (kind, raw) = (part.split(b"\r\n\r\n", 1) for part in parts)
        assert end.strip() == b"--" and b"message/rfc822" in kind
        if not (recipients := addresses(raw, "To", "Cc", "Bcc")):
            return error(400, "invalidArgument", "Recipient address required")
        thread, mail = json.loads(metadata).get("threadId"), parse(raw)
        parents = [m for m in self.account.with_id(str(mail["In-Reply-To"])) if m.thread == thread]
        joins = any(m["Subject"].removeprefix("Re: ") == mail["Subject"].removeprefix("Re: ") for m in parents)
        raw = f"Message-ID: <CA+{secrets.token_hex(8)}=x@mail.gmail.com>\r\n".encode() + without(raw, "Message-ID")
        hop = "from 1 named unknown by gmailapi.google.com with HTTPREST"
        sent = self.account.submit(raw, recipients, hop, thread if joins else None)
        return 200, {"id": sent.id, "threadId": sent.thread, "labelIds": sorted(sent.labels)}

    def _messages_insert(self, request):
        note = json.loads(request.body)
        return 200, {"id": self.account.add(base64.urlsafe_b64decode(note["raw"]), *note["labelIds"]).id}

    def _messages_batchModify(self, request):
        change = json.loads(request.body)
        if not set(change["addLabelIds"]) <= self.account.user_labels.keys():
            return error(400, "invalidArgument", "Invalid label")
        for message in self.account.messages:
            if message.id in change["ids"]:
                self.account.relabel(message, change["addLabelIds"], change["removeLabelIds"])
        return 204, b""

    def _labels_list(self, _request):
        system = [{"id": name, "name": name, "type": "system"} for name in ("INBOX", "SENT", "TRASH", "CHAT")]
        own = [{"id": id, "name": name, "type": "user"} for id, name in self.account.user_labels.items()]
        return 200, {"labels": system + own}

    def _labels_create(self, request):
        name = json.loads(request.body)["name"]
        if name.lower() in ("enviado", "chat"):
            return error(400, "invalidArgument", "Invalid label name")
        if self.account.label_id(name):
            return error(409, "aborted", "Label name exists or conflicts")
        return 200, {"id": self.account.create_label(name), "name": name}
