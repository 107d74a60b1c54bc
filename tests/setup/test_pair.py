import re
from concurrent.futures import ThreadPoolExecutor

from gateway.setup.pair import pair
from tests.chat.telegram import Telegram
from tests.site import eventually


def test_pairing_does_not_leave_a_service_that_dies_at_its_next_start_for_want_of_the_token(site, gateway, monkeypatch):
    def is_told_to_write_it_again():
        said = []
        with ThreadPoolExecutor() as pool:
            pairing = pool.submit(pair, site.app, None, 30, said.append)
            phone.say(f"/start {eventually(lambda: re.search(r'start=(.+)', ' '.join(said)))[1]}")
            pairing.result()
        return "`gateway service`" in " ".join(said)

    assert gateway("service", "--config", site.config_file).code == 0
    with Telegram() as telegram:
        phone = telegram.connect(site, monkeypatch)
        assert is_told_to_write_it_again()
        assert gateway("service", "--config", site.config_file).code == 0
        assert not is_told_to_write_it_again()
