import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import pytest

from navier_eval import read_report

COMMAND = [sys.executable, "-m", "navier_eval"]


def in_shell(script, *arguments):
    return subprocess.run(["sh", "-c", script, "sh", *COMMAND, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("name", ["~p.h5", "é [1].h5", os.fsdecode(b"caf\xe9.h5")], ids=ascii)
def test_odd_file_names(cli, flow, name):
    shutil.copy("p.h5", name)
    assert cli("run", name, "t.h5", "-o", "r.json", "-o", "r.html", "--state", "state").status == 0
    assert read_report(Path("r.json")).value("linfinity") == abs(flow[0] - flow[1]).max()


@pytest.mark.parametrize(
    "key", ["mask: {}", "suite: {}", "metrics: [update_ratio: {{finetune: {}, scratch: 1, threshold: 1}}]"]
)
@pytest.mark.parametrize(
    "name", ["~nobody-has-this-name/a.yaml", "loop.yaml", "x" * 300, "pipe"], ids=lambda name: name[:9]
)
def test_paths_that_lead_nowhere(cli, flow, key, name):
    Path("loop.yaml").symlink_to("loop.yaml")
    os.mkfifo("pipe")
    Path("eval.yaml").write_text(key.format(name))
    called = cli("run", "p.h5", "t.h5", "-c", "eval.yaml")
    assert (called.status, called.err.count("\n")) == (2, 1)
    assert name in called.err
    assert "damaged" not in called.err


def test_closed_standard_streams(cli, flow):
    assert in_shell('"$@" >&- 2>&-', "run", "p.h5", "t.h5", "-o", "r.json").returncode == 0
    assert read_report(Path("r.json")).results


@pytest.mark.parametrize(
    ("shape", "chunks", "flags", "message"),
    [
        ((900, 1000, 1000), (900, 1000, 1000), [], "a chunk must fit in 2 GiB"),
        ((2**20, 2**20), (1, 1), [], "the limit is 268,435,456"),
        ((2, 10**7), None, ["--dims", "sample,channel"], "over 100,000 channels"),
        ((10**10, 2), None, ["--dims", "sample,x", "--by", "sample"], "a report holds 20,000,000"),
        ((1, 10**6, 10**6), None, ["--dims", "sample,x,y", "-m", "spectral_relative_error"], "--memory-limit"),
    ],
)
def test_input_past_a_limit_is_refused_in_little_memory_and_time(cli, shape, chunks, flags, message):
    with h5py.File("huge.h5", "w") as file:
        file.create_dataset("u", shape, "f4", chunks=chunks, compression="gzip" if chunks else None)
    done = in_shell('ulimit -v 2000000; ulimit -t 20; "$@"', "run", "huge.h5", "huge.h5", "--device", "cpu", *flags)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr
