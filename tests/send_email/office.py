"""A site with the scope `mail`, whose executor is send_email."""

from gateway.core.outgoing import Outgoing
from gateway.core.proposal import make_proposal
from tests.site import GABRIEL, SOFI


class Office:
    def __init__(self, site):
        self.site = site
        site.scope("mail", approvers=[GABRIEL], executor="send_email")

    def proposal(self, **payload):
        """`payload` overrides a short text mail to Sofi; None removes a key."""
        body = {} if {"markdown", "html"} & set(payload) else {"text": "The launch is on Friday."}
        payload = {"to": [SOFI], "subject": "Launch", **body} | payload
        payload = {key: value for key, value in payload.items() if value is not None}
        return {"decision_scope": "mail", "summary": "Tell them about the launch", "payload": payload}

    def prepare(self, files=None, **payload):
        """The mail as it would be frozen, with no run and no preview."""
        app, proposal = self.site.app, make_proposal(self.proposal(**payload))
        prepared = app.executor("send_email").prepare(app.settings.scopes["mail"], proposal, files or {})
        return Outgoing.model_validate(prepared.content)

    def propose(self, files=None, fields=None, **payload):
        return self.site.propose(files, **self.proposal(**payload) | (fields or {}))

    def send(self, files=None, fields=None, **payload):
        """Propose and approve. Returns the run id."""
        run = self.propose(files, fields, **payload)
        self.site.approve(run)
        return run

    def inbox(self, user=SOFI):
        return self.site.bench.messages(user)

    def fates(self, run):
        return {address: fate["status"] for address, fate in self.site.result(run)["result"]["recipients"].items()}


def attachments(mail):
    return {part.get_filename(): part.get_payload(decode=True) for part in mail.iter_attachments()}
