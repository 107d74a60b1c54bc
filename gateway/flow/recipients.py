"""Who gets a stored message, and where, by the config as it is when the message leaves."""

from datetime import UTC, datetime

from gateway.core import agenda
from gateway.core.asks import Origin
from gateway.core.audience import address_today, may_read
from gateway.core.notice_kinds import kind_of
from gateway.core.plan import Approver
from gateway.core.run import MAIL, Notice, Run
from gateway.flow.ports import Context


def may_be_sent(context: Context, run: Run, notice: Notice, person: Approver) -> bool:
    """Whether a stored notice may go to a person now. They may have left the config while it waited."""
    about = context.store.readable(notice.about) if kind_of(notice.kind).of_digest else [run]
    return all(may_read(context.settings, one, notice.kind, person) for one in about)


def mail_addresses(context: Context, run: Run, notice: Notice) -> tuple[list[str], list[str]]:
    """Where a notice's mail may go now, by today's config; and the addresses for which it is kept in case of a slip."""
    settings, to, kept = context.settings, [], []
    for address in notice.to:
        person = (asked := run.terms.policy.person(address)) or settings.person_at(address)
        if notice.kind == "receipt" and address in settings.audit_bcc:
            to.append(address)
        elif person and may_be_sent(context, run, notice, person):
            to.append(address_today(settings, person, address))
        elif asked and kind_of(notice.kind).asks and not agenda.has_left_for_good(run, asked, datetime.now(UTC)):
            kept.append(address)
    return list(dict.fromkeys(to)), kept


def reachable(context: Context, origin: Origin) -> Origin:
    """Where to answer today: at the person's mail address, if the config has lost the chat or address, and not them."""
    settings = context.settings
    if not (person := next((one for one in settings.everyone if one.id == origin.person), None)):
        return origin
    if origin.channel == MAIL:
        to = address_today(settings, person, origin.place["to"])
        return origin.model_copy(update={"place": origin.place | {"to": to}})
    is_there = any(channel.name == origin.channel for channel in context.channels)
    is_there &= person.chats.get(origin.channel) == origin.place["to"]
    return origin if is_there else origin.by_mail(person.emails[0])
