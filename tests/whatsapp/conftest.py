import pytest

from tests.site import ANA, GABRIEL
from tests.whatsapp.cloud import ANA_PHONE, Cloud


@pytest.fixture
def cloud():
    with Cloud() as cloud:
        yield cloud


@pytest.fixture
def phone(site, cloud, monkeypatch):
    """Gabriel's, with no webhook listening."""
    return cloud.connect(site, monkeypatch)


@pytest.fixture
def gabriel(site, cloud, phone):
    with cloud.webhook(site):
        yield phone


@pytest.fixture
def ana(site, cloud, phone):
    """A second approver, and a quorum of two: one yes stands, and runs nothing."""
    site.configure(people={"ana": {"emails": [ANA], "whatsapp": ANA_PHONE}})
    site.scope(approvers=[GABRIEL, ANA], quorum=2)
    return cloud.phone(ANA_PHONE)
