"""What the model is shown, and the shape of its answer. A worker knows only what is put in here."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from gateway.assistant.contacts import address_values
from gateway.assistant.tasks import ADDRESSEES, Task, Turn
from gateway.core.errors import ConfigError, GatewayError
from gateway.core.jsontext import Json
from gateway.core.plan import CALLER, SEND_EMAIL
from gateway.core.settings import Settings
from gateway.core.settings.scope import Scope
from gateway.core.validation import explain, suggestion
from gateway.flow.ports import Context
from gateway.flow.schemas import declared_schema
from gateway.letters.wording import render
from gateway.store.runs import Store

_MOST_TASKS = 50
_MAIL_FIELDS = (*ADDRESSEES, "separate", "subject", "body")


class Item(BaseModel):
    """One task. It is flat, and a script's payload is a string, because structured output closes every object:
    a payload with free keys could only ever be empty."""

    model_config = ConfigDict(defer_build=True)

    task: str = Field("", description="This one task, in words that stand alone and mention no other task.")
    kind: Literal["proposal", "answer", "question"] = Field(
        description="proposal: a draft of an action, for approval. answer: a plain reply. question: you must ask first."
    )
    reply: str = Field("", description="The answer or the question. Empty for a proposal.")
    scope: str = Field("", description="The scope of a proposal. Empty otherwise.")
    summary: str = Field("", description="One line that tells the approver what the proposal does.")
    risks: list[str] = Field([], description="What the approver should weigh. Usually empty.")
    to: list[str] = Field([], description="Recipients of an email: contact names, or addresses that were given.")
    cc: list[str] = Field([], description="Recipients of a copy of an email.")
    bcc: list[str] = Field([], description="Recipients of a blind copy of an email.")
    separate: bool = Field(False, description="True only if each recipient is to get this email without the others.")
    subject: str = Field("", description="The subject of an email.")
    body: str = Field("", description="The whole body of an email, as plain text.")
    payload_json: str = Field("", description="For a scope that is not email: its payload, a JSON object, as a string.")
    attachments: list[str] = Field([], description="Names of the attached files that go with this proposal.")

    @model_validator(mode="before")
    @classmethod
    def _null_is_empty(cls, data: object) -> object:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data

    @property
    def title(self) -> str:
        return self.task.strip() or self.summary.strip()

    def title_apart_from(self, request: str) -> str:
        """For one task of several. Its title is what a delegate is given, so it must not be the whole request."""
        titles = (text.strip() for text in (self.task, self.summary, self.subject, self.reply))
        return next((title for title in titles if title and title.casefold() != request.casefold()), self.kind)

    @property
    def sketch(self) -> Json:
        return self.model_dump(exclude_defaults=True, exclude={"task"})


class _Answer(BaseModel):
    model_config = ConfigDict(defer_build=True)

    tasks: list[Item] = Field(min_length=1, max_length=_MOST_TASKS)


@dataclass(frozen=True)
class Brief:
    """One call to the model, and the facts by which its answer is judged."""

    system: str
    message: str
    schema: Json
    scopes: dict[str, Scope]
    typed: list[str]  # By a person.
    material: list[str]
    vouched: set[str]  # Addresses that a person confirmed, or that the plan under revision already has.


def brief(context: Context, turn: Turn, task: Task) -> Brief:
    settings, scopes = context.settings, usable_scopes(context.settings)
    may_split = turn.may_split(task)
    # The turn's material may hold the whole request, as a chat's history does.
    material = task.material + (turn.material if task.is_whole_request or not task.is_delegated else [])
    typed = [turn.request, *(exchange.answer for exchange in task.exchanges)]
    vouched = {address for exchange in task.exchanges for address in exchange.confirmed}
    message: Json = {
        "material": material,
        "attached_files": list(turn.files),
        **({"request": turn.request} if may_split else {"task": task.text}),
    }
    if task.revises:
        plan, words = _under_revision(context.store, task.revises)
        message |= {"frozen_draft": plan, "changes_requested": words}
        scopes = {name: scope for name, scope in scopes.items() if name == plan["scope"]}
        if not scopes:
            raise ConfigError(f"The assistant can no longer use the scope {plan['scope']}. Check the config.")
        typed.append(words)
        vouched.update(address_values(plan["payload"]))
    message |= {
        "your_last_draft": task.outcome.sketch,
        "its_problem": task.outcome.text,
        "conversation": [{"assistant": each.question, "person": each.answer} for each in task.exchanges],
    }
    system = render(
        "assistant/prompt.txt.j2",
        settings=settings,
        now=datetime.now(UTC).astimezone(ZoneInfo(settings.timezone) if settings.timezone else None),
        scopes=[(name, scope, scope.executor == SEND_EMAIL, _shown_schema(scope)) for name, scope in scopes.items()],
        may_split=may_split,
        is_revision=bool(task.revises),
    )
    # As JSON, so that no material can close its own quotation and speak as the person.
    text = json.dumps({key: value for key, value in message.items() if value}, ensure_ascii=False, indent=1)
    return Brief(
        system, text, _schema(scopes, has_files=bool(turn.files)), scopes, typed, turn.material + task.material, vouched
    )


def usable_scopes(settings: Settings) -> dict[str, Scope]:
    """A `caller` scope needs its proposer to carry out the action, and the assistant carries out nothing."""
    chosen = settings.assistant.scopes
    for name in chosen or ():
        if name not in settings.scopes:
            raise ConfigError(f"assistant.scopes: there is no scope {name!r}{suggestion(name, list(settings.scopes))}")
    usable = {name: scope for name, scope in settings.scopes.items() if scope.executor != CALLER}
    return {name: scope for name, scope in usable.items() if chosen is None or name in chosen}


def read_items(text: str) -> list[Item]:
    try:
        return _Answer.model_validate_json(text).tasks
    except ValidationError as error:
        raise GatewayError(f"The model's answer is not a list of tasks: {explain(error)}.") from None


def _under_revision(store: Store, run_id: str) -> tuple[Json, str]:
    """The frozen plan, without its token or policy, and the approver's words."""
    folder = store.folder(run_id)
    run = folder.read()
    plan = folder.plan(run)
    shown = {"scope": plan.decision_scope, "summary": plan.summary, "risks": plan.risks, "payload": plan.payload}
    return shown | {"attachments": [file.name for file in plan.files]}, (run.ending and run.ending.words) or ""


