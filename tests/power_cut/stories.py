"""Something that is kept outside any run's folder, and what must be true of it after a power cut.

Each story films one stretch, and returns a function that lets the site go on from a cut and yields its faults. Mail
that is sent after the film reaches the gateway only after the cut.
"""

from contextlib import closing
from datetime import UTC, datetime, timedelta

from gateway.channels import hello
from gateway.channels.digests.occasions import send_all
from gateway.client.local import Local
from gateway.flow.inbox import open_inbox
from gateway.store import pause
from gateway.store.api_keys import Keys
from gateway.store.hellos import Hellos
from gateway.store.signatures import Signatures
from tests.assistant.model import error
from tests.assistant.phone import ASK
from tests.power_cut.restart import show_replies
from tests.site import ANA, GABRIEL, text_of
from tests.stops.moves import lists, say, write

SECRET = "sk_live_" + "4eC39HqLyjWDarjtT1zdp7dc"


def half_approved(site):
    """A run that has Gabriel's yes, and would start on Ana's."""
    site.scope(approvers=[GABRIEL, ANA], quorum=2)
    run = site.propose()
    assert say(site, run, "approve") == "pending"
    return run


def read(site):
    with open_inbox(site.app) as inbox:
        inbox.read()


def loose_stop(site, film):
    """No run notes this message, since it has no yes to hold yet. The yes that it has overtaken comes after the cut."""
    run = site.propose()
    site.poll()
    slow = site.draft_reply(run, Date=f"{datetime.now(UTC) - timedelta(seconds=30):%a, %d %b %Y %T} +0000")
    write(site, "I am not so sure any more")
    with film.rolling():
        site.poll()
    site.bench.send(slow, GABRIEL)

    def carry_on(world):
        site.poll()
        if site.effects():
            yield "it ran over a stop"
        if not film.mails(GABRIEL, "held"):
            yield "the stop got no answer"

    return carry_on


def answer_owed(site, film):
    """Nothing waits, so the answer to "pending" belongs to no run."""
    site.poll()
    write(site, "pending")
    with film.rolling():
        read(site)

    def carry_on(world):
        site.poll()
        if not film.mails(GABRIEL, "digest"):
            yield "the question got no answer"

    return carry_on


def going_on(site, film):
    """Gabriel lets a run go on, and stops it again. The first word must not come back and undo the second."""
    run = half_approved(site)
    write(site, "Wait")
    site.poll()
    site.bench.reply(lists(site)[-1], "go on", GABRIEL)
    write(site, "Hold on, Sales is on the phone")
    with film.rolling():
        read(site)
    site.reply(run, user=ANA)

    def carry_on(world):
        site.poll()
        if site.effects() or len(site.run(run).doubts) != 1:
            yield "the second stop is not the one that stands"

    return carry_on


def chat_stop(site, film, chat, phone):
    """A webhook acknowledges a message by its answer, and Telegram's poller by asking for the next."""
    run, queue = half_approved(site), getattr(chat, "queue", None)
    with film.rolling(lambda: queue is not None and len(chat.queue)), chat.webhook(site):
        stop = phone.say("wait", phone.cards[0])
        film.acknowledge("the stop")
        read(site)
    site.reply(run, user=ANA)

    def carry_on(world):
        if queue is not None:
            chat.queue = [stop] * world.outside
        site.poll()
        if world.acknowledged and site.effects():
            yield "it ran over a stop"

    return carry_on


def stop_to_the_assistant(site, film, model):
    """Only the model could tell that this is a stop, and the model fails."""
    site.configure(assistant={"ask_address": ASK, "users": [GABRIEL]})
    model.will_send(error("invalid_request_error", "No"), 400)
    run = half_approved(site)
    write(site, "I have had second thoughts", "Prices", to=ASK)
    with film.rolling():
        read(site)
    site.reply(run, user=ANA)

    def carry_on(world):
        site.poll()
        if site.effects() or not site.run(run).doubts:
            yield "the stop was lost"

    return carry_on


def parked_stop(site, film):
    """The run is damaged while its stop is read, and is mended after the cut."""
    run = half_approved(site)
    head = (file := site.runs / run / "head").read_bytes()
    site.reply(run, "wait")
    file.write_bytes(b"0" * 64)
    with film.rolling():
        read(site)
    file.write_bytes(head)
    site.reply(run, user=ANA)

    def carry_on(world):
        file.write_bytes(head)
        site.poll()
        if site.effects():
            yield "it ran over a stop"

    return carry_on


def withheld_secret(site, film):
    """The first proposal that needs the binding key, which is made for it."""
    site.scope("pay", approvers=[GABRIEL], executor="caller")
    site.poll()
    assert not (site.runs / ".state/binding.key").exists()
    with film.rolling():
        run = site.propose(decision_scope="pay", payload={"api_key": SECRET})
    site.reply(run)

    def carry_on(world):
        show_replies(site, shown=world.mails > 0)
        site.poll()
        if world.mails:
            with closing(Local(site.app, "agent")) as agent:
                if agent.claim(run)["payload"] != {"api_key": SECRET}:
                    yield "its caller did not get the secret back"

    return carry_on


def revoked_key(site, film):
    site.poll()
    _, old = Keys(site.app.store).add("billing", ["deploy"])
    with film.rolling():
        Keys(site.app.store).revoke("billing")
        film.acknowledge("the revocation")
        _, new = Keys(site.app.store).add("reports", ["deploy"])
        film.acknowledge("the new key")

    def carry_on(world):
        if "the revocation" in world.acknowledged and Keys(site.app.store).find(old):
            yield "a revoked key works"
        if "the new key" in world.acknowledged and not Keys(site.app.store).find(new):
            yield "a new key was lost"
        site.poll()

    return carry_on


def paused(site, film):
    run = site.propose()
    site.poll()
    with film.rolling():
        pause.pause(site.app.store, "operator", "")
        film.acknowledge("the pause")
    site.reply(run)

    def carry_on(world):
        site.poll()
        if world.acknowledged and site.effects():
            yield "it ran in a pause"

    return carry_on


def digest_reply(site, film):
    """One mail approves a run and rejects another. Both name the one copy of it in `.shared/`."""
    runs = [site.propose(payload={"n": n}, not_before=datetime.now(UTC) + timedelta(hours=2)) for n in range(2)]
    (sent,) = send_all(site.app, "now")
    site.poll()
    site.bench.reply(site.bench.messages(GABRIEL)[-1], "approve 1, reject 2", GABRIEL)
    with film.rolling():
        read(site)
    assert sorted(sent["run_ids"]) == sorted(runs)

    def carry_on(world):
        site.poll()
        if [site.state(run) for run in sent["run_ids"]] != ["approved", "rejected"]:
            yield "the reply was lost"

    return carry_on


def greeting(site, film):
    """The answer to a hello says that the person was heard, and that their signature is known from now on."""
    hello.greet(site.app, person := site.app.settings.everyone_asked[0])
    site.poll()
    site.bench.reply(site.mails("hello")[0], "approve\n\nCarpe diem, say the Romans", GABRIEL)
    with film.rolling():
        site.poll()

    def carry_on(world):
        site.poll()
        if not any("You were heard" in text_of(mail) for mail in film.mails(GABRIEL, "hello")):
            yield "the reply got no answer"
        if not (Hellos(site.app.store).has_heard(person.id) and Signatures(site.app.store).of(person.id)):
            yield "what the reply taught was lost"

    return carry_on
