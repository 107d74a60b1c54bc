"""The outside programs that the bench uses where they are installed."""

import os
import shutil

import pytest

REQUIRED = os.environ.get("GATEWAY_REQUIRE_DOVECOT") == "1"
PYMAP_FORCED = os.environ.get("GATEWAY_TEST_IMAP") == "pymap"


def _find(name):
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin:/usr/local/sbin")
    if REQUIRED and not path:
        raise RuntimeError(f"GATEWAY_REQUIRE_DOVECOT=1, but {name} is missing: install dovecot-imapd and mutt")
    return path


DOVECOT = None if PYMAP_FORCED else _find("dovecot")
MUTT = _find("mutt")

needs_dovecot = pytest.mark.skipif(not DOVECOT, reason="needs Dovecot")
needs_mutt = pytest.mark.skipif(not MUTT, reason="needs mutt")
