"""The flow, spectral, ensemble and benchmark metrics, written the slow and obvious way from their definitions.

Each takes one row's arrays of (sample, step, channel, space...). Both are NaN where nothing is scored.
"""

from fractions import Fraction
from itertools import combinations, product

import numpy as np

BANDS = ("low", "middle", "high")


def space(x):
    return tuple(range(3, x.ndim))


def mean(x, w=1.0):
    known = ~np.isnan(x)
    w = np.broadcast_to(w, x.shape)[known]
    return np.sum(x[known] * w) / np.sum(w)


def over_groups(function, axes, p, t):
    """The average over the groups that have data."""
    groups = product(
        *([slice(i, i + 1) for i in range(n)] if a in axes else [slice(None)] for a, n in enumerate(t.shape))
    )
    return np.mean([function(p[at], t[at]) for at in groups if not np.isnan(t[at]).all()] or np.nan)


def per_field(function):
    return lambda p, t: over_groups(function, (0, 1, 2), p, t)


def rms(x, w=1.0):
    return np.sqrt(mean(x**2, w))


def power(x, axes, norm="ortho"):
    return abs(np.fft.fftn(np.nan_to_num(x), axes=axes, norm=norm)) ** 2


def plain_band(shape, band):
    """In exact arithmetic, since modes lie on the edges."""
    squares = sum(np.ix_(*(np.array([Fraction(min(i, n - i), n) ** 2 for i in range(n)]) for n in shape)))
    return (16 * squares >= squares.max()).astype(int) + (4 * squares >= squares.max()) == band


def spectral(p, t, w):
    w = w / mean(w + 0 * t)
    e, axes, steps = np.sqrt(w) * (p - t), space(t), (1, *space(t))
    amplitude_p, amplitude_t = (np.sqrt(power(np.sqrt(w) * x, axes)) for x in (p, t))
    trajectories = ~np.isnan(t).all(steps)
    found = {
        "spectral_relative_error": np.linalg.norm(amplitude_p - amplitude_t) / np.linalg.norm(amplitude_t),
        "frequency_error": np.sqrt(power(np.nansum(w * (p - t), axes), (1,))).mean(1)[trajectories].mean(),
    }
    for band, name in enumerate(BANDS):
        inside = power(e, axes)[..., plain_band(t.shape[3:], band)]
        found[f"binned_spectral_mse_{name}"] = inside.sum() / np.isfinite(t).sum()
        modes = np.moveaxis(power(e, steps), 1, 2)[trajectories]
        inside = modes[:, plain_band(modes.shape[1:], band)]
        found[f"frmse_{name}"] = np.sqrt(inside.mean()) if inside.size else 0
    return found


