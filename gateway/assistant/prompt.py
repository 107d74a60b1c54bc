"""What the model is shown. A worker knows only what is put in here."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from gateway.assistant import address_book
from gateway.assistant.contacts import Contacts, address_values
from gateway.assistant.items import answer_schema
from gateway.assistant.memory import Known, Memory, Shelf, frozen
from gateway.assistant.report import describe
from gateway.assistant.tasks import WAITING, Task, Turn
from gateway.channels.chat.spool import Spool
from gateway.channels.providers import CHAT_PROVIDERS
from gateway.core import jsontext, limits
from gateway.core.asks import Forwarded
from gateway.core.errors import ConfigError
from gateway.core.jsontext import Json
from gateway.core.plan import CALLER, SEND_EMAIL, Plan
from gateway.core.settings import Settings
from gateway.core.settings.scope import Scope
from gateway.core.text import decode
from gateway.core.validation import suggestion
from gateway.flow.ports import Context
from gateway.flow.schemas import declared_schema
from gateway.letters.wording import render

_TEXT_FILES = (".md", ".markdown", ".txt")
_ROOM = 200 * limits.KB  # For each of: text files, earlier turns, and open drafts.


@dataclass(frozen=True)
class Earlier:
    """A draft that a new one may replace."""

    plan: Plan
    quote: str


@dataclass(frozen=True)
class Brief:
    """One call to the model, and the facts by which its answer is judged."""

    system: str
    message: str
    schema: Json
    scopes: dict[str, Scope]
    contacts: Contacts
    confirmed: set[str]  # What a person said yes to.
    files: list[str]
    forwarded: Forwarded | None
    own: set[str]  # The addresses of the person and of the gateway.
    open: dict[str, Known]
    earlier: dict[str, Earlier]  # By the id of its task, or under "" if an approver asked for changes to it.


def lacks_a_file(context: Context, turn: Turn, task: Task) -> bool:
    """Whether the task is from a chat where its writer has just sent a file or voice note. Chats take neither."""
    origin, since = task.origin or turn.origin, datetime.now(UTC) - timedelta(minutes=15)
    if not (origin and (provider := CHAT_PROVIDERS.get(origin.channel))):
        return False
    return Spool(context.store, provider(context)).last_talk(origin.person, "file") > since


def brief(context: Context, turn: Turn, task: Task, memory: Memory) -> Brief:
    settings, scopes, may_split = context.settings, usable_scopes(context.settings), turn.may_split(task)
    is_alone = bool(task.revises) or (task.is_delegated and not task.is_whole_request)
    history, open = ([], {}) if is_alone else (memory.history, memory.open)
    forwarded, files = None if is_alone else memory.forwarded, memory.files()
    # The turn's material may hold the whole request, as a chat's history does.
    material = task.material + (turn.material if task.is_whole_request or not task.is_delegated else [])
    typed = [*(each.request for each in (*history, turn)), *(exchange.answer for exchange in task.exchanges)]
    confirmed = {*turn.confirmed, *(mark for exchange in task.exchanges for mark in exchange.confirmed)}
    confirmed.update(mark for each in history for mark in each.confirmed)
    user = next((user.emails for user in settings.assistant_users if user.id == turn.person), ())
    book = address_book.book_of(context, turn.person, memory.known)
    readable = dict(files) if turn.origin and not is_alone else {}  # A file from `--attach` is not read unasked.
    names, earlier = list(files), dict[str, Earlier]()
    message: Json = {
        "person": user and f"{turn.person} <{user[0]}>",
        "further_contacts": book,
        "history": _latest([_shown_turn(context, each) for each in history]),
        "open_tasks": [],
        "forwarded": forwarded and forwarded.model_dump(exclude={"thread"}),
        "material": material,
        "attached_files": list(files),
        **({"request": turn.request} if may_split else {"task": task.text}),
    }
    for id, known in open.items():
        draft = known.task.outcome.sketch
        if run := known.draft:
            plan, its_files = frozen(context.store, run.id)
            earlier[id], names = Earlier(plan, known.task.quote), [*names, *its_files]
            draft = _shown_draft(settings, earlier[id], its_files)
            draft |= {"changes_requested": run.ending.words} if run.ending else {}
            draft |= {"your_last_draft": known.task.outcome.sketch} if known.task.stage in WAITING else {}
        here = {"in_this_conversation": known.conversation == turn.conversation}
        here |= {"request_is_a_reply_to_it": True} if memory.is_under(known) else {}
        message["open_tasks"].append({"id": id, **_shown_task(context, known.turn, known.task), **here, "draft": draft})
    message["open_tasks"] = _latest(message["open_tasks"])
    if task.revises:
        plan, its_files = frozen(context.store, task.revises)
        ending = context.store.folder(task.revises).read().ending
        earlier[""], names, words = Earlier(plan, task.quote), [*names, *its_files], (ending and ending.words) or ""
        message |= {"frozen_draft": _shown_draft(settings, earlier[""], its_files), "changes_requested": words}
        scopes = {name: scope for name, scope in scopes.items() if name == plan.decision_scope}
        if not scopes:
            raise ConfigError(f"The assistant can no longer use the scope {plan.decision_scope}. Check the config.")
        typed.append(words)
    message |= {
        "text_files": dict(_texts(readable)),
        "your_last_draft": task.outcome.sketch,
        "its_problem": task.outcome.text,
        "conversation": [{"assistant": each.question, "person": each.answer} for each in task.exchanges],
    }
    system = render(
        "assistant/prompt.txt.j2",
        settings=settings,
        now=_local(settings, datetime.now(UTC)),
        asked_at=turn.asked_at and not task.revises and _local(settings, turn.asked_at),
        scopes=[(name, scope, scope.executor == SEND_EMAIL, _shown_schema(scope)) for name, scope in scopes.items()],
        may_split=may_split,
        is_revision=bool(task.revises),
        converses=bool(turn.conversation) and not is_alone,
        has_forward=bool(forwarded),
        lacks_file=lacks_a_file(context, turn, task),
    )
    # As JSON, so that no material can close its own quotation and speak as the person.
    text = json.dumps({key: value for key, value in message.items() if value}, ensure_ascii=False, indent=1)
    vouched = {*confirmed, *user, *(found for each in earlier.values() for found in address_values(each.plan.payload))}
    mentioned = [*task.material, *(text for each in (*history, turn) for text in each.material)]
    mentioned += [*message["text_files"].values(), *(map(str, dict(forwarded).values()) if forwarded else ())]
    return Brief(
        system,
        text,
        answer_schema(scopes, open, has_files=bool(names), has_forward=bool(forwarded)),
        scopes,
        Contacts(address_book.as_people(book) | settings.people, typed, mentioned, vouched),
        confirmed,
        names,
        forwarded,
        {*user, *settings.mailbox.addresses, settings.assistant.ask_address or ""},
        open,
        earlier,
    )


def usable_scopes(settings: Settings) -> dict[str, Scope]:
    """The scopes in which the assistant may propose. No `caller` scope is among them: it carries out nothing."""
    chosen = settings.assistant.scopes
    for name in chosen or ():
        if name not in settings.scopes:
            raise ConfigError(f"assistant.scopes: there is no scope {name!r}{suggestion(name, list(settings.scopes))}")
    usable = {name: scope for name, scope in settings.scopes.items() if scope.executor != CALLER}
    return {name: scope for name, scope in usable.items() if chosen is None or name in chosen}


def _shown_turn(context: Context, turn: Turn) -> Json:
    said = [_shown_task(context, turn, task) for task in turn.tasks]
    return {"person": turn.request, **({"material": turn.material} if turn.material else {}), "assistant": said}


def _shown_task(context: Context, turn: Turn, task: Task) -> Json:
    standing = describe(context, turn, task)
    return {key: standing[key] for key in ("task", "state", "text")}


def _shown_draft(settings: Settings, earlier: Earlier, files: Shelf) -> Json:
    """The frozen plan, without its token or policy, or what the gateway adds to a reply by itself."""
    plan, payload = earlier.plan, dict(earlier.plan.payload)
    if plan.policy.action.is_mail:
        payload = {key: value for key, value in payload.items() if key not in ("in_reply_to", "references")}
        payload |= {key: payload[key].removesuffix(earlier.quote) for key in ("markdown", "text") if key in payload}
    shown = {"scope": plan.decision_scope, "summary": plan.summary, "risks": plan.risks, "payload": payload}
    later = {"not_before": f"{_local(settings, plan.not_before):%Y-%m-%dT%H:%M}"} if plan.not_before else {}
    return shown | later | {"attachments": list(files), "text_files": dict(_texts(files))}


def _texts(files: Shelf) -> Iterator[tuple[str, str]]:
    """The text files that fit whole in the prompt. A file that was edited from a part would lose the rest."""
    room = _ROOM
    for name in reversed(files):
        if name.lower().endswith(_TEXT_FILES) and len(content := files[name]()) <= room:
            with suppress(ValueError):
                yield name, decode(content)
                room -= len(content)


def _latest(items: list[Json]) -> list[Json]:
    """The last items, as many as the prompt has room for."""
    kept, room = list[Json](), _ROOM
    for item in reversed(items):
        if (size := len(jsontext.dump(item))) <= room:
            kept, room = [item, *kept], room - size
    return kept


def _local(settings: Settings, at: datetime) -> datetime:
    return at.astimezone(ZoneInfo(settings.timezone) if settings.timezone else None)


def _shown_schema(scope: Scope) -> str:
    schema = declared_schema(scope) or (None if scope.executor == SEND_EMAIL else {"type": "object"})
    return json.dumps(schema, ensure_ascii=False) if schema else ""
