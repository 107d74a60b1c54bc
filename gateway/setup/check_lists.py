"""Approvers that seem to be mailing lists. A member answers from their own address, and that yes does not count."""

import tomllib
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from importlib.resources import files

from gateway.core.checks import Code
from gateway.core.findings import Finding, warning
from gateway.flow.ports import Context
from gateway.store.hellos import Hellos

_RECENT_RUNS = 200


def check_lists(context: Context) -> Iterator[Finding]:
    """Warn of an approver who has never answered, if the address looks like a list's or others answer in its place."""
    store, heard, strangers = context.store, set[str | None](), defaultdict[str, set[str]](set)
    for run in store.readable(row.run_id for row in store.newest(_RECENT_RUNS)):
        heard |= {reply.person for reply in run.replies if reply.is_genuine}
        for person in run.asked:
            strangers[person.id] |= {reply.sender for reply in run.replies if reply.reason == Code.NOT_APPROVER}
    shapes = tomllib.loads((files(__package__) / "lists.toml").read_text())
    patterns = [form.format(name) for name in shapes["names"] for form in shapes["forms"]] + shapes["addresses"]
    for person in context.settings.everyone_asked:
        if person.id in heard or Hellos(store).has_heard(person.id):
            continue
        if len(others := sorted(strangers[person.id])) > 1:
            sign = f"has never answered, while {', '.join(others[:5])} did, so it may be a mailing list"
        elif any(fnmatchcase(person.emails[0], pattern) for pattern in patterns):
            sign = "looks like a mailing list"
        else:
            continue
        detail = f"{person.emails[0]} {sign}. A yes from a member's own address does not count."
        yield warning(
            "list", detail, "If it is one, name its members under [groups], and make that group the approver."
        )
