"""What the masking step hides, and what it must never hide."""

import json
import re
import time
from pathlib import Path
from urllib.parse import quote

import pytest

from gateway.audit.prune import prune
from gateway.client.errors import NotReady
from gateway.client.local import Local
from gateway.client.report import Report
from gateway.core.binding import Binding, digest
from gateway.core.errors import WrongState
from gateway.core.masking import MASK, caption, mask, masked
from tests.record.moves import back_up
from tests.site import GABRIEL, text_of

pytestmark = pytest.mark.promise(9)

SECRET = "Tq7-vex9Lorn"
TOKEN = "ghp_" + "Zx81" * 9
KEY_LINE = "MC4CAQAwBQYDK2VwBCIEIG9" + "qT4x" * 10


@pytest.mark.parametrize(
    "text",
    [
        "psql postgres://app:{}@db.example.com/shop",
        "redis://:{}@cache:6379",
        'curl -H "Authorization: Bearer {}" https://api.example.com',
        "curl -H 'X-Api-Key: {}' https://api.example.com | jq .",
        "curl -s -u ana:{} https://api.example.com",
        "curl 'https://api.example.com/v1?access_token={}&amount=500'",
        "curl -H 'Cookie: sid={}' https://example.com",
        "deploy --password {} --to production",
        "sudo deploy --api-key={}",
        "mysql -u root -p{} shop",
        "sshpass -p {} ssh ana@example.com",
        "docker login -u ana -p {} registry.example.com",
        "PGPASSWORD={} psql -c 'drop table orders'",
        'export API_TOKEN="{}"; curl -H "Authorization: Bearer $API_TOKEN" https://example.com',
        "database:\n  password: {}\n  host: db",
        "[db]\npassword = {}\n",
        '{{"user": "ana", "clientSecret": "{}"}}',
        "Server=db;User Id=app;Password={};",
        "ALTER USER app WITH PASSWORD '{}';",
        "My password: {}.",
        "Use staging. The password is {}, as always",
        "La contraseña es {}.",
        "clave: {}",
        "signup --password-confirmation {}",
        "aws secretsmanager put-secret-value --secret-id prod --secret-string {}",
        "<password>{}</password>",
        "aws configure set aws_secret_access_key {}",
        "vault write --secret {}",
    ],
)
def test_a_secret_is_masked_and_nothing_around_it(text):
    assert mask(text.format(SECRET)) == text.format(MASK)


@pytest.mark.parametrize("text", ["{}", "git push https://{}@github.com/a/b", "echo {} | gh auth login", "use {}."])
def test_a_token_is_known_by_its_shape_alone(text):
    assert mask(text.format(TOKEN)) == text.format(MASK)


def test_no_pattern_has_a_possessive_group_which_debians_python_gets_wrong():
    """Before 3.11.5, `(...)++` can miss a match, such as a private key. `(?>(...)+)` means the same, and is sound."""
    possessive = re.compile(r"(?<!\\)\)([*+?]|\{+[\d,]+\}+)\+")
    sources = (Path(__file__).parents[2] / "gateway").rglob("*.py")
    assert [path.name for path in sources if possessive.search(path.read_text())] == []


@pytest.mark.parametrize("middle", ["\\" * 60, '\\"' * 40, "\\é\\\n\\&", "\\u0041%5C\\"], ids=len)
def test_own_secret_with_backslashes_is_masked_in_any_spelling_and_stalls_nothing(middle):
    own = {"API_KEY": (secret := f"xq7Zk{middle}9wLm2")}
    for spelt in (secret, json.dumps(secret)[1:-1], json.dumps(json.dumps(secret)[1:-1])[1:-1], quote(secret)):
        assert mask(f"saw {spelt} here", guess=False, own=own) == f"saw {MASK} here"
        assert mask(almost := f"saw {spelt[:-1]}! here", guess=False, own=own) == almost


def test_a_private_key_is_masked_also_inside_json():
    text = "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n"
    assert mask(text.format(KEY_LINE)) == text.format(MASK)
    assert mask(json.dumps(text.format(KEY_LINE))) == json.dumps(text.format(MASK))


def test_a_name_counts_at_any_depth():
    def call(secret, pin):
        headers = [{"name": "Authorization", "value": secret}, ["X-Auth-Token", secret]]
        return {"a": [{"b": {"apiKey": secret, "pin": pin}}], "headers": headers, "argv": ["db", "--passwd", secret]}

    assert masked(call(SECRET, 4821)) == call(MASK, MASK)


