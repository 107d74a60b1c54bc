import pytest

from tests.chat.conftest import ana, gabriel, phone  # noqa: F401
from tests.whatsapp.cloud import Cloud


@pytest.fixture
def cloud():
    with Cloud() as cloud:
        yield cloud


@pytest.fixture
def chat(cloud):
    return cloud
