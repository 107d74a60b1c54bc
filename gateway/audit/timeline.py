"""`show`: one run's story."""

from gateway.core.jsontext import Json
from gateway.core.result import status
from gateway.store.folder import RunFolder


def describe(folder: RunFolder) -> Json:
    return status(folder.read())
