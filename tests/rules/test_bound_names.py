"""The names and digests of bound things. Open runs have them stored, so a change here ends those runs."""

from hashlib import sha256

import pytest

from gateway.core.binding import Binding, digest, in_words, named, of_settings

pytestmark = pytest.mark.promise(1)


def mark(text):
    return sha256(text.encode()).hexdigest()[:8]


def test_names_that_were_shortened_or_cleaned_do_not_fall_together():
    fits, long = "a" * 270, "a" * 271
    assert [named("file", which) for which in (fits, long, "a  b", "", "caf\udce9")] == [
        f"file:{fits}",
        f"file:{long[:269]}… #{mark(long)}",
        f"file:a b #{mark('a  b')}",
        f"file: #{mark('')}",
        r"file:caf\udce9",
    ]


def test_text_that_is_not_utf8_has_a_digest_of_its_own():
    assert digest("caf\udce9") != digest("caf\udce8")


def test_each_setting_is_bound_under_its_name_and_only_its_password_may_change():
    variables = {"DATABASE_URL": "postgres://app:hunter2@db.example/shop", "REGION": "eu", "API_TOKEN": "abc"}
    assert of_settings(variables) == {
        "setting:DATABASE_URL": digest("postgres://app@db.example/shop"),
        "setting:REGION": digest("eu"),
    }


def test_list_of_what_changed_is_readable_and_does_not_flood_the_log():
    assert in_words(["file:C:/deploy.sh", "commit"]) == "the file C:/deploy.sh, the commit"
    assert len(in_words([f"file:{'a' * 250}"] * 100)) == 400


def test_claim_brings_the_call_and_leaves_the_digests_alone():
    digests = {"code": digest("print()")}
    assert Binding(digests=digests).making({"cents": 5}) == Binding(digests=digests, call={"cents": 5})
