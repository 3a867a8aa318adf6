import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from navier_eval import FunctionalMetric, InputError, Metric, Option, evaluate, read_report

DIMS = ["sample", "x", "y", "channel"]
PLUGIN = """
import numpy as np
from navier_eval import Metric

mape = Metric("mape", "mean |e / t|", term=lambda p, t: abs((p - t) / t), units="1")
spread_ratio = Metric("spread_ratio", "σ_p / σ_t", lambda m: np.sqrt(m.p_variance / m.t_variance), per=("sample",))

def extremes(outputs, labels):
    return {"highest": np.nanmax(outputs["fields"][..., 0]), "hidden": np.isnan(labels["fields"]).sum()}
"""


def sides(p, t):
    return {"prediction": {"data": p, "dims": DIMS}, "target": {"data": t, "dims": DIMS}}


def test_a_plugin_file(cli, flow):
    p, t = flow
    Path("plugin.py").write_text(PLUGIN)
    np.save("mask.npy", np.arange(30).reshape(6, 5) >= 5)
    Path("eval.yaml").write_text(
        "mask: mask.npy\nby: [sample]\n"
        "metrics: [mape, SpreadRatio, functional: {function: extremes, per: [sample], direction: lower}]"
    )
    flags = ["--dims", ",".join(DIMS), "--plugin", "plugin.py"]
    assert cli("run", "p.h5", "t.h5", "-c", "eval.yaml", *flags, "-o", "r.json").status == 0
    report, p, t = read_report(Path("r.json")), p[:, 1:], t[:, 1:]
    assert report.value("mape") == pytest.approx(abs(p / t - 1).mean(), rel=1e-12)
    assert report.value("spread_ratio") == pytest.approx((p.std((1, 2, 3)) / t.std((1, 2, 3))).mean(), rel=1e-12)
    assert report.value("highest", sample=3) == p[3, ..., 0].max()
    assert report.value("hidden") == 15
    assert report.metrics["highest"].direction == "lower"
    assert "mean |e / t|" in cli("metrics", "mape", *flags[2:]).out


def test_a_plugin_imports_its_neighbours_and_cannot_end_the_run(cli, flow):
    Path("code").mkdir()
    Path("code/neighbour.py").write_text(PLUGIN)
    Path("code/plugin.py").write_text("from neighbour import mape")
    Path("script.py").write_text("raise SystemExit")
    assert cli("run", "p.h5", "t.h5", "-m", "mape", "--plugin", "code/plugin.py").status == 0
    assert cli("run", "p.h5", "t.h5", "--plugin", "script.py").status == 2


def test_a_declaration_is_checked_and_takes_per_as_the_option_does(flow):
    p, t = flow
    metrics = [Metric("mine", "", lambda m: m.max_error, per="field"), FunctionalMetric(lambda p, t: 1, per="sample")]
    assert evaluate(sides(p, t), metrics=metrics).value("mine") == pytest.approx(abs(p - t).max((1, 2)).mean())
    for slip, meant in ({"per": ["samples"]}, "sample"), ({"direction": "high"}, "higher"):
        with pytest.raises(InputError, match=f"Did you mean '{meant}'"):
            Metric("mine", "", lambda m: m.mse, **slip)


def test_an_entry_point(cli, flow, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    info = tmp_path / "mine-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[navier_eval.metrics]\nmape = mine:mape\n")
    command = [sys.executable, "-m", "navier_eval", "run", "p.h5", "t.h5", "-m", "mape", "-o", "r.json"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, check=True)
    assert read_report(Path("r.json")).value("mape") == pytest.approx(abs(flow[0] / flow[1] - 1).mean(), rel=1e-12)


def test_a_term_with_no_value_is_never_left_out(flow):
    report = evaluate(sides(*flow), metrics=[Metric("log", term=lambda p, t: np.log(t))])
    assert not any(row.valid for row in report.results)
    assert not report.failed


def test_a_function_cannot_hide_a_diverged_prediction(flow):
    p, t = flow
    p[0, 0, 0, 0] = np.nan
    report = evaluate(sides(p, t), metrics=[FunctionalMetric(lambda p, t: np.nanmean(p["data"]), "lenient")])
    assert report.failed
    assert report.value("lenient") is None


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (FunctionalMetric(lambda p, t: p["absent"], "mine"), "mine raised KeyError"),
        (FunctionalMetric(lambda p, t: {"all": p["data"]}), "single numbers"),
        (FunctionalMetric(lambda p, t: {"mae": 1}), "two results are called 'mae'"),
        (Metric("RMSE", "", lambda m: m.mse), "name is taken"),
        (Metric("mine", "", lambda m: m.absent), "mine raised AttributeError"),
        (Metric("mine", term=lambda p, t: abs(p - t).mean()), "one value for each entry"),
        (Metric("mine", "", lambda m: m.mse.max()), "one value for each entry"),
        (Metric("mine", "", lambda m: m.mse * m.options["k"], options=(Option("k", float, None, ""),)), "TypeError"),
        (FunctionalMetric(lambda p, t: sys.exit(0), "mine"), "mine raised SystemExit"),
        (Metric("mine", term=lambda p, t: p.absent), "raised AttributeError"),
    ],
)
def test_faulty_plugins(flow, metric, message):
    with pytest.raises(InputError, match=message):
        evaluate(sides(*flow), metrics=["mae", metric])


def test_a_call_on_whole_arrays_that_would_not_fit_is_refused():
    p = np.ones((64, 40, 40, 2))
    whole, by_sample = (FunctionalMetric(lambda p, t: len(p["data"]), "n", per=per) for per in ([], ["sample"]))
    with pytest.raises(InputError, match=r"per: \[sample\]"):
        evaluate(sides(p, p), metrics=[whole], memory_limit=2_000_000)
    assert evaluate(sides(p, p), metrics=[by_sample], memory_limit=2_000_000).value("n") == 1
