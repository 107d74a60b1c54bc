import pytest

from tests.site import ANA, CARLA, GABRIEL, GAMA, SOFI

LARGE = {"when": {"properties": {"cents": {"minimum": 100_000}}}, "require": {"finance": 1, "managers": 1}}


@pytest.fixture
def team(site):
    """Anyone in finance approves a refund. A large one needs a manager as well. Sofi is both."""
    addresses = {"ana": ANA, "carla": CARLA, "gabriel": GABRIEL, "gama": GAMA, "sofi": SOFI}
    site.configure(
        people={name: {"emails": [address]} for name, address in addresses.items()},
        groups={"finance": ["ana", "carla", "sofi"], "managers": ["gabriel", "sofi"]},
        scopes={"deploy": {"approvers": ["finance"], "rules": [LARGE]}},
    )

    def answer(run, *users, text="approve"):
        for user in users:
            site.reply(run, text, user)
        site.poll()
        return site.state(run)

    site.answer = answer
    site.refund = lambda cents=250_000, **fields: site.propose(payload={"cents": cents}, **fields)
    return site
