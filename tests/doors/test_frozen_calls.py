"""What a decorated call freezes: typed arguments, its closure, its object and its name."""

import asyncio
import enum
import json
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, SecretStr

import gateway
from gateway import requires_approval
from tests.doors.support import answer, pending, started
from tests.site import text_of


class Currency(enum.Enum):
    ARS = "ars"


@dataclass(frozen=True)
class Line:
    sku: str
    price: Decimal


class Order(BaseModel):
    id: UUID
    lines: list[Line]
    tags: set[str]
    note: str | None = Field(None, alias="customerNote")


class Login(BaseModel):
    password: SecretStr


class RushOrder(Order):
    courier: str = "bike"


ORDER = {"id": UUID(int=7), "lines": [Line("b", Decimal("0.10"))], "tags": {"gift", "big", "late"}}


def asked(function, *args):
    """The id of the run that a call with no time to wait leaves open."""
    with pytest.raises(gateway.StillOpen) as still:
        function(*args)
    return still.value.run.run_id


def test_typed_arguments_are_shown_rebuilt_and_replayed(site, local):
    @requires_approval("refund", key="k", gateway=local)
    def refund(order: Order, currency: "Currency", *days: date, **more: datetime | Path) -> tuple[Order, Currency]:
        assert (days, more) == ((date(2026, 8, 9),), {"at": datetime(2026, 8, 9, tzinfo=UTC), "to": Path("a/b")})
        assert "note" not in order.model_dump(exclude_unset=True)
        return order, currency

    def call(order):
        return refund(order, Currency.ARS, date(2026, 8, 9), at=datetime(2026, 8, 9, tzinfo=UTC), to=Path("a/b"))

    first = started(call, given := Order(**ORDER))
    plan = site.plan(pending(site))
    given.lines.clear()
    answer(site)
    assert first.result(30) == call(Order(**ORDER)) == (Order(**ORDER), Currency.ARS)
    assert plan["payload"]["arguments"]["order"] == {
        "id": str(UUID(int=7)),
        "lines": [{"sku": "b", "price": "0.10"}],
        "tags": ["big", "gift", "late"],
        "note": None,
    }
    assert plan["summary"].startswith('Call refund(order={"id":')


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Order, RushOrder(**ORDER)),
        (Login, Login(password="hunter2")),
        (list, [Decimal(1)]),
        (int, enum.IntEnum("Size", "S").S),
        (subprocess.CompletedProcess, subprocess.CompletedProcess([], 0)),
        (Order, Path("a")),
    ],
)
def test_value_that_would_come_back_as_another_is_refused(site, local, kind, value):
    @requires_approval("refund", gateway=local, timeout=0)
    def refund(order: kind): ...

    with pytest.raises(gateway.ProposalError, match="cannot be frozen: order"):
        refund(value)


def test_context_is_passed_on_and_named_as_not_shown(site, local):
    @requires_approval("refund", not_shown=["ctx"], gateway=local, timeout=0)
    def refund(ctx: "OnlyForTypeCheckers", cents: Decimal):  # noqa: F821
        return ctx

    payload = site.plan(asked(refund, object(), Decimal(5)))["payload"]
    assert (payload["arguments"], payload["not_shown"]) == ({"cents": "5"}, ["ctx"])
    answer(site)
    assert refund(context := object(), Decimal(5)) is context


def payer(door, account, **options):
    @requires_approval("refund", summary="Pay", gateway=door, timeout=0, **options)
    def pay(cents):
        return f"paid from {account}"

    return pay


def helper(account):
    return lambda: account


class Account:
    __slots__ = ("_name",)

    def __init__(self, name):
        self._name = name


@pytest.mark.promise(1)
@pytest.mark.parametrize("shape", [str, lambda name: {"env": [name]}, lambda name: Line(name, Decimal(1)), helper])
def test_closures_of_one_factory_do_not_share_an_approval(site, local, shape):
    sandbox, production = (payer(local, shape(name)) for name in ("sandbox", "production"))
    run = asked(sandbox, 10)
    assert "sandbox" in text_of(site.request(run))
    answer(site)
    assert asked(production, 10) != run
    assert sandbox(10).startswith("paid")


