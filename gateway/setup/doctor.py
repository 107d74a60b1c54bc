"""`gateway doctor`: every check, in the order in which their faults are best mended."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from gateway.app import App
from gateway.channels.providers import chat_providers
from gateway.config import find_config, load_settings
from gateway.core.findings import Finding, guarded, ok, warning
from gateway.mail.account import account_advice
from gateway.setup import check_extras, check_mail, check_runs, check_scopes
from gateway.setup.check_lists import check_lists
from gateway.setup.round_trip import round_trip


@dataclass(frozen=True)
class RoundTrip:
    to: str | None
    timeout: timedelta


def examine(config: Path | None, trip: RoundTrip | None = None) -> Iterator[Finding]:
    """Each finding as soon as it is made. Without `trip`, no mail is sent; no action is ever run."""
    return guarded("config", _examine(config, trip))


def _examine(config: Path | None, trip: RoundTrip | None) -> Iterator[Finding]:
    settings = load_settings(find_config(config))
    yield ok("config", f"{settings.path} is valid.")
    if settings.path.stat().st_mode & 0o002:
        yield warning("config", "Any user can edit it, and so name the approvers.", "Run `chmod o-w` on it.")
    yield from _check("vocabulary", check_scopes.check_vocabulary(settings))
    yield from _check("scope", check_scopes.check_scopes(settings))
    yield from _check("notify", check_scopes.check_notify_command(settings))
    yield from _check("assistant", check_extras.check_assistant(settings))
    yield from _check("senders", check_mail.check_senders(settings))
    if (yield from _check("runs", check_runs.check_folder(settings.runs))):
        with App(settings.path, read_only=True) as app:
            yield from _examine_app(app, trip)


def _examine_app(app: App, trip: RoundTrip | None) -> Iterator[Finding]:
    yield from _check("scope", check_scopes.check_defaults(app))
    for provider in chat_providers(app):
        yield from _check(provider.name, provider.diagnose())
    yield from _check("disk", check_runs.check_space(app.store.root))
    yield from _check("temporary", check_runs.check_temporary_folder())
    yield from _check("list", check_lists(app))
    yield from _check("record", check_runs.check_record(app))
    yield from _check("runs", check_runs.check_runs(app.store))
    yield from _check("http", check_extras.check_http(app.settings, app.store))
    yield from _check("smtp", check_extras.check_smtp(app.settings, app.store))
    mail_works = yield from _check("secrets", check_mail.check_passwords(app.settings))
    mail_works &= yield from _check("account", account_advice(app.settings))
    if mail_works:
        mail_works &= yield from _check("reading", check_mail.check_reading(app))
        mail_works &= yield from _check("sending", check_mail.check_sending(app))
    if mail_works:
        yield from _check("notes", check_runs.check_notes(app))
    if trip is None:  # A round trip does its own reading, and is as good with the service stopped.
        yield from _check("poll", check_runs.check_polling(app))
        yield from _check("hello", check_runs.check_hellos(app))
    elif mail_works:
        yield from _check("request", round_trip(app, trip.to, trip.timeout))


def _check(name: str, findings: Iterable[Finding]) -> Generator[Finding, None, bool]:
    """Yield a check's findings, and return whether the check passed."""
    passed = True
    for finding in guarded(name, findings):
        passed &= finding.status != "failure"
        yield finding
    return passed
