import gc
import weakref

import numpy as np
import pytest
import xarray as xr

from navier_eval import InputError, MetricContext, MetricSuite, evaluate

DIMS = ["sample", "lat", "lon", "channel"]
SUITE = MetricSuite.combine("data_standard")


@pytest.mark.parametrize("variance", [{"u": 4.0}, xr.Dataset({"u": ("one", [4.0]), "other": ("one", [9.0])})])
def test_a_channel_named_like_its_variable_keeps_its_variance_to_itself(flow, variance):
    p, t = ({"data": {"u": each}, "dims": DIMS, "channels": ["u", "v", "p"]} for each in flow)
    used = evaluate(p, t, metrics=["vmse"], variance=variance).metrics["vmse"].statistics["variance"]
    assert used["source"] == "mixed"
    assert list(used["values"].values()) == pytest.approx([4, *flow[1][..., 1:].var((0, 1, 2))])


@pytest.mark.parametrize("channels", [1, 3])
def test_a_statistic_with_a_channel_axis_of_length_1_broadcasts(flow, channels):
    p, t = (xr.DataArray(each[..., :channels], dims=DIMS, name="fields") for each in flow)
    mean = t.mean(["sample", "channel"]).rename("mean")
    kept, dropped = (
        evaluate(p, t, metrics=[{"latitude_weighted_acc": {"num_lat": 6, "mean": each}}]).results
        for each in (mean.expand_dims("channel"), mean.values)
    )
    assert kept == dropped


@pytest.mark.parametrize("bare", [[], ["mae"]])
@pytest.mark.parametrize("other", [{"rmse": {"name": "mae"}}, {"mae": {"name": "MAE", "per": "sample"}}])
def test_two_metrics_of_one_name_are_refused_in_any_order(flow, tmp_path, bare, other):
    entries = [*bare, other, "mae"]
    (suite := tmp_path / "suite.yaml").write_text(str(entries))
    for keys in {"metrics": entries}, {"suite": str(suite)}:
        with pytest.raises(InputError, match="two metrics are called"):
            evaluate(*flow, **keys)


def test_any_number_is_a_count_of_updates():
    assert evaluate(metrics=[{"update_ratio": {"finetune": 1e16, "scratch": 4e16}}]).value("update_ratio") == 0.25


def test_a_call_lets_go_of_its_arrays_without_the_garbage_collector(flow):
    """In a training loop they may be most of a GPU's memory."""
    arrays = [each.copy() for each in (*flow, flow[1] > 0)]
    held = [weakref.ref(each) for each in arrays]
    SUITE.evaluate(*flow)
    gc.disable()
    try:
        SUITE.evaluate(*arrays[:2], context=MetricContext(mask=arrays[2]))
        evaluate(*arrays[:2])
        arrays.clear()
        assert all(each() is None for each in held)
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: SUITE.evaluate([[1, 2], [3]], p), "no regular array"),
        (lambda p: SUITE.evaluate({"u": p}, {"u": p}), "not a dict"),
        (lambda p: SUITE.evaluate(xr.Dataset({"u": (DIMS, p)}), p), "not a Dataset"),
        (lambda p: SUITE.evaluate(None, p), "NoneType"),
        (lambda p: SUITE.evaluate(p * 1j, p), "not real numbers"),
        (lambda p: SUITE.evaluate(p, p, device="CPU"), "unknown device"),
        (lambda p: MetricSuite.combine([np.mean]), "FunctionalMetric"),
        (lambda p: evaluate(["p.h5", "t.h5"]), "a prediction and a target"),
        (lambda p: evaluate(p, p, workers="2"), "workers"),
        (lambda p: evaluate(p, p, plugins="absent.py"), "absent.py"),
    ],
)
def test_bad_calls(flow, call, message):
    with pytest.raises(InputError, match=message):
        call(flow[0])
