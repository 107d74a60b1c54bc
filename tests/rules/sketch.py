"""A run in memory, on its own clock. The rules' edges lie within one instant, which no server can be made to hit."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from gateway.core import decide, eventlog, events, tokens
from gateway.core.checks import Case
from gateway.core.jsontext import dump, sha256
from gateway.core.plan import FORMAT, Action, Approver, Policy, plan_hash, terms_of
from gateway.core.reply import Citation, Place, Reply, Said
from gateway.core.run import MAIL, Run
from gateway.core.times import stamp
from gateway.core.verdict import Authentication, Objection, Reading, Stop, Verdict
from gateway.store.folder import PLAN, Change

GABRIEL, ANA = (Approver(id=name, emails=(f"{name}@example.com",)) for name in ("gabriel", "ana"))
BEGINNING, TOKEN = datetime(2027, 1, 4, tzinfo=UTC), tokens.new_token()
SECOND, HOUR = timedelta(seconds=1), timedelta(hours=1)
YES = Reading(Verdict.APPROVE, "yes", "approve")
WAIT = Reading(Verdict.UNCLEAR, "wait", "wait", Stop.SAID | Stop.OPENS | Stop.ALONE)
ACTION = Action(kind="script", command=("./deploy.sh",), scripts={"deploy.sh": "1" * 64, "lib.sh": "2" * 64})


class Sketch:
    def __init__(self, plan=None, **policy):
        usual = {"approvers": (GABRIEL,), "quorum": 1, "expires_in": 86400, "timeout": 60, "action": ACTION}
        self.now, self.policy, files = BEGINNING, Policy(**usual | policy), {"files/post.md": b"Hello"}
        document = {
            "format": FORMAT,
            "run_id": "first",
            "decision_scope": "deploy",
            "summary": "Deploy the site",
            "proposer": "agent",
            "executor": "script",
            "created_at": stamp(BEGINNING),
            "expires_at": stamp(BEGINNING + 24 * HOUR),
            "policy": self.policy.model_dump(mode="json"),
            "payload": {},
            "files": [{"name": "post.md", "sha256": sha256(b"Hello"), "size": 5}],
            "reply_token": TOKEN,
            **(plan or {}),
        }
        document["plan_hash"] = plan_hash(document)
        frozen = events.Frozen(terms=terms_of(document), token_sha256=tokens.fingerprint(TOKEN), recipients=[])
        self.run, self.contents = Run.replay([eventlog.follow(None, self.now, frozen)]), {}
        self.record([events.Mailed()], {PLAN: dump(document), **files})

    def record(self, decided, files=None):
        change = Change(self.run)
        change.now = self.now
        for path, content in (files or {}).items():
            change.store(path, content)
            self.contents[path] = content
        for event in decided:
            change.record(event)
        return self

    def case(self, today=None, **fields):
        """`today` is what has changed in the config."""
        return replace(Case(self.run, self.now, self.policy.model_copy(update=today), self.contents), **fields)

    def reply(self, reading=YES, writer=GABRIEL, cites=None, **fields):
        citation = Citation(**{"token": TOKEN, "plan_hash": self.run.terms.plan_hash} | (cites or {}))
        times, proof = (self.now, self.now), Authentication(True, "dmarc")
        message_id = f"<{len(self.run.events)}@example.com>"
        return replace(Reply(MAIL, message_id, writer.emails[0], *times, citation, reading, proof, writer), **fields)

    def hear(self, reply=None):
        file = f"mail/{len(self.run.replies) + 1}-reply.eml"
        return self.record(decide.decide(self.case(), reply or self.reply(), file), {file: file.encode()})

    def said(self, place=Place.LOOSE, objection=Objection.POSSIBLE, writer=GABRIEL, channel=MAIL):
        return Said(writer=writer, place=place, objection=objection, channel=channel, arrived_at=self.now, sha256="0")

    def wait(self, time):
        self.now += time
        return self