def slope(x, axis, coordinate, period):
    """That of the parabola through three points, or at an edge of the line through two."""
    x, n = np.moveaxis(x, axis, 0), len(coordinate)
    found = np.empty(x.shape)
    for i in range(n):
        near = [j for j in (i - 1, i, i + 1) if period or 0 <= j < n]
        at = [coordinate[j % n] + (j // n) * (period or 0) * np.sign(coordinate[1] - coordinate[0]) for j in near]
        factors = np.linalg.inv(np.vander(np.array(at) - coordinate[i], increasing=True))[1]
        found[i] = sum(factor * x[j % n] for factor, j in zip(factors, near, strict=True))
    return np.moveaxis(found, 0, axis)


def turbulent_energy_error(p, t, w=1.0):
    k_p, k_t = (np.nanvar(x, axis=1).sum(1) / 2 for x in (p, t))
    return mean(abs(k_p - k_t), w)


def flow(p, t, w, coordinates, periods):
    """Channel i points along space axis i, and the next one is the density. The profile is along the first axis."""
    n, w = len(coordinates), np.broadcast_to(w, t.shape)
    (p, p_density), (t, t_density) = ((x[:, :, :n], x[:, :, n]) for x in (p, t))
    all_weights, w = w[:, :, : n + 1].mean(2), w[:, :, :n]
    own_point = 0 * t.sum(2)

    def d(x, component, axis):
        return slope(x[:, :, component], 2 + axis, coordinates[axis], periods[axis]) + own_point

    sizes = [rms(sum(d(x, i, i) for i in range(n)), w.mean(2)) for x in (p, t)]
    k_p, k_t = (density * (x**2).sum(2) / 2 for x, density in ((p, p_density), (t, t_density)))
    across = (1, *space(t)[1:])
    profile = np.nansum(w * (p - t), across) / np.nansum(w + 0 * t, across)
    found = {
        "divergence_error": abs(sizes[0] - sizes[1]),
        "kinetic_energy_relative_error": rms(k_p - k_t, all_weights) / rms(k_t, all_weights),
        "turbulent_kinetic_energy_error": turbulent_energy_error(p, t, w.mean((1, 2))),
        "realpdebench.ke_error": turbulent_energy_error(p, t),
        "mean_velocity_profile_error": mean(abs(profile), np.nanmean(w + 0 * t, across)),
    }
    if n > 1:
        curl = sum((d(p - t, j, i) - d(p - t, i, j)) ** 2 for i, j in combinations(range(n), 2))
        found["vorticity_rmse"] = np.sqrt(mean(curl, w.mean(2)))
    return found


def the_well(p, t):
    shape = t.shape[3:]
    radius = np.sqrt(sum(k**2 for k in np.ix_(*(2 * np.pi * np.fft.fftfreq(n) for n in shape))))
    edges = [0, *np.geomspace(2 * np.pi / max(shape), np.pi * np.sqrt(len(shape)) + 1e-6, 4)[1:]]

    def share(x, band):
        return (
            power(x, space(x))[..., (edges[band] <= radius) & (radius < edges[band + 1])].sum() / np.isfinite(x).sum()
        )

    def s(x):
        return np.nanstd(x, ddof=1)

    formulas = {
        "mse": lambda p, t: rms(p - t) ** 2,
        "rmse": lambda p, t: rms(p - t),
        "mae": lambda p, t: mean(abs(p - t)),
        "linfinity": lambda p, t: np.nanmax(abs(p - t)),
        "nmae": lambda p, t: mean(abs(p - t)) / (mean(abs(t)) + 1e-7),
        "nmse": lambda p, t: rms(p - t) ** 2 / (rms(t) ** 2 + 1e-7),
        "nrmse": lambda p, t: rms(p - t) / np.sqrt(rms(t) ** 2 + 1e-7),
        "vmse": lambda p, t: rms(p - t) ** 2 / (s(t) ** 2 + 1e-7),
        "vrmse": lambda p, t: rms(p - t) / np.sqrt(s(t) ** 2 + 1e-7),
        "pearson_r": lambda p, t: (top := mean((p - mean(p)) * (t - mean(t)))) and top / (s(p) * s(t) + 1e-7),
    }
    for band, name in enumerate(BANDS):
        formulas[f"spectral_mse_{name}"] = lambda p, t, b=band: share(p - t, b)
        formulas[f"spectral_nmse_{name}"] = lambda p, t, b=band: share(p - t, b) / (share(t, b) + 1e-7)
    return {f"the_well.{name}": per_field(formula)(p, t) for name, formula in formulas.items()}


def shells(x):
    """Of (sample, transformed axes...)."""
    x, shape = x[~np.isnan(x).reshape(len(x), -1).all(1)], x.shape[1:]
    modes = power(x, range(1, x.ndim), "backward").mean(0)
    sums = np.zeros(min(shape) // 2)
    for index in product(*(range(n // 2) for n in shape)):
        if (shell := int(np.linalg.norm(index))) < len(sums):
            sums[shell] += modes[index]
    return np.sqrt(sums if len(shape) > 1 else modes[: shape[0] // 2 + 1]) / modes.size


def pdebench(p, t):
    def on_faces(p, t):
        return np.concatenate([(p - t).take(end, axis).ravel() for axis in space(t) for end in (0, -1)])

    faces = [rms(on_faces(p[at][None, None, None], t[at][None, None, None])) for at in np.ndindex(t.shape[:3])]
    over_samples = {
        "crmse": lambda p, t: rms(np.nanmean(p - t, space(t))),
        "max_error": lambda p, t: np.nanmax(abs(p - t)),
    }
    for name, part in zip(BANDS, np.s_[:4, 4:12, 12:], strict=True):
        over_samples[f"frmse_{name}"] = lambda p, t, part=part: shells((p - t)[:, 0, 0])[part].mean()
    found = {name: over_groups(formula, (1, 2), p, t) for name, formula in over_samples.items()}
    found["rmse"] = per_field(lambda p, t: rms(p - t))(p, t)
    found["nrmse"] = per_field(lambda p, t: rms(p - t) / rms(t))(p, t)
    found["brmse"] = np.nanmean(faces)
    return {f"pdebench.{name}": value for name, value in found.items()}


def realpdebench(p, t):
    count = min(t.shape[1], *t.shape[3:]) // 2
    low, high = round(count / 3), round(2 * count / 3)
    by_channel = {"frmse": lambda p, t: shells((p - t)[:, :, 0]).mean()}
    for name, part in zip(BANDS, np.s_[:low, low:high, high:], strict=True):
        by_channel[f"frmse_{name}"] = lambda p, t, part=part: shells((p - t)[:, :, 0])[part].mean()
        by_channel[f"relative_frmse_{name}"] = lambda p, t, part=part: (shells((p - t)[:, :, 0]) / shells(t[:, :, 0]))[
            part
        ].mean()
    series = np.nansum(p - t, (2, *space(t)))[~np.isnan(t).reshape(len(t), -1).all(1)]
    found = {name: over_groups(formula, (2,), p, t) for name, formula in by_channel.items()} | {
        "rmse": rms(p - t),
        "mae": mean(abs(p - t)),
        "relative_l2": over_groups(lambda p, t: rms(p - t) / rms(t), (0,), p, t),
        "r2": 1 - np.nansum((p - t) ** 2) / np.nansum((t - np.nanmean(t, 0)) ** 2),
        "frequency_error": abs(np.fft.fft(series)).mean(),
    }
    return {f"realpdebench.{name}": value for name, value in found.items()}


def ensemble(members, t, w):
    """With the members on a first axis."""
    count, variance = len(members), members.var(0, ddof=1) + 0 * t
    pairs = sum(abs(a - b) for a, b in combinations(members, 2))
    spread = np.sqrt(mean(variance, w))
    return {
        "crps": mean(abs(members - t).mean(0) - pairs / (count * (count - 1)), w),
        "spread": spread,
        "spread_skill": spread / np.sqrt(mean((members.mean(0) - t) ** 2 - variance / count, w)),
    }


def weatherbench(members, t, climate, latitude):
    """Latitude is the first space axis, and rises. Channels 0 and 1 are the wind."""
    halves = np.diff(latitude) / 2
    edges = np.clip([latitude[0] - halves[0], *(latitude[:-1] + halves), latitude[-1] + halves[-1]], -90, 90)
    w, p = np.diff(np.sin(np.radians(edges)))[:, None], members.mean(0) + 0 * t

    def acc(p, t):
        return mean(p * t, w) / (rms(p, w) * rms(t, w))

    found = ensemble(members, t, w) | {
        "mse": rms(p - t, w) ** 2,
        "rmse": rms(p - t, w),
        "mae": mean(abs(p - t), w),
        "bias": mean(p - t, w),
        "acc": over_groups(acc, (2,), p - climate, t - climate),
        "wind_vector_rmse": np.sqrt(mean(((p - t)[:, :, :2] ** 2).sum(2), w)),
    }
    found = {f"weatherbenchx.{name}": value for name, value in found.items()}
    return found | {"weatherbench2.acc": per_field(acc)(p - climate, t - climate)}
