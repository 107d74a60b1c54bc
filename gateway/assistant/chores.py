"""The assistant's work under `serve`."""

from gateway.flow.context import Context
from gateway.flow.service import Chore


def assistant_chores(context: Context) -> list[Chore]:
    return []
