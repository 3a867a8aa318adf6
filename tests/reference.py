"""Every plain and PaddleScience metric, written the slow and obvious way from its definition."""

from itertools import product

import numpy as np

AXES = ("sample", "step", "channel")
FIELD = AXES


def ratio(top, bottom):
    return 0.0 if top == 0 else top / bottom if bottom else np.inf


def norm(x, w):
    return np.sqrt(np.sum(w * x * x))


def centred(x, w):
    return x - np.average(x, weights=w) if np.ptp(x) else 0 * x


def mse(p, t, w):
    return np.mean(w * (p - t) ** 2)


def relative_l2(p, t, w):
    return ratio(norm(p - t, w), norm(t, w))


def l2_rel(p, t, w):
    return norm(p - t, w) / max(norm(t, w), 2.0**-23)


def cosine(p, t, w):
    return ratio(np.sum(w * p * t), norm(p, w) * norm(t, w))


# Each takes one group's scored values, and weights with mean 1.
FORMULAS = {
    "mse": (mse, ()),
    "rmse": (lambda p, t, w: np.sqrt(mse(p, t, w)), ()),
    "mae": (lambda p, t, w: np.mean(w * abs(p - t)), ()),
    "bias": (lambda p, t, w: np.mean(w * (p - t)), ()),
    "linfinity": (lambda p, t, w: np.max(abs(p - t)), ()),
    "relative_l1": (lambda p, t, w: ratio(np.sum(w * abs(p - t)), np.sum(w * abs(t))), ()),
    "relative_l2": (relative_l2, ()),
    "realpde_relative_l2": (relative_l2, ("sample",)),
    "nmse": (lambda p, t, w: relative_l2(p, t, w) ** 2, ()),
    "nrmse": (relative_l2, ()),
    "r2": (lambda p, t, w: 1 - ratio(norm(p - t, w), norm(centred(t, w), w)) ** 2, ()),
    "pearson_r": (lambda p, t, w: cosine(centred(p, w), centred(t, w), w), ()),
    "cosine_similarity": (cosine, ()),
    "vmse": (mse, ("channel",)),
    "vrmse": (mse, ("channel",)),
    "l2_rel": (l2_rel, ()),
    "mean_l2_rel": (l2_rel, ("sample",)),
    "latitude_weighted_rmse": (lambda p, t, w: np.sqrt(mse(p, t, w)), FIELD),
    "latitude_weighted_acc": (cosine, FIELD),
}


def boxes(shape, axes, inside):
    """The parts of the box `inside` that have one position along each of `axes`."""
    choices = [
        [slice(at, at + 1) for at in range(size)[part]] if axis in axes else [part]
        for axis, size, part in zip(AXES, shape, inside, strict=False)
    ]
    return product(*choices)


def rows(name, p, t, scored, weights, by, per=None):
    """{positions along a prefix of `by`: (value or None, count)}, for arrays of (sample, step, channel, space...)."""
    formula, default = FORMULAS[name]
    per = default if per is None else per
    scaled = name in ("vmse", "vrmse")
    found = {}
    for length in range(len(by) + 1):
        for row in boxes(p.shape, by[:length], [slice(None)] * 3):
            values = []
            for group in boxes(p.shape, (*per, "channel") if scaled else per, row):
                if (keep := scored[group]).any():
                    w = weights[group][keep]
                    values.append(formula(p[group][keep], t[group][keep], w / w.mean()))
                    if scaled:
                        channel = np.s_[:, :, group[2]]
                        own, w = t[channel][scored[channel]], weights[channel][scored[channel]]
                        values[-1] = ratio(values[-1], np.average(centred(own, w) ** 2, weights=w))
            value = np.mean(values) ** (0.5 if name == "vrmse" else 1) if values else np.nan
            sound = np.isfinite(value) and np.isfinite(p[row][scored[row]]).all()
            at = tuple((axis, row[AXES.index(axis)].start) for axis in by[:length])
            found[at] = (value if sound else None, int(scored[row].sum()))
    return found
