"""Judging one task as the model wrote it: it becomes a draft, an answer, a question or a failure."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

from gateway.assistant.contacts import Contacts, Doubt, address_values
from gateway.assistant.prompt import Item
from gateway.assistant.tasks import ADDRESSEES, Stage, TaskDraft, TaskOutcome
from gateway.core import jsontext
from gateway.core.errors import ProposalError
from gateway.core.jsontext import Json
from gateway.core.plan import SEND_EMAIL
from gateway.core.settings import Settings
from gateway.core.settings.scope import Scope
from gateway.core.text import one_line
from gateway.flow.schemas import declared_schema
from gateway.letters.wording import Wording


@dataclass(frozen=True)
class Judge:
    settings: Settings
    scopes: Mapping[str, Scope]
    contacts: Contacts
    files: list[str]

    def outcome(self, item: Item) -> TaskOutcome:
        if item.kind == "proposal":
            try:
                return self._proposal(item)
            except ProposalError as error:
                return TaskOutcome.failure(str(error), item.sketch)
        if not item.reply.strip():
            return TaskOutcome.failure(f"The model's {item.kind} is empty.")
        return TaskOutcome(stage=Stage.QUESTION if item.kind == "question" else Stage.ANSWERED, text=item.reply.strip())

    def _proposal(self, item: Item) -> TaskOutcome:
        scope = self.scopes.get(item.scope)
        if scope is None:
            allowed = ", ".join(self.scopes) or "none"
            raise ProposalError(f"The draft is for the scope {one_line(item.scope, 60)!r}; it may use: {allowed}.")
        files = list(dict.fromkeys(map(self._attachment, item.attachments)))
        is_mail = scope.executor == SEND_EMAIL
        payload, doubts = self._mail(scope, item) if is_mail else self._action(item)
        if doubts:
            return self._question(list(dict.fromkeys(doubts)), item)
        summary = item.summary.strip() or item.title
        draft = TaskDraft(
            scope=item.scope,
            summary=summary,
            risks=item.risks,
            payload=payload,
            files=files,
            is_mail=is_mail,
            separate=item.separate,
        )
        return TaskOutcome(draft=draft, sketch=item.sketch)

    def _attachment(self, written: str) -> str:
        for name in self.files:
            if unicodedata.normalize("NFC", name) == unicodedata.normalize("NFC", written):
                return name
        raise ProposalError(f"The draft attaches {one_line(written, 80)!r}, which was not given with --attach.")

    def _mail(self, scope: Scope, item: Item) -> tuple[Json, list[Doubt]]:
        payload: Json = {}
        doubts, reached = [], set()
        for field in ADDRESSEES:
            for found in map(self.contacts.resolve, filter(str.strip, getattr(item, field))):
                if isinstance(found, Doubt):
                    doubts.append(found)
                elif found not in reached:
                    reached.add(found)
                    payload.setdefault(field, []).append(found)
        wants_markdown = "markdown" in (declared_schema(scope) or {}).get("required", ())
        return payload | {"subject": item.subject, "markdown" if wants_markdown else "text": item.body}, doubts

    def _action(self, item: Item) -> tuple[Json, list[Doubt]]:
        try:
            payload = jsontext.parse(item.payload_json)
            jsontext.check(payload)
        except ValueError as error:
            raise ProposalError(f"The draft's payload was refused: {one_line(str(error), 200)}.") from None
        if not isinstance(payload, dict):
            raise ProposalError("The draft's payload is not a JSON object.")
        # A script may send mail too.
        found = map(self.contacts.resolve, address_values(payload))
        return payload, [doubt for doubt in found if isinstance(doubt, Doubt)]

    def _question(self, doubts: list[Doubt], item: Item) -> TaskOutcome:
        say = Wording(self.settings)
        asked = (say(f"assistant.{d.kind}", subject=one_line(d.subject, 260), choices=d.choices) for d in doubts)
        to_confirm = [doubt.subject for doubt in doubts if doubt.kind == "confirm_address"]
        return TaskOutcome(stage=Stage.QUESTION, text=" ".join(asked), sketch=item.sketch, to_confirm=to_confirm)