def test_objects_of_one_class_do_not_share_an_approval(site, local):
    class Bank(Account):
        @requires_approval("refund", gateway=local, timeout=0)
        async def pay(self, cents: int):
            return self._name

        def refund(self, cents):
            return self._name

    run = asked(asyncio.run, Bank("sandbox").pay(10))
    answer(site)
    assert asked(asyncio.run, Bank("production").pay(10)) != run
    assert asyncio.run(Bank("sandbox").pay(10)) == "sandbox"
    bound = requires_approval("refund", gateway=local, timeout=0)(Bank("other").refund)
    assert site.plan(asked(bound, 1))["payload"]["object"]["_name"] == "other"


@dataclass
class Desk:
    till: str
    diary: str


def greeting_of(clerk):
    return clerk.greeting


class Clerk:
    def __init__(self, chat):
        self.desk, self.chat, self._fee, self.greeting = Desk("till 4", "dentist at 3"), chat, 30, "Hola"

    @property
    def fee(self):
        return self._fee

    def refund(self, cents):
        return [f"{greeting_of(self)} {self.desk.till} {part - self.fee}" for part in [cents]]


@pytest.mark.promise(1, 9)
def test_a_method_shows_what_it_reads_and_binds_the_rest(site, local):
    one, other = (requires_approval("refund", gateway=local, timeout=0)(Clerk(chat).refund) for chat in "ab")
    shown = site.plan(run := asked(one, 100))["payload"]["object"]
    assert shown == {"class": "Clerk", "desk": {"till": "till 4"}, "_fee": 30, "greeting": "Hola"}
    answer(site)
    assert asked(other, 100) != run
    assert one(100) == ["Hola till 4 70"]


@pytest.mark.promise(1, 9)
def test_calls_that_differ_only_in_a_secret_share_neither_an_approval_nor_a_key(site, local):
    @requires_approval("refund", gateway=local, timeout=0, key="k")
    def log_in(password):
        return len(password)

    run = asked(log_in, "plum")
    answer(site)
    for _ in ("before it ran", "after"):
        with pytest.raises(gateway.ProposalError, match="other content"):
            log_in("pears")
        assert log_in("plum") == 4
    assert b"plum" not in b"".join(path.read_bytes() for path in (site.runs / run).rglob("*") if path.is_file())


@pytest.mark.promise(9)
def test_secrets_in_a_closure_are_not_mailed_and_still_tell_two_apart(site, local, monkeypatch):
    monkeypatch.setenv("BANK_TOKEN", "correct horse")
    held = {"api_key": "hunter2", "db": "postgres://me:hunter2@db/x", "x": "sk_test_hunter2", "y": "correct horse"}
    runs = [asked(payer(local, held | {"auth": {"user": user}, "client": Account("a")}), 1) for user in ("Ana", "Bea")]
    stored = b"".join(path.read_bytes() for path in (site.runs / runs[0]).rglob("*") if path.is_file())
    assert (runs[0] != runs[1], b"hunter2" in stored, b"horse" in stored) == (True, False, False)
    assert site.plan(runs[0])["payload"]["closure"]["account"]["client"] == "<Account>"


@pytest.mark.timeout(30)
def test_large_or_odd_closure_is_frozen_quickly_and_still_told_apart(site, local):
    hashes, loop = [f"{number:040x}" for number in range(20_000)], [float("nan"), 2**70, "\ud800", {(1, 2): b"\xff"}]
    loop.append(loop)
    assert len({asked(payer(local, held), 1) for held in (hashes, hashes[1:], loop)}) == 3