def _shown_schema(scope: Scope) -> str:
    schema = declared_schema(scope) or (None if scope.executor == SEND_EMAIL else {"type": "object"})
    return json.dumps(schema, ensure_ascii=False) if schema else ""


def _schema(scopes: dict[str, Scope], *, has_files: bool) -> Json:
    """Only the fields that can be used, each of them required."""
    fields: Json = {
        name: {key: value for key, value in field.items() if key not in ("default", "title")}
        for name, field in Item.model_json_schema()["properties"].items()
    }
    mail = [name for name, scope in scopes.items() if scope.executor == SEND_EMAIL]
    scripts = [name for name in scopes if name not in mail]
    fields["scope"] |= {"enum": [*mail, *scripts, ""]}
    fields["scope"]["description"] += f" Email scopes: {', '.join(mail) or 'none'}."
    usable = dict.fromkeys(_MAIL_FIELDS, bool(mail)) | {"payload_json": bool(scripts), "attachments": has_files}
    fields = {name: field for name, field in fields.items() if usable.get(name, True)}
    item = {"type": "object", "properties": fields, "required": list(fields)}
    tasks = {"type": "array", "minItems": 1, "items": item, "description": "Each distinct task, once."}
    return {"type": "object", "properties": {"tasks": tasks}, "required": ["tasks"]}
