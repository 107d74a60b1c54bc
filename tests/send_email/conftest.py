import pytest

from tests.send_email.office import Office


@pytest.fixture
def office(site):
    return Office(site)
