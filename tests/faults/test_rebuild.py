"""An index that is rebuilt from the run folders still knows what is wrong with them."""

import shutil

import pytest

from tests.record.moves import back_up


@pytest.mark.promise(11)
def test_rebuild_misses_no_damage_and_no_run_that_was_put_back(site):
    done, _, put_back, damaged = [site.propose(payload={"n": n}) for n in range(4)]
    restore = back_up(site, put_back)
    site.reply(done)
    site.approve(put_back)
    restore()
    (site.runs / damaged / "head").write_text("0")
    site.restart()
    shutil.rmtree(site.runs / ".cache")
    assert site.indexed("state = 'damaged'") == [damaged]
    assert site.indexed("act_at < '2000'") == [put_back]
