"""Inputs of many shapes. At scale 1 a prediction holds 2**28 values, which is 1 GB of float32.

Each workload writes its files, and returns its eval.yaml less the two sides, which are `prediction.*` and `target.*`.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import netCDF4
import numpy as np
import xarray as xr
import zarr

VALUES = 2**28
HOURS = np.timedelta64(6, "h")
ERRORS = {"metrics": ["rmse", "mae", "bias"]}
REGIONS = {f"box{n}": {"lat": [-80 + 12 * n, -30 + 12 * n], "lon": [25 * n, 25 * n + 120]} for n in range(10)}
WEATHER = {"time": None, "channel": 8, "lat": 361, "lon": 720}


def coordinate(name: str, size: int) -> np.ndarray | None:
    return {
        "time": np.datetime64("2020-01-01", "ns") + HOURS * np.arange(size) if name == "time" else None,
        "lead_time": HOURS * np.arange(1, size + 1) if name == "lead_time" else None,
        "lat": np.linspace(90, -90, size) if name == "lat" else None,
        "lon": np.linspace(0, 360, size, endpoint=False) if name == "lon" else None,
    }.get(name)


def noise(sizes: dict[str, int], seed: int) -> xr.DataArray:
    """Values with 12 bits of noise, which compress to about a half, as real fields do."""
    pool = np.round(np.random.default_rng(seed).standard_normal(2**22 + 1, "f4") * 512) / 512
    coords = {name: values for name, size in sizes.items() if (values := coordinate(name, size)) is not None}
    return xr.DataArray(np.resize(pool, tuple(sizes.values())), coords, tuple(sizes), name="fields")


def sized(sizes: dict[str, int | None], scale: float) -> dict[str, int]:
    """The axis with no size takes what is left."""
    rest = max(2, round(scale * VALUES / np.prod([size for size in sizes.values() if size])))
    return {name: size or rest for name, size in sizes.items()}


def netcdf(data: xr.DataArray, path: Path, **encoding: object) -> None:
    data.to_netcdf(path.with_suffix(".nc"), encoding={"fields": encoding})


def as_variables(data: xr.DataArray, path: Path) -> None:
    names = [f"v{number}" for number in range(data.sizes["channel"])]
    data.assign_coords(channel=names).to_dataset("channel").to_netcdf(path.with_suffix(".nc"))


def store(data: xr.DataArray, path: Path, dtype: str = "f4", **chunks: int) -> None:
    shape = [min(size, chunks.get(str(name), size)) for name, size in data.sizes.items()]
    encoding = {"chunks": shape, "dtype": dtype, "compressors": [zarr.codecs.BloscCodec(cname="lz4")]}
    data.to_zarr(path.with_suffix(".zarr"), encoding={"fields": encoding}, consolidated=False)


def file_per_time(data: xr.DataArray, path: Path) -> None:
    path.with_suffix(".files").mkdir()
    for time, values in enumerate(data.values):
        with netCDF4.Dataset(path.with_suffix(".files") / f"{time:05}.nc", "w") as file:
            for name, size in (dict(data.sizes) | {"time": 1}).items():
                file.createDimension(name, size)
            file.createVariable("time", "i8", ["time"]).units = "hours since 2020-01-01"
            file["time"][:] = 6 * time
            for name in ("lat", "lon"):
                file.createVariable(name, "f8", [name])[:] = data[name].values
            file.createVariable("fields", "f4", data.dims)[0] = values


def with_gaps(data: xr.DataArray, path: Path) -> None:
    netcdf(data.where(abs(data) > 0.385), path)


def transposed(data: xr.DataArray, path: Path) -> None:
    netcdf(data.transpose(..., "lon", "lat"), path)


def flipped_and_rolled(data: xr.DataArray, path: Path) -> None:
    data = data.isel(lat=slice(None, None, -1)).roll(lon=data.sizes["lon"] // 2, roll_coords=True)
    netcdf(data.assign_coords(lon=(data.lon + 180) % 360 - 180), path)


def pair(
    folder: Path,
    scale: float,
    *,
    sizes: dict[str, int | None] = WEATHER,
    both: Callable[[xr.DataArray, Path], None] = netcdf,
    target: Callable[[xr.DataArray, Path], None] | None = None,
    config: dict = ERRORS,
) -> dict:
    both(noise(sized(sizes, scale), 0), folder / "prediction")
    (target or both)(noise(sized(sizes, scale), 1), folder / "target")
    return config


def leads(folder: Path, scale: float) -> dict:
    sizes = sized({"time": None, "lead_time": 40, "lat": 361, "lon": 720}, scale)
    grid = {"lat": 361, "lon": 720}
    store(noise(sizes, 0), folder / "prediction", time=1, lead_time=1)
    store(noise({"time": sizes["time"] + 40, **grid}, 1), folder / "target", time=1)
    days = (sizes["time"] + 40) // 4 + 1
    climate = noise({"hour": 4, "dayofyear": days, **grid}, 2)
    climate = climate.assign_coords(hour=[0, 6, 12, 18], dayofyear=np.arange(1, days + 1))
    store(climate, folder / "climatology", hour=1, dayofyear=1)
    return {"suite": "fourcastnet", "climatology": "climatology.zarr", "by": ["step"]}


def members(folder: Path, scale: float) -> dict:
    sizes = sized({"time": None, "member": 50, "lat": 361, "lon": 720}, scale)
    netcdf(noise(sizes, 0), folder / "prediction")
    netcdf(noise({name: size for name, size in sizes.items() if name != "member"}, 1), folder / "target")
    return {"metrics": ["crps"]}


BY_FIELD = partial(store, time=1, channel=1)
ALONG_TIME = partial(store, time=1000, channel=1, lat=19, lon=72)
FLOW = {"sample": None, "step": 16, "x": 256, "y": 256, "channel": 4}
MANY_ROWS = {"sample": None, "step": 20, "channel": 16, "x": 768}

WORKLOADS: dict[str, Callable[[Path, float], dict]] = {
    "channels_first": pair,
    "channels_last": partial(pair, sizes=FLOW),
    "80_channels_last": partial(pair, sizes={"sample": None, "x": 256, "y": 256, "channel": 80}),
    "80_variables": partial(pair, sizes=WEATHER | {"channel": 80}, both=as_variables),
    "float64": partial(pair, both=partial(netcdf, dtype="f8")),
    "float16_zarr": partial(pair, both=partial(BY_FIELD, dtype="f2")),
    "packed_int16": partial(pair, both=partial(netcdf, dtype="i2", scale_factor=2e-4, _FillValue=-32767)),
    "deflated": partial(pair, both=partial(netcdf, zlib=True, complevel=1, chunksizes=(1, 1, 361, 720))),
    "30%_gaps": partial(pair, target=with_gaps),
    "million_samples": partial(
        pair, sizes={"sample": 1_000_000, "x": 8, "channel": 3}, config={"metrics": ["rmse", "mean_l2_rel"]}
    ),
    "one_3d_field": partial(pair, sizes={"x": None, "y": 512, "z": 512}),
    "chunks_along_time": partial(pair, both=ALONG_TIME),
    "chunks_that_cross": partial(pair, both=BY_FIELD, target=ALONG_TIME),
    "2000_files": partial(
        pair, sizes={"time": 2000, "channel": 4, "lat": 64, "lon": 128}, both=file_per_time, target=netcdf
    ),
    "transposed_target": partial(pair, target=transposed),
    "flipped_rolled_target": partial(pair, target=flipped_and_rolled),
    "leads_and_climatology": leads,
    "50_members": members,
    "one_region": partial(pair, config=ERRORS | {"regions": {"box0": REGIONS["box0"]}}),
    "ten_regions": partial(pair, config=ERRORS | {"regions": REGIONS}),
    "million_rows": partial(pair, sizes=MANY_ROWS, config=ERRORS | {"by": ["channel", "step", "sample"]}),
}


def write(name: str, folder: Path, scale: float) -> dict:
    """The files of a workload, and its whole eval.yaml."""
    config = WORKLOADS[name](folder, scale * (2 if name == "one_3d_field" else 1))
    sides = {side: next(folder.glob(f"{side}.*")).name for side in ("prediction", "target")}
    return {side: path.replace(".files", ".files/*.nc") for side, path in sides.items()} | config
