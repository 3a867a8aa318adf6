import os
import subprocess
import sys

SCORE = "import numpy as n, navier_eval as e; assert e.evaluate(n.ones(9), n.zeros(9)).value('mae') == 1"


def scoring(cache):
    return subprocess.Popen([sys.executable, "-c", SCORE], env=os.environ | {"NAVIER_EVAL_CACHE": str(cache)})


def test_the_cache_survives_a_race_and_damage(tmp_path):
    assert [process.wait() for process in [scoring(tmp_path), scoring(tmp_path)]] == [0, 0]
    stored = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    damaged = stored.read_bytes()[:-500]
    stored.write_bytes(damaged)
    assert scoring(tmp_path).wait() == 0
    assert stored.read_bytes() != damaged


def test_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert scoring(tmp_path / "file" / "cache").wait() == 0
