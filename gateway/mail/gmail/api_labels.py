"""Labelling through the API, which needs gmail.modify."""

from collections.abc import Sequence

from gateway.core.errors import ConfigError
from gateway.mail.gmail.api import ME, Api, Refused, headers_of
from gateway.mail.gmail.grant import MODIFY
from gateway.mail.ports import Filing


class ApiLabeller:
    mails_a_minute = 60  # At 25 quota units each, a quarter of what Google allows a user.

    def __init__(self, api: Api) -> None:
        self._api = api

    def is_allowed(self) -> bool:
        try:
            return self._api.authorization.grant().allows(MODIFY)
        except ConfigError:
            return False  # Reading reports that.

    def file(self, filings: Sequence[Filing], label: str) -> set[Filing]:
        api = self._api
        try:
            found = {filing: ids for filing in filings if (ids := self._find(filing))}
            labels = [label_id(api, label)] if label and found else []
            for mark_read in (True, False):
                if ids := [id for filing in found if filing.mark_read is mark_read for id in found[filing]]:
                    change = {"ids": ids, "addLabelIds": labels, "removeLabelIds": ["UNREAD"] if mark_read else []}
                    api.call(api.messages.batchModify(userId=ME, body=change))
        finally:
            api.close()
        return set(found)

    def _find(self, filing: Filing) -> list[str]:
        messages = (self._api.message(found["id"], "metadata") for found in self._api.find(filing.message_id))
        return [message["id"] for message in messages if message and filing.matches(headers_of(message))]


def label_id(api: Api, name: str) -> str:
    """The label's id, after creating it if need be. It is not cached, since the owner may delete the label."""
    if id := _existing(api, name):
        return id
    try:
        return str(api.call(api.users.labels().create(userId=ME, body={"name": name}))["id"])
    except Refused as error:
        if error.status == 409 and (id := _existing(api, name)):  # Another process was quicker.
            return id
        if error.status in (400, 409):
            raise ConfigError(f"Cannot create the label {name!r}. {error} Choose another mailbox.label.") from None
        raise


def _existing(api: Api, name: str) -> str | None:
    """The id of the user's label with this name. Gmail takes names that differ only in case for the same."""
    labels = api.call(api.users.labels().list(userId=ME)).get("labels", [])
    own = (label for label in labels if label.get("type") == "user")
    return next((label["id"] for label in own if label["name"].casefold() == name.casefold()), None)