@pytest.mark.promise(1)
@pytest.mark.parametrize("key", [None, pytest.param("k", marks=pytest.mark.slow)])
def test_closure_that_changed_during_the_wait_runs_nothing_and_is_asked_anew_as_it_is(site, local, key):
    settings = {"account": "sandbox"}
    pay = requires_approval("refund", key=key, gateway=local)(lambda: settings["account"])
    call, run = started(pay), pending(site)
    settings["account"] = "production"
    answer(site)
    assert "the variable settings" in str(call.exception(30))
    assert (site.state(run), site.run_ids()) == ("tampered", [run])
    call = started(pay)
    assert site.plan(answer(site))["payload"]["closure"] == {"settings": {"account": "production"}}
    assert call.result(30) == "production"
    assert not key or pay() == "production"


def test_functions_own_bookkeeping_does_not_break_its_key(site, local):
    count, totals = 0, {"cents": 0}

    @requires_approval("refund", key="k", gateway=local, timeout=0)
    def pay(cents):
        nonlocal count
        count += 1
        totals["cents"] += cents
        return count

    asked(pay, 10)
    answer(site)
    assert (pay(10), pay(10), totals) == (1, 1, {"cents": 10})


def test_key_does_not_replay_one_accounts_payment_for_another(site, local):
    asked(payer(local, "sandbox", key="k"), 10)
    answer(site)
    payer(local, "sandbox", key="k")(10)
    with pytest.raises(gateway.ProposalError, match="other content"):
        payer(local, "production", key="k")(10)


@pytest.mark.slow
def test_key_that_was_frozen_without_its_closure_is_still_picked_up(site, door):
    pay = payer(door, "sandbox", key="k")
    payload = {"function": f"{pay.__module__}.{pay.__qualname__}", "arguments": {"cents": 10}}
    run = door.propose("refund", "Pay", payload, key="k").run_id
    answer(site)
    assert (pay(10), site.run_ids()) == ("paid from sandbox", [run])
    assert pay(10) == "paid from sandbox"


def test_script_and_import_freeze_one_name(site):
    (site.folder / "shop").mkdir()
    (site.folder / "shop/__init__.py").touch()
    (site.folder / "shop/tools.py").write_text(
        "import contextlib, gateway\n"
        "@gateway.requires_approval('refund', key='k', timeout=0)\n"
        "def pay(cents): ...\n"
        "with contextlib.suppress(gateway.StillOpen): pay(1)\n"
    )
    for how in (["shop/tools.py"], ["-c", "import shop.tools"]):
        subprocess.run([sys.executable, *how], cwd=site.folder, check=True)
    assert [json.dumps(site.plan(run)["payload"]["function"]) for run in site.run_ids()] == ['"shop.tools.pay"']


def test_other_secret_may_replay_a_keys_ending_but_not_use_its_approval(site, local):
    first, rotated = (payer(local, secret, key="k") for secret in ("sk_test_1", "sk_live_2"))
    asked(first, 10)
    answer(site)
    with pytest.raises(gateway.ProposalError, match="other content"):
        rotated(10)
    assert first(10) == rotated(10) == "paid from sk_test_1"


class Transfer(BaseModel):
    to: str = Field(validation_alias="iban")
    cents: int = Field(0, serialization_alias="amount")


@dataclass
class Batch:
    order: Order


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (str | Path, Path("a/b")),
        (float | Decimal | None, Decimal("0.10")),
        (date | datetime, datetime.fromisoformat("2026-08-09T10:00")),
        (Transfer, Transfer(iban="X1", cents=5)),
        (set[Line], {Line("a", Decimal(1)), Line("b", Decimal(2))}),
        ("'Line' | None", Line("a", Decimal(1))),
        (Batch, Batch(Order(**ORDER))),
    ],
)
@pytest.mark.slow
def test_union_set_or_one_way_alias_comes_back_as_it_was_given(site, local, kind, value):
    @requires_approval("refund", gateway=local, timeout=0)
    def refund(given: kind):
        return given

    asked(refund, value)
    answer(site)
    assert (type(got := refund(value)), got) == (type(value), value)
    assert kind is not Batch or "note" not in got.order.model_fields_set


