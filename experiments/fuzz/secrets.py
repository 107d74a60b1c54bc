"""Masking: it hides every secret that it was given, and nothing that tells an approver what a command does."""

import json
import re
from pathlib import Path
from urllib.parse import quote

from experiments.fuzz.target import Target, as_text, takes_linear_time
from gateway.core import tokens
from gateway.core.masking import MASK, Masker, caption, mask

HELD = "xq7/Zk+9 w&Lm2"
SEEDS = [
    'curl -u ana:hunter2 -H "Authorization: Bearer a1B2c3D4e5F6" https://ana:pw12@example.com/?key=a1B2c3D4e5F6g7H8',
    "PASSWORD=hunter2 mysql -phunter2; sudo TOKEN=reboot $TOKEN | redis-cli -a a1b2; docker login -p a1b2",
    '{"api_key": "sk-a1B2c3D4e5F6g7H8i9", "pin": 1234, "env": [{"name": "SECRET", "value": "a1b2"}, "--pass", "x1"]}',
    "-----BEGIN PRIVATE KEY-----\nMIIa1B2c3D4e5F6g7H8\\nAb1c2D==\n-----END PRIVATE KEY-----",
    "My password is a1B2c3D4. <token>a1b2c3d4</token> Cookie: id=a1B2c3D4; identified by 'a1' <secret 0123abcd>",
    "vault delete secret prod/db; echo eyJa1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6 | base64 -d; approve_t5w8c3n6p2x9k4m7",
    "https://hooks.slack.com/services/T0/B0/a1B2c3D4e5F6g7H8i9 rm -f password=a1b2 sshpass -p a1b2",
]


def masking(_: Path) -> Target:
    def check(data: bytes) -> None:
        shown = (masker := Masker()).value(text := as_text(data))
        for secret in masker.found:
            assert re.fullmatch(r"""[^\s;&|<>()`$"'\\*?]+|<secret \w+>""", secret), secret
        if MASK not in text:  # All that is not a secret is shown as it was.
            assert re.fullmatch("(?s)" + ".+".join(map(re.escape, shown.split(MASK, 3)[:3])) + ".*", text)
        caption(f"{text[:200]}…", masker.found)
        half = len(text) // 2
        for spelt in (HELD, quote(HELD, safe="")):
            printed = mask(f"{text[:half]}{spelt}{text[half:]}", own={"API_KEY": HELD})
            assert spelt not in printed and not tokens.PATTERN.search(printed)
        mask(text, guess=False, own={"DATABASE_URL": text[:100]})
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            value = None
        if isinstance(value, dict) and text.count("[") + text.count("{") < 32:
            assert len(Masker().value(value)) == len(value)
        takes_linear_time(lambda long: mask(as_text(long)), data, one_in=200)

    return Target(check, [seed.encode() for seed in SEEDS], longest=2048)
