"""Agents' API keys. Only a key's SHA-256 is kept: with 256 random bits, a slow hash would add nothing.

The file is read at every use, so a revocation needs no restart.
"""

import hashlib
import hmac
import re
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime

from gateway.core.errors import ConfigError, NotFound
from gateway.core.jsontext import Json
from gateway.core.record import KeyChange
from gateway.core.text import one_line
from gateway.core.times import stamp
from gateway.store.index.runs_table import Mark
from gateway.store.runs import Store
from gateway.store.state import Document

_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,39}")
_PROPOSER = re.compile(r".* \(key [0-9a-f]{8}\)")


def is_key_proposer(name: str) -> bool:
    return bool(_PROPOSER.fullmatch(name))


@dataclass(frozen=True)
class Key:
    name: str
    agent: str  # Random, so that whoever is given a used name is not given its runs.
    scopes: Sequence[str]
    sha256: str
    created_at: str
    revoked_at: str | None = None
    requested_by: str | None = None  # Every proposal is on this person's behalf, whatever the agent says.
    metrics: bool = False  # At /metrics it counts everyone's runs.
    rotated_at: str | None = None  # Since then it proposes nothing, and only finishes the runs that it had.

    @property
    def is_current(self) -> bool:
        return not (self.revoked_at or self.rotated_at)

    @property
    def proposer(self) -> str:
        """Who the request mail names, and whose runs these are."""
        return f"{self.name} (key {self.agent})"


class Keys:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._file = Document(
            store.state / "keys.json", _keys_in, lambda keys: {"keys": [*map(asdict, keys)]}, indent=2
        )

    def all(self) -> list[Key]:
        """Oldest first, revoked ones too."""
        try:
            keys = self._file.read()
        except ValueError:
            raise ConfigError("The gateway's .state/keys.json is damaged. Restore it, or remove it.") from None
        if not keys:
            return []
        # The record's word holds, should this file be from a backup.
        revoked, rotated = self._store.kept(Mark.REVOKED), self._store.kept(Mark.ROTATED)
        return [
            replace(
                key,
                revoked_at=key.revoked_at or revoked.get(key.sha256),
                rotated_at=key.rotated_at or rotated.get(key.sha256),
            )
            for key in keys
        ]

    def find(self, secret: str) -> Key | None:
        return key if (key := self.known(secret)) and key.is_current else None

    def known(self, secret: str) -> Key | None:
        """The key with this secret, even if it was rotated or revoked."""
        digest = _digest(secret)
        return next((key for key in self.all() if hmac.compare_digest(key.sha256, digest)), None)

    def add(
        self,
        name: str,
        scopes: Sequence[str],
        *,
        rotate: bool = False,
        requested_by: str | None = None,
        metrics: bool = False,
    ) -> tuple[Key, str]:
        """A key and its secret. With `rotate` it is for the agent that last had the name, whose old key is retired."""
        if not _NAME.fullmatch(name):
            raise ConfigError(f"{one_line(name, 60)!r} is no name for a key. Use up to 40 of a-z, 0-9, '.', '_', '-'.")
        secret = f"gwk_{secrets.token_hex(32)}"
        with self._store.lock("keys"):
            keys = self.all()
            earlier = next((key for key in reversed(keys) if key.name == name), None)
            if rotate and not earlier:
                raise NotFound(f"There is no key {name!r} to rotate. See `gateway key list`.")
            if earlier and not earlier.revoked_at and not rotate:
                raise ConfigError(f"There is already a key {name!r}. Choose another name, or replace it with --rotate.")
            agent = _new_agent()
            if rotate and earlier:
                agent, scopes = earlier.agent, scopes or earlier.scopes
                requested_by, metrics = requested_by or earlier.requested_by, metrics or earlier.metrics
            now = stamp(datetime.now(UTC))
            key = Key(name, agent, sorted(set(scopes)), _digest(secret), now, None, requested_by, metrics)
            older = [replace(one, rotated_at=now) if one.name == name and one.is_current else one for one in keys]
            self._save(keys, [*older, key])
        return key, secret

    def revoke(self, name: str) -> Key:
        with self._store.lock("keys"):
            keys = _revoking(before := self.all(), name)
            named = [key for key in keys if key.name == name]
            if not named:
                raise NotFound(f"There is no key {one_line(name, 60)!r}. See `gateway key list`.")
            self._save(before, keys)
        return named[-1]

    def _save(self, before: list[Key], keys: list[Key]) -> None:
        self._store.append(*(_change(key) for key in keys if key not in before))
        self._file.write(keys)


def _keys_in(stored: Json) -> list[Key]:
    return [Key(**{name: key[name] for name in Key.__dataclass_fields__ if name in key}) for key in stored["keys"]]


def _change(key: Key) -> KeyChange:
    change = "revoked" if key.revoked_at else "rotated" if key.rotated_at else "added"
    return KeyChange(
        change=change, proposer=key.proposer, scopes=key.scopes, sha256=key.sha256, requested_by=key.requested_by
    )


def _revoking(keys: list[Key], name: str) -> list[Key]:
    now = stamp(datetime.now(UTC))
    return [replace(key, revoked_at=key.revoked_at or now) if key.name == name else key for key in keys]


def _new_agent() -> str:
    return secrets.token_hex(4)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
