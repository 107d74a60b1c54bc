"""Reading Gmail by its history, which sees a reply wherever it has been filed, read or not."""

import base64
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from threading import Event

from gateway.core import limits
from gateway.core.errors import Undeliverable
from gateway.core.headers import Headers
from gateway.core.jsontext import Json
from gateway.core.times import stamp
from gateway.mail.gmail.api import ME, Api, Refused, headers_of
from gateway.mail.gmail.api_labels import label_id
from gateway.mail.gmail.grant import MODIFY
from gateway.mail.ports import KEPT_OF_OVERSIZED, RECORD_FOLDER, SYSTEM_LABELS, UNFETCHED, Incoming, News

_CLOCK_SKEW = timedelta(hours=1)
_AWAITED_FOR = timedelta(hours=1)
_BACKLOG = 100  # Mails. More than this can outrun a minute's quota.
_BACKLOG_RETRIES = 7  # Google's client then waits two minutes in all, on average.


class GmailMailbox:
    search_cost = 1

    def __init__(self, api: Api) -> None:
        self._api = api
        self._key = f"{api.settings.username or api.settings.address} history"

    def news(
        self,
        cursor: Json,
        since: Callable[[], datetime],
        wanted: Callable[[Headers], bool],
        *,
        everywhere: bool = False,
    ) -> News:
        known = cursor.get(self._key)
        # Gmail can announce a mail, and answer 404 for it for a while.
        missing = {id: one for id, one in cursor.get(UNFETCHED, {}).items() if _is_awaited(one)}
        deleted: set[str] = set()
        ids, position = (known and self._added_after(known, deleted)) or self._rescan(since())
        # Giving up on a backlog at the first 429 would mean starting it over, for ever.
        retries = _BACKLOG_RETRIES if len(ids) > _BACKLOG else 0
        unfetched: Json = {}

        def fetch(id: str, format: str) -> Json | None:
            if not (message := self._api.message(id, format, retries=retries)) and id not in deleted:
                unfetched[id] = missing.get(id) or _not_found(id)
            return message

        waiting: dict[str, int] = {}
        for id in dict.fromkeys([*missing, *ids]):
            if (message := fetch(id, "metadata")) and not _is_draft(message) and wanted(headers_of(message)):
                waiting[id] = int(message["internalDate"])
        messages = (fetch(id, "raw") for id in sorted(waiting, key=waiting.__getitem__))
        return News(map(_incoming, filter(None, messages)), {self._key: position, UNFETCHED: unfetched})

    def watch(self, wake: Callable[[], None], stop: Event) -> None:
        """Return at once: Gmail pushes only through Cloud Pub/Sub, and an idle poll is one cheap request."""

    def file_sent(self, raw: bytes, message_id: str) -> None:
        """Do nothing: Gmail files sent mail by itself."""

    def deposit(self, raw: bytes) -> None:
        """Insert the note under a label of its own, and in no inbox."""
        api = self._api
        if not api.authorization.grant().allows(MODIFY):
            raise Undeliverable("gmail.modify is not granted. Run `gateway authorize --again`, and tick every box.")
        try:
            note = {"raw": base64.urlsafe_b64encode(raw).decode(), "labelIds": [label_id(api, RECORD_FOLDER)]}
            api.call(api.messages.insert(userId=ME, body=note))
        except Refused as error:
            raise Undeliverable(str(error)) from None

    def close(self) -> None:
        self._api.close()

    def _added_after(self, position: str, deleted: set[str]) -> tuple[list[str], str] | None:
        """New ids and the new position. None if Gmail has forgotten `position`, after a week or sometimes hours."""
        ids: list[str] = []
        query = {"startHistoryId": position, "historyTypes": ["messageAdded", "labelAdded", "messageDeleted"]}
        try:
            for page in self._api.pages(self._api.users.history(), **query):
                for record in page.get("history", []):
                    added = [item for item in record.get("messagesAdded", []) if not _is_draft(item["message"])]
                    # A draft that we skipped may yet go out under the same id.
                    added += [item for item in record.get("labelsAdded", []) if "SENT" in item["labelIds"]]
                    ids += (item["message"]["id"] for item in added)
                    deleted.update(item["message"]["id"] for item in record.get("messagesDeleted", []))
                position = page["historyId"]
        except Refused as error:
            if error.status not in (400, 404):
                raise
            return None
        return ids, position

    def _rescan(self, since: datetime) -> tuple[list[str], str]:
        position = self._api.profile()["historyId"]  # First, so that mail that comes during the listing is after it.
        query = f"after:{(since - _CLOCK_SKEW).timestamp():.0f}"
        pages = self._api.pages(self._api.messages, q=query, includeSpamTrash=True)
        newest_first = [message["id"] for page in pages for message in page.get("messages", [])]
        return newest_first[::-1], position


def _incoming(message: Json) -> Incoming:
    raw = base64.urlsafe_b64decode(message["raw"] + "==")
    oversized = len(raw) > limits.INCOMING_MAIL_BYTES  # The API cannot give only a beginning.
    return Incoming(
        raw[:KEPT_OF_OVERSIZED] if oversized else raw,
        datetime.fromtimestamp(int(message["internalDate"]) / 1000, UTC),
        SYSTEM_LABELS.intersection(message.get("labelIds", ())),
        oversized,
    )


def _not_found(id: str) -> Json:
    return {
        "arrived_at": stamp(datetime.now(UTC)),  # At the latest.
        "detail": f"Gmail announced the mail {id}, and does not give it yet.",
        "remedy": "The gateway asks for it for an hour, and then takes it for deleted.",
    }


def _is_awaited(unfetched: Json) -> bool:
    """Whether to go on asking for a mail. One that has a folder is from a time when the account was read by IMAP."""
    return "folder" not in unfetched and bool(unfetched["arrived_at"] > stamp(datetime.now(UTC) - _AWAITED_FOR))


def _is_draft(message: Json) -> bool:
    return "DRAFT" in message.get("labelIds", ())
