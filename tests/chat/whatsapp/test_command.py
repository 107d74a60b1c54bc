"""The way through docs/reference/chat.md, with the real command."""

import json
import os

import httpx
import pytest

from tests.chat.whatsapp.cloud import TEMPLATE
from tests.site import eventually


@pytest.mark.slow
def test_thumb_on_a_template_runs_once_and_the_evidence_verifies(site, cloud, phone):
    def is_listening():
        try:
            return cloud.client.get("/")
        except httpx.ConnectError:
            return False

    site.configure(whatsapp={"template": TEMPLATE})
    service = site.spawn("serve")
    proposal = json.dumps({"decision_scope": "deploy", "summary": "Deploy the site", "payload": {"version": "2"}})
    agent = {name: value for name, value in os.environ.items() if not name.startswith("WHATSAPP_")}
    run = json.loads(site.cli("propose", "-", "--json", input=proposal, env=agent).stdout)["run_id"]
    eventually(is_listening, timeout=60)
    phone.react(phone.card(run))
    phone.wait_for("Done")
    service.terminate()
    assert "Traceback" not in service.communicate()[1]
    assert (site.effects(), len(phone.cards)) == ([run], 1)
    verified = site.cli("verify", run)
    assert verified.returncode == 0, verified.stdout + verified.stderr
