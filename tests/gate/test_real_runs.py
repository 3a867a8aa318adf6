"""Files are scored and judged through the command line: no broken model passes, and the same model always does."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from navier_eval import InputError, compare, evaluate
from navier_eval.cli import app
from navier_eval.cli.exits import exit_status
from navier_eval.gate import judge

AXES = ("sample", "step", "lat", "lon")
COORDINATES = {
    "sample": np.datetime64("2020-01-01", "ns") + np.arange(6) * np.timedelta64(1, "D"),
    "step": np.arange(1, 4) * np.timedelta64(6, "h").astype("m8[ns]"),
    "lat": np.linspace(-70, 84, 12),
    "lon": np.arange(16) * 22.5,
}
SHAPE = tuple(map(len, COORDINATES.values()))


def noise(seed):
    """With a mean of zero, so that the target's mean and the bias are nothing but rounding."""
    fields = np.random.default_rng(seed).normal(size=(2, *SHAPE))
    data = xr.Dataset({"u": (AXES, fields[0]), "v": (AXES, fields[1])}, COORDINATES)
    return data - data.where(MASK).mean(["lat", "lon"])


MASK = xr.DataArray(np.random.default_rng(0).random(SHAPE[2:]) > 0.2, {axis: COORDINATES[axis] for axis in AXES[2:]})
TRUTH = noise(1)
ERROR = noise(2) * xr.DataArray([0.1, 0.1, 0.1, 0.1, 0.5, 0.5], dims="sample")  # the last two are the hardest
MODEL = TRUTH + ERROR
IS_EASY = TRUTH.sample < TRUTH.sample[4]


def netcdf(data, stem):
    data.to_netcdf(f"{stem}.nc")
    return f"{stem}.nc"


def rechunked(data, stem):
    data.to_netcdf(f"{stem}.nc", encoding={name: {"chunksizes": [2] * data[name].ndim, "zlib": True} for name in data})
    return f"{stem}.nc"


def zarr(data, stem):
    data.chunk(lon=5).to_zarr(f"{stem}.zarr", consolidated=False)
    return f"{stem}.zarr"


def configured(folder, prediction=MODEL, target=TRUTH, mask=MASK, store=netcdf, **keys):
    folder.mkdir(exist_ok=True)
    arrays = {"prediction": prediction, "target": target, "mask": mask.astype("i1").to_dataset(name="fluid")}
    config = {key: store(data, folder / key) for key, data in arrays.items()}
    metrics = ["bias", "vrmse", "latitude_weighted_rmse"]
    config |= {"suite": "data_standard", "metrics": metrics, "by": ["channel", "step"]} | keys
    (folder / "eval.yaml").write_text(json.dumps(config))
    return folder / "eval.yaml"


def status(*arguments):
    return exit_status(app, list(map(str, arguments)))


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("baseline")
    assert status("run", "-c", configured(folder), "-o", folder / "baseline.json") == 0
    return folder / "baseline.json"


@pytest.fixture
def gated(baseline, tmp_path, capsys):
    def gate(**changes):
        assert status("run", "-c", configured(tmp_path, **changes), "-o", tmp_path / "report.json") in (0, 1)
        capsys.readouterr()
        return status("gate", tmp_path / "report.json", "--baseline", baseline), " ".join(
            "".join(capsys.readouterr()).split()
        )

    return gate


