import pytest

from tests.chat.whatsapp.cloud import Cloud


@pytest.fixture
def cloud():
    with Cloud() as cloud:
        yield cloud


@pytest.fixture
def chat(cloud):
    return cloud
