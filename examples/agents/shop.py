"""The tool and the model's script that the three framework examples share."""

import os
import sys
from pathlib import Path


def refund(order: str, cents: int) -> str:
    """Pay an order back."""
    with Path("refunds.log").open("a") as ledger:
        print(order, cents, file=ledger)
    if "--crash" in sys.argv:
        os._exit(1)
    return f"Refunded {cents} cents"


def next_call(results: list[str]) -> dict[str, object] | None:
    """What a model would do after these tool results: ask for 5, correct that if told to, and then stop."""
    if not results:
        return {"order": "A-1001", "cents": 5}
    return {"order": "A-1001", "cents": 3} if "make it 3" in results[-1] else None
