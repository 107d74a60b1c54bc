"""A mail as the router takes it: who wrote it, what it answers, and how it reads."""

import logging
from collections.abc import Sequence
from functools import cached_property, partial

from gateway.channels import hello
from gateway.channels.digests import held
from gateway.channels.digests import reply as digest_reply
from gateway.channels.inbound import Inbound, Later, Target, ToAssistant, ToDigest, ToGateway, ToHeld, ToHello, ToRuns
from gateway.channels.mail import match, parked, requests
from gateway.channels.mail.examine import examine, trust_of, when_of
from gateway.channels.mail.key_ring import KeyRing
from gateway.channels.vocabulary import vocabulary_of
from gateway.core import events, tokens
from gateway.core.asks import Origin
from gateway.core.audience import of_unread
from gateway.core.errors import GatewayError
from gateway.core.headers import OWN_MARK, Headers
from gateway.core.jsontext import digest, sha256
from gateway.core.plan import SHORT_HASH, Approver
from gateway.core.reply import Place, Reply, When
from gateway.core.run import Run
from gateway.core.verdict import Command, Objection, Reading, Verdict
from gateway.flow.ports import Context
from gateway.letters.envelope import is_own_id
from gateway.letters.wording import Wording
from gateway.mail.auth import DnsUnavailable, authenticate
from gateway.mail.citation import subject_tag
from gateway.mail.ports import Incoming
from gateway.replies import load_vocabulary
from gateway.replies.asking import read_loose
from gateway.replies.choices import Choices, read_mailed_choices
from gateway.replies.orders import asks_for_list, says_go_ahead
from gateway.store.index.runs_table import Mark
from gateway.store.loose import Loose, LooseMessages
from gateway.store.signatures import Signatures
from gateway.store.state import Entry

log = logging.getLogger(__name__)

# Of mails that are not kept, and have no token.
_OWN_SUBJECTS = ("digest.none", "stall.unread", "stall.unstarted", "gone.headline", "chat_removed.headline")