BROKEN = {
    "slightly worse": ({"prediction": TRUTH + ERROR * 1.000001}, 1, "worse by"),
    "worse on one channel, better overall": (
        {"prediction": TRUTH + ERROR * xr.Dataset({"u": 0.5, "v": 1.01})},
        1,
        " v, ",
    ),
    "NaN on the hardest samples": ({"prediction": MODEL.where(IS_EASY)}, 1, "invalid:"),
    "dropped samples": ({"prediction": MODEL.isel(sample=slice(4))}, 1, "scores"),
    "dropped step": ({"prediction": MODEL.isel(step=slice(2))}, 1, "missing"),
    "dropped variable": ({"prediction": MODEL[["u"]]}, 1, "missing"),
    "dropped metric": ({"metrics": ["bias"]}, 1, "missing"),
    "target with the hardest samples blanked": (
        {"target": TRUTH.where(IS_EASY), "align": {"unmatched": "drop"}},
        1,
        "scores",
    ),
    "swapped target": ({"target": MODEL}, 2, "target signature"),
    "smaller mask": ({"mask": MASK & (MASK.lat < 50)}, 1, "scores"),
    "another mask of the same size": ({"mask": MASK.roll(lon=1)}, 2, "mask"),
    "other weights": ({"weights": "cos_latitude"}, 2, "weights"),
    "a flattering variance": ({"variance": {"u": 9, "v": 9}}, 2, "variance"),
    "a flattering option": ({"metrics": ["bias", {"vrmse": {"eps": 1}}, "latitude_weighted_rmse"]}, 2, "eps"),
}


@pytest.mark.parametrize(("changes", "expected", "said"), BROKEN.values(), ids=BROKEN)
def test_a_broken_model_fails(gated, changes, expected, said):
    found, text = gated(**changes)
    assert found == expected, text
    assert said in text


BACKWARDS = slice(None, None, -1)
SAME = {
    "moved": {},
    "rechunked": {"store": rechunked},
    "in Zarr": {"store": zarr},
    "transposed": {"prediction": MODEL.transpose("lon", "step", "lat", "sample")},
    "variables, samples and steps reordered": {"prediction": MODEL[["v", "u"]].isel(sample=BACKWARDS, step=BACKWARDS)},
    "as the mean of members": {
        "prediction": xr.concat([MODEL + ERROR, MODEL - ERROR], "member"),
        "ensemble": "mean",
    },
    "north to south": {"prediction": MODEL.isel(lat=BACKWARDS)},
    "on a channel axis": {"prediction": MODEL.to_dataarray("channel").to_dataset(name="fields")},
    "against a reordered target and mask": {"target": TRUTH.isel(lat=BACKWARDS), "mask": MASK.T},
    "with units declared": {
        "target": TRUTH.assign(u=TRUTH.u.assign_attrs(units="K"), v=TRUTH.v.assign_attrs(units="Pa"))
    },
}


@pytest.mark.parametrize("changes", SAME.values(), ids=SAME)
def test_the_same_model_passes(gated, changes):
    found, text = gated(**changes)
    assert found == 0, text


def test_run_judges_in_one_step(baseline, tmp_path):
    def run(name, **changes):
        config = configured(tmp_path / name, **changes)
        return status("run", "-c", config, "--baseline", baseline, "-o", tmp_path / f"{name}.json")

    assert run("better", prediction=TRUTH + ERROR / 2) == 0
    assert run("worse", prediction=TRUTH + ERROR * 2) == 1
    assert run("swapped", target=MODEL) == 2
    assert sorted(path.stem for path in tmp_path.glob("*.json")) == ["better", "worse"]


def test_a_reports_fixed_limits_do_not_switch_the_baseline_off(baseline, tmp_path):
    config = configured(tmp_path, TRUTH + ERROR * 1.01, rules=[{"metric": "rmse", "max": 9}])
    assert status("run", "-c", config, "-o", tmp_path / "new.json") == 0
    assert status("gate", tmp_path / "new.json", "--baseline", baseline) == 1


def test_a_file_with_rules_makes_its_own_baseline_and_judges_alike_in_two_steps(tmp_path, capsys):
    old, new, rules = tmp_path / "old.json", tmp_path / "new.json", [{"metric": "rmse", "worse_by": "2%", "max": 9}]
    assert status("run", "-c", configured(tmp_path, rules=rules), "-o", old) == 0
    assert "Not judged: `worse_by`" in capsys.readouterr().err
    assert status("gate", old) == 2
    for factor, expected in ((1.01, 0), (1.03, 1)):
        config = configured(tmp_path, TRUTH + ERROR * factor, rules=rules)
        assert status("run", "-c", config, "--baseline", old, "-o", new) == expected
        assert status("gate", new, "--baseline", old) == expected
    assert status("run", "-c", configured(tmp_path, TRUTH + ERROR * 99, rules=rules)) == 1