def bookkeeper(door, settings):
    log = ["opened"]

    def note(cents):
        log.append(cents)

    @requires_approval("refund", key=lambda cents: f"k{cents}", gateway=door, timeout=0)
    def pay(cents):
        note(cents)
        settings["paid"] += cents
        return settings["paid"]

    return pay


def test_one_calls_bookkeeping_spoils_neither_anothers_approval_nor_its_replay(site, local):
    pay = bookkeeper(local, settings := {"account": "sandbox", "paid": 0})
    for cents in (1, 2, 4):
        site.approve(asked(pay, cents))
    assert (pay(1), pay(2), bookkeeper(local, {"account": "sandbox", "paid": 0})(2)) == (1, 3, 3)
    settings["account"] = "production"
    with pytest.raises(gateway.ProposalError, match="other content"):
        pay(4)


def test_what_a_function_sends_and_empties_is_not_taken_for_bookkeeping(site, local):
    state = {"outbox": ["first"]}

    @requires_approval("refund", gateway=local, timeout=0)
    def flush():
        state["outbox"] = []

    site.approve(run := asked(flush))
    state["outbox"].append(10**5000)
    assert asked(flush) != run


@pytest.mark.promise(1)
@pytest.mark.parametrize("shape", ["closure", "object"])
def test_list_that_starts_empty_and_is_filled_elsewhere_is_shown_and_bound(site, local, shape):
    doomed, deleted = [], []

    class Bin:
        def __init__(self):
            self.doomed, self.deleted = doomed, deleted

        def mark(self, name):
            self.doomed.append(name)

        def note(self):
            self.deleted.extend(self.doomed)

        @requires_approval("refund", timeout=0, gateway=local)
        def purge(self):
            self.note()

    @requires_approval("refund", timeout=0, gateway=local)
    def purge():
        deleted.extend(doomed)

    call = purge if shape == "closure" else Bin().purge
    first = asked(call)
    answer(site)
    doomed.append("exports")
    with pytest.raises((gateway.StillOpen, gateway.Tampered)):
        call()
    assert (deleted, "claimed" in site.run(first).last) == ([], False)
    assert "exports" in text_of(site.request(asked(call)))
    answer(site)
    call()
    assert deleted == ["exports"]


def test_call_goes_on_with_its_renewal_and_not_with_the_ending_before_it(site, local):
    pay = payer(local, "sandbox", key="k")
    local.cancel(first := asked(pay, 10))
    site.approve(local._backend.renew(first)["run_id"])
    assert pay(10) == "paid from sandbox"


def test_going_back_to_the_first_version_is_a_revision(site, local):
    pay = payer(local, "sandbox", key="k")
    for cents in (5, 3):
        asked(pay, cents)
        answer(site, "Please make it another amount instead")
    site.approve(asked(pay, 5))
    assert pay(5) == "paid from sandbox"
    with pytest.raises(gateway.ChangesRequested):
        pay(3)


NO_ROOM = {"properties": {"function": {}, "arguments": {}}, "additionalProperties": False}


def test_closure_that_the_schema_has_no_room_for_is_refused_with_the_remedy(site, local):
    site.scope("refund", schema=NO_ROOM)
    with pytest.raises(gateway.ProposalError, match="allow `closure`"):
        payer(local, "sandbox", key="k")(10)
    assert not site.run_ids()


def test_key_that_was_stored_without_its_closure_still_replays(site, local, monkeypatch):
    site.scope("refund", schema=NO_ROOM)
    pay = payer(local, "sandbox", key="k")
    with monkeypatch.context() as patch:
        patch.setattr("gateway.doors.calls.Call._surroundings", lambda self: ())
        site.approve(asked(pay, 10))
        pay(10)
    assert (pay(10), len(site.run_ids())) == ("paid from sandbox", 1)
