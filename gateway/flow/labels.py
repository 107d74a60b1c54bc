"""Labelling."""

from gateway.flow.context import Context
from gateway.flow.service import Chore


def labelling_chores(context: Context) -> list[Chore]:
    return []
