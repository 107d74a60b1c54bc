"""The latest pause, in .state/pause.json. It is read at every claim, so it needs no restart and outlasts one."""

from datetime import UTC, datetime

from gateway.core.pause import Pause
from gateway.core.record import PauseChange
from gateway.store.runs import Store
from gateway.store.state import Document

LOCK = "pause"  # A claim holds it too, so none is made after `pause` has returned.
_FILE = "pause.json"
_PUT_BACK = " (before the restore)"


def latest_pause(store: Store) -> Pause | None:
    """The latest pause, which may be over. A file that cannot be understood counts as a pause."""
    file = _file(store)
    try:
        return file.read()
    except ValueError:
        return Pause(since=datetime.fromtimestamp(file.path.stat().st_mtime, UTC), by=f"a damaged {_FILE}")


def standing_pause(store: Store) -> Pause | None:
    return latest if (latest := latest_pause(store)) and latest.until is None else None


def pause(store: Store, by: str, reason: str) -> tuple[Pause, bool]:
    """Returns the pause, and whether it is new. The brake goes on before it is recorded."""
    with store.lock(LOCK):
        if standing := standing_pause(store):
            return standing, False
        _file(store).write(new := Pause(since=datetime.now(UTC), by=by, reason=reason))
    store.append(PauseChange(paused=True, by=by, reason=reason))
    return new, True


def resume(store: Store, by: str, reason: str) -> bool:
    """Returns whether it was paused. The brake comes off after that is recorded."""
    with store.lock(LOCK):
        if standing := standing_pause(store):
            store.append(PauseChange(paused=False, by=by, reason=reason))
            _file(store).write(standing.model_copy(update={"until": datetime.now(UTC)}))
    return standing is not None


def put_back(store: Store, lost: PauseChange) -> None:
    """Redo a pause or resume that a restore lost. A pause that the operator may be relying on is never lifted."""
    with store.lock(LOCK):
        latest, standing = latest_pause(store), standing_pause(store)
        if lost.paused and not (latest and (latest.until is None or latest.until > lost.at)):
            _file(store).write(Pause(since=lost.at, by=lost.by + _PUT_BACK, reason=lost.reason))
        elif not lost.paused and standing and standing.by.endswith(_PUT_BACK) and standing.since <= lost.at:
            _file(store).write(standing.model_copy(update={"until": lost.at}))


def _file(store: Store) -> Document[Pause]:
    return Document(store.state / _FILE, Pause.model_validate, lambda pause: pause.model_dump(mode="json"), indent=2)