class MailMessage(Inbound):
    suffix = ".eml"

    def __init__(self, context: Context, keys: KeyRing, mail: Incoming, kept_for: str | None = None) -> None:
        """`kept_for` is the run that could not judge the mail when it came, and whose turn it now is."""
        self._context, self._keys, self._mail, self._kept_for = context, keys, mail, kept_for
        self.raw, self._headers = mail.raw, Headers(mail.raw)
        self.is_kept = False  # A run could not judge it, and keeps it for later.

    @cached_property
    def id(self) -> str:
        """A hash of the mail. Its Message-ID will not do: some programs give the same id to new words."""
        headers, body = self._headers, self.raw.partition(b"\r\n\r\n")[2] or self.raw
        facts = [headers.sender, headers.message_id, headers.get("date"), headers.get("subject"), sha256(body)]
        return digest(facts)[:SHORT_HASH]

    @property
    def when(self) -> When:
        return when_of(self._mail, self._headers)

    @cached_property
    def reading(self) -> Reading:
        person = self.writer(proven=False)
        known = Signatures(self._context.store).of(person.id) if person else []
        if self._greeted:
            reading: Reading = hello.read(self._context, self._greeted, self.raw)
        else:
            subjects = map(Wording(self._context.settings), _OWN_SUBJECTS)
            ours = [one for one in subjects if self._headers.subject.endswith(f": {one}")]
            reading = read_loose(self.raw, vocabulary_of(self._context.settings), known, ours)
        return (
            reading.unclear("too_large")
            if self._mail.cut_short and reading.verdict is not Verdict.AUTOMATIC
            else reading
        )

    def target(self) -> Target | None:
        context, headers, tag = self._context, self._headers, subject_tag(self._headers.subject)
        if self._kept_for:
            return ToRuns([self._kept_for])
        if entry := held.answered(context, tag.plan_hash, tag.token):
            to_held = self._to_held(entry)
            return self._to_assistant_in(to_held) or to_held
        # The thread of a lost run leads to an earlier version. An objection holds that line, but a yes is not for it.
        is_void = match.answers_lost_run(context, headers) and self.reading.verdict is Verdict.APPROVE
        if not is_void and (run_ids := match.locate(context, headers, self._mail)):
            run_ids, choices = digest_reply.spread(context, run_ids, headers, self._mail)
            return ToDigest(run_ids, choices) if choices else ToRuns(run_ids)
        if self._greeted and self.reading.verdict is not Verdict.AUTOMATIC:
            return ToHello(self._greeted, headers.sender, self._mail.is_filed_away)
        if not self.writer(proven=False) or self.reading.verdict is Verdict.AUTOMATIC:
            return None
        if user := requests.writer(context, headers):
            request = self.writer() and requests.request_in(context, user, self._mail, headers)
            return ToAssistant(*request, may_ask="TRASH" not in self._mail.labels) if request else None
        if self.reading.command is Command.GO_ON and (writer := self.writer()):
            entry = LooseMessages(context.store).standing(writer)  # Without its token, they are only shown the list.
            if entry:
                return ToHeld(entry, Choices(otherwise=self.reading), may_let_go=False)
            return None if self._is_their_own() else ToGateway(asks_for_list=True)
        if self._is_their_own():
            return ToGateway(Place.OWN_MAILBOX)
        opening = (headers.subject, self.reading.words.partition("\n")[0])
        wants_list = any(asks_for_list(text, vocabulary_of(context.settings)) for text in opening)
        is_rehearsal = Wording(context.settings)("doctor.summary") in headers.subject  # Its run is kept elsewhere.
        return ToGateway(asks_for_list=wants_list, answers_gone=bool(tag.token) and not is_rehearsal)

    def writer(self, *, proven: bool = True) -> Approver | None:
        return self._claimed if self._claimed and (not proven or self._is_authentic) else None

    def origin(self, writer: Approver) -> Origin:
        return requests.origin_in(writer, self.id, self._headers)

    def reply_for(self, run: Run) -> tuple[Reply, Sequence[events.Event]]:
        waiting = [file for file in run.unjudged if file != run.reply_file(self.raw)]
        if waiting and not self._kept_for and run.terms.policy.person(self._headers.sender):
            raise Later("An earlier reply is still waiting.")  # Approvers' replies keep their order.
        try:
            return examine(self._context, self._keys, run, self._mail, self._headers)
        except DnsUnavailable as error:
            raise Later(str(error)) from None
        except (GatewayError, OSError):
            raise
        except Exception as error:  # A fault of ours, which an upgrade may mend.
            log.exception("%s: a reply could not be read", run.id)
            raise Later(f"The gateway failed on it ({type(error).__name__}).") from None

    def as_request(self, run: Run, reply: Reply) -> ToAssistant | None:
        settings, writer = self._context.settings, self.writer()
        is_whole = not self._mail.cut_short and "TRASH" not in self._mail.labels
        is_heard = settings.assistant.ask_address and match.is_for_us(settings, self._headers, "to")
        if not (writer and writer in settings.assistant_users and is_whole and is_heard):
            return None
        return ToAssistant(requests.request_under(self._context, writer, run, reply, self.raw), reply.reading)

    def keep_for(self, run_id: str, cause: Exception) -> None:
        store, self.is_kept = self._context.store, True
        if isinstance(cause, Later):
            with store.folder(run_id).edit() as change:
                if not change.run.reply_file(self.raw):
                    answers_a_digest = digest_reply.answered(change.run, self._headers) is not None
                    audience = of_unread(change.run, answers_a_digest=answers_a_digest)
                    file = change.store_message("reply", self.raw, audience)
                    change.record(events.ReplyDeferred(file=file, detail=str(cause), **parked.facts_of(self._mail)))
                    log.warning("%s: a reply is stored and will be judged later. %s", run_id, cause)
            return
        if self._kept_for:
            raise cause
        sender = self._headers.sender
        is_known = bool(self._context.settings.person_at(sender) or store.find(Mark.APPROVER, sender, limit=1))
        if parked.park(store, run_id, self._mail, from_approver=is_known):
            store.touch(run_id)
            log.error("%s A reply to it is kept in .state/parked until it is restored.", cause)

    def _to_held(self, entry: Entry[Loose]) -> ToHeld:
        context, headers, loose = self._context, self._headers, entry.value
        known = Signatures(context.store).of(loose.said.writer.id)
        vocabulary = partial(load_vocabulary, context.settings.vocabulary)
        # With two items at least, no bare "ok" is taken for a choice.
        choices = read_mailed_choices(self.raw, loose.mails, max(2, len(loose.listed)), vocabulary, known)
        is_whole = not self._mail.cut_short and len(tokens.find(headers.subject)) == 1
        is_usual = not self._mail.is_filed_away and match.is_for_us(context.settings, headers, "to")
        return ToHeld(entry, choices, may_let_go=is_whole and is_usual)

    def _to_assistant_in(self, target: ToHeld) -> ToAssistant | None:
        """A reply to a list of held runs, as a request to the assistant, if its answer was part of that list."""
        said, choices, writer = target.entry.value.assistants, target.choices, self.writer()
        is_user = (
            writer and said and writer.id == said.origin.person and writer in self._context.settings.assistant_users
        )
        if not (said and writer and is_user) or choices.named:
            return None
        words = choices.otherwise
        answers_it = said.asks_back and words.verdict is Verdict.APPROVE and not (words.command or says_go_ahead(words))
        if words.objection is Objection.NONE and not answers_it:
            return None
        ask, reading = requests.request_in(self._context, writer, self._mail, self._headers)
        ask.origin.conversation, ask.origin.place["subject"] = said.origin.conversation, said.origin.place["subject"]
        return ToAssistant(ask, reading, may_ask="TRASH" not in self._mail.labels)

    def _is_their_own(self) -> bool:
        """Whether the mail is for the person whose mailbox this also is, or answers a mail that a plan sent."""
        settings, headers = self._context.settings, self._headers
        to = (headers.addresses("to") | headers.addresses("cc")) & {
            *settings.mailbox.addresses,
            settings.assistant.ask_address,
        }
        if subject_tag(headers.subject).token or any(
            is_own_id(id, settings.mailbox.address) for _, id in headers.references
        ):
            return False  # It answers a run that was pruned, or a mail of ours that belongs to none.
        answers_a_plan = any(self._context.store.find(Mark.EXECUTED, id) for _, id in headers.references)
        return answers_a_plan or to <= settings.own_addresses

    @cached_property
    def _greeted(self) -> str | None:
        """The person whose greeting this answers."""
        headers, tag = self._headers, subject_tag(self._headers.subject)
        thread, person = [id for _, id in headers.references], self._claimed.id if self._claimed else ""
        if OWN_MARK in headers or requests.writer(self._context, headers):
            return None
        return hello.answered(self._context, tag.plan_hash, tag.token, thread, person)

    @cached_property
    def _claimed(self) -> Approver | None:
        is_for_us = OWN_MARK not in self._headers and match.is_for_us(self._context.settings, self._headers, "to", "cc")
        return match.person_at(self._context, self._headers.sender) if is_for_us else None

    @cached_property
    def _is_authentic(self) -> bool:
        """Whether the sender is proven, with the header that ties the mail to us. Else any mail could be sent on."""
        settings, headers = self._context.settings, self._headers
        field = "to" if match.is_for_us(settings, headers, "to") else "cc"
        tied_by, labels = "subject" if subject_tag(headers.subject).token else field, self._mail.labels - {"TRASH"}
        try:
            proof = authenticate(
                self.raw, headers.sender, trust_of(settings), self._keys.look_up, labels=labels, tied_by=tied_by
            )
        except DnsUnavailable as error:
            raise Later(str(error)) from None
        if not proof.passed and not self._mail.cut_short:  # Our own cut breaks any signature.
            log.warning("A mail from %s failed the sender check. %s", headers.sender, proof.detail)
        return proof.passed or self._mail.cut_short
