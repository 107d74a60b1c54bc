import pytest

from tests.assistant.conftest import model  # noqa: F401
from tests.chat.bridge import Bridge
from tests.chat.telegram import Telegram
from tests.chat.whatsapp.cloud import Cloud
from tests.site import ANA, GABRIEL


@pytest.fixture(params=[Cloud, Bridge, Telegram], ids=lambda kind: kind.name)
def chat(request):
    """Each provider in turn. A module for one of them replaces this."""
    with request.param() as chat:
        yield chat


@pytest.fixture
def phone(site, chat, monkeypatch):
    """Gabriel's, with nothing listening."""
    return chat.connect(site, monkeypatch)


@pytest.fixture
def gabriel(site, chat, phone):
    with chat.webhook(site):
        yield phone


@pytest.fixture
def ana(site, chat, phone):
    """A second approver, and a quorum of two: one yes stands, and runs nothing."""
    site.configure(people={"ana": {"emails": [ANA], chat.name: chat.addresses[1]}})
    site.scope(approvers=[GABRIEL, ANA], quorum=2)
    return chat.phone(chat.addresses[1])
