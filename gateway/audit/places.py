"""Finding run folders without the index, so that nothing is written and a copy needs no config."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from gateway.config import find_config, load_settings
from gateway.core.errors import ConfigError, NotFound
from gateway.core.record import RunStep
from gateway.core.states import OPEN
from gateway.core.text import one_line
from gateway.store.folder import HEAD, LOG, PLAN
from gateway.store.index.database import RUN_ID
from gateway.store.record import RECORD


def is_run_folder(path: Path) -> bool:
    """Whether a folder has any one sign of being a run's. The other signs may be what was removed."""
    signs = RUN_ID.fullmatch(path.name) or any(os.path.lexists(path / name) for name in (LOG, HEAD, PLAN))
    return bool(signs) and path.is_dir()


def is_collection(name: str) -> bool:
    """Whether `name` is a folder that might hold runs, rather than a run."""
    return os.path.isdir(name) and not is_run_folder(Path(name))  # noqa: PTH112 (pathlib raises on a long name)


def is_within(run_id: str, since: str | None, until: str | None) -> bool:
    """Whether a run was proposed in the period. The time is read off its id, so this works for a run that is gone."""
    proposed = re.sub(r"(....)(..)(..T..)(..)(..).*", r"\1-\2-\3:\4:\5.000Z", run_id)
    return (since or "")[:19] <= proposed and (until is None or proposed < until)


def ended_within(steps: Iterable[RunStep], since: str | None, until: str | None) -> bool:
    """Whether the record has a run as ended or settled in the period. Without `since` it is false."""
    times = (step.happened_at for step in steps if step.state not in OPEN)
    return since is not None and any(since <= at and (until is None or at < until) for at in times)


def has_record(root: Path) -> bool:
    return any(os.path.isfile(folder / RECORD) for folder in (root, root / ".state"))  # noqa: PTH113 (as above)


def runs_in(root: Path) -> list[Path]:
    return sorted(path for path in root.iterdir() if not path.name.startswith(".") and is_run_folder(path))


def runs_root(config: Path | None) -> Path:
    """The config's runs folder or, where there is no config, a copy that is the current folder or its `runs`."""
    try:
        path = find_config(config)
    except ConfigError:
        for root in (Path("runs"), Path()):
            if root.is_dir() and (runs_in(root) or has_record(root)):
                return root
        if os.environ.get("GATEWAY_URL"):
            raise NotFound("Run folders cannot be read through GATEWAY_URL. Give a copy's path, or --config.") from None
        raise NotFound("There is no gateway.toml and no run here. Give a folder's path, or --config.") from None
    return load_settings(path).runs


def locate(name: str, config: Path | None) -> list[Path]:
    """The runs that `name` stands for: a run folder, a folder of them, a run id, or its last eight characters."""
    path, shown = Path(name), one_line(name, 200)
    if is_run_folder(path):
        return [path]
    if is_collection(name):
        if found := runs_in(path):
            return found
        raise NotFound(f"{shown} is no run folder, and holds none. Give a folder that has an {LOG}.")
    if RUN_ID.fullmatch(name) or (len(name) == 8 and name.isalnum()):
        found = [folder for folder in runs_root(config).glob(f"*{name}") if is_run_folder(folder)]
        if len(found) == 1:
            return found
    raise NotFound(f"There is no run or folder {shown!r}. See `gateway list`.")
