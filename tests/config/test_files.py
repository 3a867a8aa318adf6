"""YAML and CSV as people save them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from navier_eval import InputError, evaluate
from navier_eval.config.curves import read_curve
from navier_eval.config.loading import load_config
from navier_eval.config.schema import Config, Side

YAML = "variance: {u: 0.00001}\nby: [channel, step]\nselect:\n  sample: ['2020-02-30']\n"
CURVE = [(0, 0.5), (1000, 0.25), (2000, 0.125)]


def loaded(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(path, {}).config


@pytest.mark.parametrize(
    "content",
    [
        YAML.encode("utf-8-sig"),
        YAML.encode("utf-16"),
        YAML.replace("\n", "\r\n"),
        YAML.replace("0.00001", "1e-5"),
        YAML.replace("0.00001", '"1E-5"'),
        YAML.replace("'", ""),
        f"---\n# a comment\n\n{YAML}mask:\n...\n",
    ],
)
def test_yaml_variants(tmp_path, content):
    assert loaded(tmp_path / "a.yaml", content) == loaded(tmp_path / "b.yaml", YAML)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("by: [step]\nby: [sample]\n", r'line 2: found duplicate key "by"'),
        ("target: {path: t.nc, dim: [x]}", r"target: unknown key 'dim'. Did you mean 'dims'"),
        ("by: [step\n", "line 2"),
        ("mask:\n  path:\xa0m.h5\n  invert: true\n", "no-break spaces"),
        ("", "should hold keys"),
        ("target: !!python/name:print", "constructor"),
        ("a: " + "[" * 500 + "]" * 500, "depth"),
        ("a: &a [*a]", "aliases"),
        ("a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(22)), "aliases"),
        ("pool_channels: !!bool maybe", "maybe"),
        ('mask: "runs\\01.h5"', "backslash"),
        ("weights: true", "weights: it should be a number"),
        ("#" * 300_000, "larger than"),
        ("select: {step: {from: 1, skip: 1}}", "not both"),
        ("variance: {u: '1,5'}", r"variance\.u: .* number"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_yaml(tmp_path, content, message):
    with pytest.raises(InputError, match=f"(?s)eval.yaml.*{message}"):
        loaded(tmp_path / "eval.yaml", content)


WORDS = [*Config.model_fields, *Side.model_fields, "rmse", "functional", "update_ratio", "per", "step", "sample", "x"]
values = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 5) | st.floats() | st.sampled_from([*WORDS, "", "\0"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*WORDS, 1]), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from(list(Config.model_fields)), values, min_size=1, max_size=2))
def test_any_configuration_is_scored_or_refused(keys):
    side = {"data": np.arange(24.0).reshape(2, 3, 4), "dims": ["sample", "step", "x"]}
    try:
        report = evaluate({"prediction": side, "target": side} | keys)
    except InputError as error:
        assert len(str(error)) < 2000
    else:
        assert report.results


@pytest.mark.parametrize(
    "text",
    [
        "step,rmse\n0,0.5\n1000,0.25\n2000,0.125\n",
        '\ufeff"Step","RMSE"\r\n"0","5e-1"\r\n\r\n500,\r\n1000.0, 0.25\r\n,\r\n2000,.125',
        "Run 7\n\nRMSE;Step\n0,5;0\n0,25;1.000\n0,125;2.000\n",
        'epoch\ttrainer/global_step\tval/rmse\n0\t0\t0.5\n1\t"1,000"\t0.25\n1\t1500\tNaN\n2\t2000\t0.125\n',
        "Wall time,Step,Value\n1,0,0.5\nWall time,Step,Value\n2,1000,0.25\n3,2000,0.125\n",
    ],
)
def test_curve_variants(tmp_path, text):
    (tmp_path / "curve.csv").write_text(text, newline="")
    assert read_curve(str(tmp_path / "curve.csv")).points == CURVE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,0.5\n100,0.2\n", "no header"),
        ("step,train_rmse,val_rmse\n0,1,1\n", "train_rmse, val_rmse could be meant"),
        ("step,rmse\n0,0,5\n", "line 2: more cells"),
        ("step,rmse\n0,low\n", "line 2: 'low' is not an RMSE"),
        ("step,rmse\n", "no row"),
    ],
)
def test_bad_curves(tmp_path, text, message):
    (tmp_path / "curve.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_curve(str(tmp_path / "curve.csv"))


@pytest.mark.parametrize(("threshold", "value"), [(0.25, 0.25), (0.2, 0.5), (0.1, None)])
def test_update_ratio_from_a_curve(tmp_path, threshold, value):
    (tmp_path / "curve.csv").write_text("step,rmse\n" + "".join(f"{step},{rmse}\n" for step, rmse in CURVE))
    options = {"finetune": tmp_path / "curve.csv", "scratch": 4000, "threshold": threshold, "protocol": "Adam"}
    report = evaluate(metrics=[{"update_ratio": options}])
    assert report.value("update_ratio") == value
    assert report.metrics["update_ratio"].options == {"threshold": threshold, "protocol": "Adam"}
