"""aiogram's models are an independent reading of the Bot API. They keep the stand-in, and what we send, honest.

It needs an older pydantic than the lock has, so it runs in an environment of its own.
"""

import json
import subprocess
from pathlib import Path

from tests.chat.telegram import Telegram

UV = Path(__file__).parents[2] / ".tools" / "bin" / "uv"
CHECK = """
import json, sys
from aiogram import methods, types
from pydantic import BaseModel

def unknown(value):
    if isinstance(value, BaseModel):
        return [*(value.model_extra or ()), *(key for _, inner in value for key in unknown(inner))]
    return [key for inner in value for key in unknown(inner)] if isinstance(value, list) else []

calls, updates = json.load(sys.stdin)
parsed = [getattr(methods, name[0].upper() + name[1:])(**request) for name, request in calls]
print(unknown([*parsed, *map(types.Update.model_validate, updates)]))
"""


def test_aiogram_knows_every_field_that_we_send_and_that_the_stand_in_does(site, monkeypatch):
    with Telegram() as telegram:
        phone = telegram.connect(site, monkeypatch)
        site.scope("job", approvers=["gabriel"], executor="script", command=["./deploy.sh"])
        run, (card,) = site.propose(decision_scope="job"), phone.cards
        updates = [phone.react(card, None), phone.say("sí", quoting=card), phone.react(card), phone.press(card)]
        site.poll()
    assert site.effects() == [run]
    assert {name for name, _ in telegram.calls} == {
        "sendMessage",
        "getUpdates",
        "answerCallbackQuery",
        "editMessageText",
    }
    command = [UV, "run", "--quiet", "--isolated", "--no-project", "--with", "aiogram==3.31.0", "python", "-c", CHECK]
    assert subprocess.check_output(command, input=json.dumps([telegram.calls, updates]), text=True) == "[]\n"
