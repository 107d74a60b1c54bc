from contextlib import closing

import pytest

from tests.bench.front import LossyFront


@pytest.fixture
def front(site):
    with closing(LossyFront(site.bench)) as front:
        site.configure(mailbox={"imap": front.url})
        yield front
