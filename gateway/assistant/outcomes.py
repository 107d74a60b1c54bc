"""Judging one task as the model wrote it: it becomes a draft, an answer, a question or a failure."""

import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime

from gateway.assistant import forwards
from gateway.assistant.contacts import Doubt, address_values
from gateway.assistant.forwards import Frame
from gateway.assistant.items import Item
from gateway.assistant.prompt import Brief
from gateway.assistant.tasks import ADDRESSEES, Stage, TaskDraft, TaskOutcome
from gateway.core import jsontext, schedule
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
    brief: Brief

    def outcome(self, item: Item) -> TaskOutcome:
        known = self.brief.open.get(item.continues)
        if not known and (item.continues or item.kind == "cancel"):
            named = one_line(item.continues, 60)
            return TaskOutcome.failure(f"The model named {named!r}, which is no open task of yours.", cause="not_found")
        outcome = TaskOutcome(cancels=True) if item.kind == "cancel" else self._outcome(item)
        if known:
            outcome.continues, outcome.replaces = known.task.id, known.draft.id if known.draft else None
        return outcome

    def _outcome(self, item: Item) -> TaskOutcome:
        if item.kind == "proposal":
            try:
                return self._proposal(item)
            except ProposalError as error:
                return TaskOutcome.failure(str(error), item.sketch)
        if not item.reply.strip():
            return TaskOutcome.failure(f"The model's {item.kind} is empty.")
        return TaskOutcome(stage=Stage.QUESTION if item.kind == "question" else Stage.ANSWERED, text=item.reply.strip())

    def _proposal(self, item: Item) -> TaskOutcome:
        scope = self.brief.scopes.get(item.scope)
        if scope is None:
            allowed = ", ".join(self.brief.scopes) or "none"
            raise ProposalError(f"The draft is for the scope {one_line(item.scope, 60)!r}; it may use: {allowed}.")
        is_mail = scope.executor == SEND_EMAIL
        frame = self._frame(scope, item) if is_mail else Frame()
        written = {file.name: file.content for file in item.write_files}
        attached = (self._attachment(name) for name in item.attachments if name not in written)
        files = list(dict.fromkeys([*frame.files, *attached, *written]))
        payload, doubts = self._mail(scope, item, frame) if is_mail else self._action(item)
        if doubts:
            return self._question(list(dict.fromkeys(doubts)), item)
        if is_mail and item.use_forwarded and not payload.keys() & set(ADDRESSEES):
            asked = Wording(self.settings)("assistant.to_whom")
            return TaskOutcome(stage=Stage.QUESTION, text=asked, sketch=item.sketch)
        if item.not_before.strip() and (untimely := self._untimely(scope, item)):
            return untimely
        summary = item.summary.strip() or item.title
        draft = TaskDraft(
            scope=item.scope,
            summary=summary,
            risks=item.risks,
            payload=payload,
            files=files,
            is_mail=is_mail,
            written=written,
            quote=frame.quote,
            not_before=item.not_before.strip() or None,
        )
        return TaskOutcome(draft=draft, sketch=item.sketch)

    def _untimely(self, scope: Scope, item: Item) -> TaskOutcome | None:
        """A question in the person's language, or a failure, if the flow would refuse the item's start time."""
        say, now = Wording(self.settings), datetime.now(UTC)
        latest = now + scope.furthest_start
        if self.settings.timezone is None:
            reason = "Nothing can be sent later until the config has a `timezone`."
            return TaskOutcome.failure(reason, item.sketch, "timezone")
        try:
            start = schedule.instant(schedule.as_written(item.not_before), self.settings.timezone)
        except (ValueError, ProposalError):
            asked = say("assistant.time_unclear", at=one_line(item.not_before, 40).replace("T", " "))
        else:
            if now < start <= latest:
                return None
            asked = say(
                f"assistant.time_{'past' if start <= now else 'far'}", at=say.moment(start), latest=say.moment(latest)
            )
        return TaskOutcome(stage=Stage.QUESTION, text=asked, sketch=item.sketch)

    def _attachment(self, written: str) -> str:
        for name in self.brief.files:
            if unicodedata.normalize("NFC", name) == unicodedata.normalize("NFC", written):
                return name
        raise ProposalError(f"The draft attaches {one_line(written, 80)!r}, which was not given with --attach.")

    def _frame(self, scope: Scope, item: Item) -> Frame:
        if item.use_forwarded and (mail := self.brief.forwarded):
            as_markdown = self._body_key(scope, item) == "markdown"
            return forwards.frame(
                Wording(self.settings), mail, item.use_forwarded, self.brief.own, as_markdown=as_markdown
            )
        earlier = self.brief.earlier.get(item.continues)
        return forwards.carried_over(earlier.plan.payload, earlier.quote) if earlier else Frame()

    def _mail(self, scope: Scope, item: Item, frame: Frame) -> tuple[Json, list[Doubt]]:
        payload: Json = {}
        doubts, reached = [], set()
        for field in ADDRESSEES:
            named = (name for name in getattr(item, field) if name.strip() and not self._is_answered(name, frame))
            for found in (*getattr(frame, field, ()), *map(self.brief.contacts.resolve, named)):
                if isinstance(found, Doubt):
                    doubts.append(found)
                elif found not in reached:
                    reached.add(found)
                    payload.setdefault(field, []).append(found)
        body = f"{item.body.rstrip()}{frame.quote}".lstrip("\n") if frame.quote else item.body
        return payload | {
            "subject": frame.subject or item.subject,
            self._body_key(scope, item): body,
        } | frame.thread, doubts

    def _is_answered(self, name: str, frame: Frame) -> bool:
        """Whether the model has named somebody whom the reply goes to anyway."""
        author = self.brief.forwarded.author.rpartition("<")[0] if self.brief.forwarded and frame.to else ""
        address = name.rpartition("<")[2].strip("> ").lower()
        return address in (*frame.to, *frame.cc) or set(name.casefold().split()) <= set(author.casefold().split())

    def _action(self, item: Item) -> tuple[Json, list[Doubt]]:
        try:
            payload = jsontext.parse(item.payload_json)
            jsontext.check(payload)
        except ValueError as error:
            raise ProposalError(f"The draft's payload was refused: {one_line(str(error), 200)}.") from None
        if not isinstance(payload, dict):
            raise ProposalError("The draft's payload is not a JSON object.")
        # A script may send mail too.
        found = map(self.brief.contacts.resolve, address_values(payload))
        return payload, [doubt for doubt in found if isinstance(doubt, Doubt)]

    def _question(self, doubts: list[Doubt], item: Item) -> TaskOutcome:
        say = Wording(self.settings)
        asked = (say(f"assistant.{d.kind}", subject=one_line(d.subject, 260), choices=d.choices) for d in doubts)
        to_confirm = [doubt.subject for doubt in doubts if doubt.kind == "confirm_address"]
        return TaskOutcome(stage=Stage.QUESTION, text=" ".join(asked), sketch=item.sketch, to_confirm=to_confirm)

    def _body_key(self, scope: Scope, item: Item) -> str:
        """Markdown, unless the scope's schema has no place for it, or the draft that this replaces is plain text."""
        schema, earlier = declared_schema(scope) or {}, self.brief.earlier.get(item.continues)
        listed = schema.get("properties", {})
        allowed = listed.get("markdown", "text" not in listed and schema.get("additionalProperties", True)) is not False
        is_text = "text" in schema.get("required", ()) or (earlier and "text" in earlier.plan.payload)
        return "markdown" if allowed and not is_text else "text"
