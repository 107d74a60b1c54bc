"""The shape of the model's answer."""

from collections.abc import Collection
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from gateway.assistant.tasks import ADDRESSEES
from gateway.core.errors import GatewayError
from gateway.core.jsontext import Json
from gateway.core.plan import SEND_EMAIL
from gateway.core.settings.scope import Scope
from gateway.core.validation import explain

_MOST_TASKS = 50
_MAIL_FIELDS = (*ADDRESSEES, "subject", "body")


class TextFile(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: str = Field(description="Such as post.md. It replaces an attachment of that name.")
    content: str = Field(description="The whole file.")


class Item(BaseModel):
    """One task. It is flat, and a script's payload is a string, because structured output closes every object:
    a payload with free keys could only ever be empty."""

    model_config = ConfigDict(defer_build=True)

    task: str = Field("", description="This one task, in words that stand alone and mention no other task.")
    kind: Literal["proposal", "answer", "question", "cancel"] = Field(
        description="proposal: a draft of an action, for approval. answer: a plain reply. question: you must ask first."
    )
    continues: str = Field("", description="The id of the open task that this answers, changes or cancels, if any.")
    reply: str = Field("", description="The answer or the question. Empty for a proposal.")
    scope: str = Field("", description="The scope of a proposal. Empty otherwise.")
    summary: str = Field("", description="One line that tells the approver what the proposal does.")
    risks: list[str] = Field([], description="What the approver should weigh. Usually empty.")
    to: list[str] = Field([], description="Recipients of an email: contact names, or addresses that were given.")
    cc: list[str] = Field([], description="Recipients of a copy of an email.")
    bcc: list[str] = Field([], description="Recipients of a blind copy of an email.")
    subject: str = Field("", description="The subject of an email.")
    body: str = Field("", description="The whole body of an email, in Markdown.")
    use_forwarded: Literal["", "reply", "reply_all", "forward"] = Field(
        "",
        description="Whether this email answers the forwarded one's sender, answers everyone on it, or passes it on.",
    )
    payload_json: str = Field("", description="For a scope that is not email: its payload, a JSON object, as a string.")
    attachments: list[str] = Field([], description="Names of the attached files that go with this proposal.")
    write_files: list[TextFile] = Field([], description="Text files that you write or edit for this proposal.")
    not_before: str = Field("", description="Only if it is to happen later: the local time, as 2027-01-05T09:00.")

    @model_validator(mode="before")
    @classmethod
    def _null_is_empty(cls, data: object) -> object:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data

    @property
    def title(self) -> str:
        return self.task.strip() or self.summary.strip()

    def title_apart_from(self, request: str) -> str:
        """A title for one task of several. A delegate is given the title, so it must not be the whole request."""
        titles = (text.strip() for text in (self.task, self.summary, self.subject, self.reply))
        return next((title for title in titles if title and title.casefold() != request.casefold()), self.kind)

    @property
    def sketch(self) -> Json:
        return self.model_dump(exclude_defaults=True, exclude={"task"})


class _Answer(BaseModel):
    model_config = ConfigDict(defer_build=True)

    tasks: list[Item] = Field(min_length=1, max_length=_MOST_TASKS)


def read_items(text: str) -> list[Item]:
    try:
        return _Answer.model_validate_json(text).tasks
    except ValidationError as error:
        raise GatewayError(f"The model's answer is not a list of tasks: {explain(error)}.") from None


def answer_schema(scopes: dict[str, Scope], open_ids: Collection[str], *, has_files: bool, has_forward: bool) -> Json:
    """The JSON Schema of the model's answer, with only the fields that can be used, each of them required."""
    fields: Json = {
        name: {key: value for key, value in field.items() if key not in ("default", "title")}
        for name, field in Item.model_json_schema()["properties"].items()
    }
    mail = [name for name, scope in scopes.items() if scope.executor == SEND_EMAIL]
    scripts = [name for name in scopes if name not in mail]
    fields["scope"] |= {"enum": [*mail, *scripts, ""]}
    fields["scope"]["description"] += f" Email scopes: {', '.join(mail) or 'none'}."
    usable = dict.fromkeys(_MAIL_FIELDS, bool(mail)) | {"payload_json": bool(scripts), "attachments": has_files}
    usable |= {"continues": bool(open_ids), "use_forwarded": has_forward and bool(mail)}
    fields["continues"] |= {"enum": [*open_ids, ""]}
    fields["write_files"]["items"] = TextFile.model_json_schema()
    if not open_ids:
        fields["kind"]["enum"].remove("cancel")
    fields = {name: field for name, field in fields.items() if usable.get(name, True)}
    item = {"type": "object", "properties": fields, "required": list(fields)}
    tasks = {"type": "array", "minItems": 1, "items": item, "description": "Each distinct task, once."}
    return {"type": "object", "properties": {"tasks": tasks}, "required": ["tasks"]}