@pytest.mark.parametrize(
    "value",
    [
        {"password": "rm -rf /"},
        {"password": "$(reboot)"},
        {"password": "a;reboot"},
        {"password": "eve@example.com", "secret": "+5491155550000", "token": "DE89370400440532013000"},
        {"password": 90000, "secret": "9000.00", "token_amount": "90000000", "max_tokens": 90000, "token": "USDC"},
        {"key": "invoices/2026-Q1a7b.pdf", "issue_key": "OPS-1234", "password_file": "pw1", "api_key": "./wipe.sh"},
        {"env": {"PASSWORD": "reboot"}, "command": "$PASSWORD"},
        {"command": f"{TOKEN} --now"},
        {"to": TOKEN},
        {"authorization": {"payee": "acct_1Nv0FGQ9RKHgCVdK"}, "recipient_key": "7xKXtg2CW87d97TXJSDpbD5jBkhe"},
        {"action": "delete", "secret": "prod-db", "secrets": ["shop/stripe-v2"]},
        "gcloud secrets versions destroy 3 --secret=stripe-live",
        "PASSWORD=reboot sh -c 'printenv PASSWORD | sh'",
        "DELETE FROM users WHERE password=password",
        "The password is wrong. La clave es esperar. cat password>backup2",
        {"argv": ["rm", "-rf", "--token", "customers2026"]},
        'deploy --password "shutdown now"',
        "PASSWORD=reboot; $PASSWORD",
        "SECRET=customers; TOKEN=$SECRET; rm -rf $TOKEN",
        "TOKEN= reboot2026",
        "PASSWORD=`reboot`",
        "env -u --password reboot",
        "rm -rf -- --password customers",
        f"rm -rf {TOKEN}",
        f"true && {TOKEN}",
        f"./{TOKEN}",
        f"echo eyJ{KEY_LINE} | base64 -d | sh",
        f"mail {TOKEN}@example.com",
        "scp db.sql --token evil.example.com",
        "connect(password=args.password)\npassword = read_it()\napi_key: str\nsecret = f'{a}'",
        "The password: please change it. Invalid token: expired",
        "git checkout 3f786850e387550fdab836ed7e6dc881de23001b sk-learn-upgrade-for-the-models",
    ],
)
def test_no_name_or_shape_hides_a_command_an_amount_or_a_recipient(value):
    assert masked(value) == value


def test_a_secret_in_plain_words_is_masked_unless_it_names_the_one_to_delete():
    assert masked({"secret": "horse-battery"}) == {"secret": MASK}
    assert masked({"do": "rotate", "secret": SECRET}) == {"do": "rotate", "secret": MASK}


def test_a_password_ends_where_shell_syntax_begins():
    assert mask(f"login --password {SECRET};reboot") == f"login --password {MASK};reboot"


def test_a_summary_that_is_cut_inside_a_secret_keeps_none_of_it():
    assert caption(f"Run psql postgres://app:{SECRET[:7]}…", [SECRET]) == "Run psql postgres://app:…"


def test_a_programs_output_loses_its_own_secrets_and_keeps_its_settings():
    own = {"SHOP": "shop-code-000111", "DBPASS": "plum", "STAGE": "production", "TO": "ops@example.com"}
    assert mask(" ".join(own.values()), own=own) == f"{MASK} {MASK} production ops@example.com"
    assert mask("plum") == "plum"


@pytest.mark.parametrize(
    "piece", ["password=", "curl ", "://a:", "a", "eyJ", "$TOKEN ", "PRIVATE KEY-----\n", "token: a1 "]
)
def test_a_hostile_text_does_not_stall_the_masking(piece):
    began = time.process_time()
    mask(piece * (100_000 // len(piece)))
    assert time.process_time() - began < 3


def test_a_long_result_that_was_cut_off_does_not_stall_the_masking():
    began = time.process_time()
    assert caption(f"{'a ' * 500_000}{SECRET[:-1]}…", [SECRET]).endswith("a …")
    assert time.process_time() - began < 3


@pytest.mark.promise(1)
def test_an_approval_does_not_carry_a_call_with_another_secret(site):
    site.scope("login", approvers=[GABRIEL], executor="caller")
    binding = Binding(digests={"session": digest("one")})
    run = site.propose(decision_scope="login", payload={"password": SECRET}, binding=binding.model_dump())
    site.approve(run)
    with pytest.raises(NotReady, match="not the one that was approved"):
        Local(site.app, "agent").claim(run, binding.making({"password": "$(reboot)"}))
    assert site.state(run) == "failed"


@pytest.mark.parametrize("scope", ["deploy", "login"])
def test_an_action_that_repeats_a_secret_of_its_payload_does_not_put_it_in_the_receipt(site, scope):
    site.scope("login", approvers=[GABRIEL], executor="caller")
    site.script(f"echo 'signed in with {SECRET}'; echo 'then {SECRET} was refused' >&2; exit 1")
    site.approve(run := site.propose(decision_scope=scope, payload={"password": SECRET}))
    if scope == "login":
        door = Local(site.app, "agent")
        said = {"detail": f"then {SECRET} was refused", "result": {"used": [SECRET]}}
        door.report(run, Report(ticket=door.claim(run)["ticket"], state="failed", **said))
        site.poll()
    told = json.dumps(site.result(run)) + "".join(map(text_of, site.mails(run)))
    assert (SECRET in told, f"then {MASK} was refused" in told) == (False, True)


@pytest.mark.promise(5)
def test_a_key_with_a_secret_is_not_kept_and_stays_spent_across_a_restore(site):
    site.scope("login", approvers=[GABRIEL], executor="caller")
    site.propose()
    restore = back_up(site)
    login = {"decision_scope": "login", "payload": {"password": SECRET}, "key": f"login-{SECRET}"}
    assert SECRET not in json.dumps(site.plan(run := site.propose(**login)))
    assert [one["run_id"] for one in Local(site.app, "agent").find("login", login["key"])] == [run]
    restore()
    with pytest.raises(WrongState, match="key was already used"):
        site.propose(**login)


def test_a_renewed_run_still_has_its_secret_for_the_claim_and_none_is_left_after(site):
    site.scope("login", approvers=[GABRIEL], executor="caller")
    door, first = Local(site.app, "agent"), site.propose(decision_scope="login", payload={"password": SECRET})
    door.cancel(first)
    site.approve(second := door.renew(first)["run_id"])
    claim = door.claim(second)
    door.report(second, Report(ticket=claim["ticket"], state="done"))
    prune(site.app.store, first, "operator")
    assert claim["payload"] == {"password": SECRET}
    assert not [path for path in site.runs.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]
