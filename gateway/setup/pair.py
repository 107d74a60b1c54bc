"""`gateway pair`: a link in place of a numeric id. Whoever opens it first is written into the config."""

import time
import tomllib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import tomlkit
from pydantic import ValidationError

from gateway.app import App
from gateway.channels.chat.spool import keeper
from gateway.channels.telegram.api import Api
from gateway.channels.telegram.pairing import invitation
from gateway.channels.telegram.provider import Telegram
from gateway.core.errors import GatewayError, Unavailable
from gateway.core.jsontext import Json
from gateway.core.plan import Approver
from gateway.core.settings import Settings
from gateway.core.settings.chats import TelegramSettings
from gateway.core.text import decode, one_line
from gateway.core.validation import explain
from gateway.letters.wording import Wording
from gateway.setup.service import service_lacks
from gateway.store import durable


def pair(app: App, who: str | None, seconds: float, tell: Callable[[str], None]) -> None:
    person, own = _person(app.settings, who), app.settings.telegram or TelegramSettings()
    with Api(own, app.store) as api:
        bot = api.call("getMe")["username"]
    if not app.settings.telegram:
        _edit(app.settings, lambda document: document.add("telegram", {"token_env": own.token_env}))
        tell(f"Added [telegram] to {app.settings.path}. Restart a running service, with {own.token_env} set.")
    if service_lacks(app.settings, own.token_env):
        tell(
            f"The service lacks {own.token_env}, and cannot start without it. "
            "Run `gateway service` again in this shell, and then restart it."
        )
    with invitation(app.store) as (code, opened_by):
        tell(f"Have {person.id} open this link and press Start. Whoever does so first can approve as them.")
        tell(f"  https://t.me/{bot}?start={code}")
        user = _wait(app, opened_by, seconds)

    def add(document: Any) -> None:
        if "people" not in document:
            document["people"] = tomlkit.table(is_super_table=True)
        if person.id not in document["people"]:
            document["people"][person.id] = {"emails": list(person.emails)}
        document["people"][person.id]["telegram"] = user["id"]

    _edit(app.settings, add)
    name = " ".join(filter(None, (user.get("first_name"), user.get("last_name"))))
    handle = f" (@{user['username']})" if user.get("username") else ""
    tell(f"Paired {person.id} with {one_line(name + handle, 120)}, id {user['id']}. New requests bring a card.")
    with suppress(GatewayError):
        Telegram(app).send_text(str(user["id"]), Wording(app.settings)("card.paired", person=person.id), None)


def _person(settings: Settings, who: str | None) -> Approver:
    try:
        found = settings.approvers((who,)) if who else settings.everyone_asked
    except ValueError as error:
        raise GatewayError(f"{error}.") from None
    if len(found) != 1:
        raise GatewayError(f"Name one person, as in `gateway pair {found[0].id if found else 'ana'}`.")
    known = {*settings.people, *(one.id for one in (*settings.everyone_asked, *settings.assistant_users))}
    if found[0].id not in known:
        raise GatewayError(f"{found[0].id} is no approver, and not in [people]. Check the address.")
    return found[0]


def _wait(app: App, opened_by: Callable[[], Json], seconds: float) -> Json:
    provider, deadline = Telegram(app), time.monotonic() + seconds
    keep, advice = keeper(app, provider), "Run this again for a new one."
    while time.monotonic() < deadline:
        try:
            provider.catch_up(keep)  # Answers to cards may wait there too, and are kept.
        except Unavailable as error:
            advice = str(error)
        if user := opened_by():
            return user
        time.sleep(0.5)
    raise GatewayError(f"Nobody opened the link in time, and it no longer works. {advice}")


def _edit(settings: Settings, change: Callable[[Any], object]) -> None:
    """Change the config file. Comments and layout stay, and so do the file's mode and a link to it."""
    path = settings.path.resolve()
    document = tomlkit.parse(decode(path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n"))
    change(document)
    try:
        Settings.model_validate(tomllib.loads(text := document.as_string()), context={"path": settings.path})
    except ValidationError as error:
        raise GatewayError(f"The config was left as it is, since {explain(error)}.") from None
    mode = path.stat().st_mode
    durable.replace(path, text.encode())
    path.chmod(mode)