def test_a_lone_variable_may_change_its_name():
    rng = np.random.default_rng(0)
    t, e = (xr.DataArray(each, dims=("sample", "x")) for each in rng.normal(size=(2, 60, 20)))

    def scored(name, p, t=t):
        return evaluate(p.rename(name), t, metrics=["rmse", "vrmse"], by=["variable", "channel"], intervals=True)

    old, worse = scored("data", t + e), scored("u", t + 1.1 * e)
    assert judge(scored("u", t + e), old).passed
    assert len(judge(worse, old).failures) == len(old.results)
    assert not judge(scored("u", t + e, t + e), old).passed
    assert {(each.outcome, each.beyond_noise) for each in compare(old, worse).results} == {("worse", True)}


def test_flow_and_spectra_do_not_depend_on_how_the_prediction_is_stored():
    rng = np.random.default_rng(0)
    axes = {
        "sample": [0, 1],
        "step": range(6),
        "channel": ["u", "v"],
        "x": np.arange(12) / 10,
        "y": np.arange(10) ** 1.2,
    }
    t, p = (xr.DataArray(each, axes) for each in rng.normal(size=(2, 2, 6, 2, 12, 10)))
    suites = ["pdebench", "realpdebench", "navier_cfd.realpdebench", "navier_cfd.the_well"]

    def scored(p, t=t, suite=(*suites, "fluid_standard")):
        weights = xr.DataArray(1 + axes["y"], {"y": axes["y"]})
        return evaluate(p, t, suite=suite, velocity={"x": "u", "y": "v"}, weights=weights)

    old = scored(p)
    for order in ({"y": BACKWARDS}, {"step": BACKWARDS}, {"step": [0, 4, 1, 2, 5, 3]}):
        new = scored(p.isel(order))
        assert judge(new, old).passed
        assert judge(old, new).passed
    assert judge(scored(p, t.isel(step=BACKWARDS)), old).passed
    single = [each.assign_coords(x=each.x.astype("f4")) for each in (p, t)]
    assert judge(scored(*single), old, tolerance="0.1%").passed
    with pytest.raises(InputError, match="spacing"):
        judge(scored(*(each.assign_coords(x=each.x * 2) for each in (p, t))), old)
    with pytest.raises(InputError, match="descending"):
        judge(scored(p, t.isel(y=BACKWARDS)), old)
    shuffled = scored(p.isel(x=rng.permutation(12)), suite=suites)
    for name in ("pdebench.frmse_low", "binned_spectral_mse_low", "frmse_high"):
        assert shuffled.value(name) == pytest.approx(old.value(name))


def test_update_ratio_may_improve_but_not_change_its_terms(tmp_path, monkeypatch):
    def run(*arguments, **options):
        Path("eval.yaml").write_text(json.dumps({"metrics": [{"update_ratio": {"scratch": 100, **options}}]}))
        return status("run", "-c", "eval.yaml", *arguments)

    monkeypatch.chdir(tmp_path)
    Path("curve.csv").write_text("step,rmse\n10,0.9\n20,0.4\n")
    assert run("-o", "old.json", finetune=30, threshold=0.5) == 0
    assert run("--baseline", "old.json", finetune="curve.csv", threshold=0.5) == 0
    assert run("--baseline", "old.json", finetune=40, threshold=0.5) == 1
    assert run("--baseline", "old.json", finetune="curve.csv", threshold=0.95) == 2
    assert run("--baseline", "old.json", finetune=30, threshold=0.5, protocol="warm start") == 2
