"""From the errors seen to bounds and outlier budgets that should hold on another log."""

import math

import numpy as np
from scipy import special

from uvar.calibration.estimation import Estimate
from uvar.calibration.residuals import MOTION, Errors
from uvar.compiled import Floats
from uvar.models.entries import Bounds, Outliers
from uvar.models.system import System

FEWEST = 20  # errors from which a noise is fitted
BLOCKS, PEAKS = 32, 8
RISK = 0.05  # that chance alone breaks a new outlier budget in another log as long
WINDOW = 16  # samples of the truth, over which its jitter averages out
ROWS = 20  # that a new outlier budget spans


def fitted_noises(fit: Estimate) -> dict[str, list[Errors]]:
    """Those with enough errors to go by. A sensor with none at all is the truth's own source."""
    return {
        name: parts
        for name, parts in fit.errors.items()
        if sum(np.isfinite(own.values).sum() for own in parts) >= FEWEST
        and any(np.nansum(np.abs(own.values)) for own in parts)
    }


def bounds(fit: Estimate, window: int, margin: float) -> dict[str, Bounds]:
    """The motion's errors count by their mean over `window` samples, unless the truth shows each cleanly."""
    found = {}
    for name, parts in fitted_noises(fit).items():
        runs = [averaged(fit, own, 1 if _is_clean(fit, own) else window) for own in parts]
        values, variance = np.concatenate([run[0] for run in runs]), np.mean([run[1] for run in runs])
        if len(values) >= FEWEST:
            middle, unseen = values.mean(), variance - values.var()
            # The smoother hides what the truth cannot resolve. That part is taken to be Gaussian.
            is_hidden = values.var() < _least_share(0.8, len(values)) * variance
            unseen = unseen * 2 * (math.log(len(values)) + max(margin, 0)) if is_hidden else 0
            below, above = (math.sqrt(reach(s * (values - middle), margin) ** 2 + unseen) for s in (-1, 1))
            found[name] = middle - below, middle + above
    return found


def _least_share(share: float, count: float) -> float:
    """Of a variance: `share`, or the less that chance explains in so few independent values."""
    return min(share, math.exp(-3 * math.sqrt(2 / count)))


def reach(values: Floats, margin: float) -> float:
    """The largest value and `margin` times the scale of its tail, which is what a new record adds on average.

    Another log as long passes that with a chance of 1 / (1 + e**margin).
    Correlated errors come in runs, so the tail is that of the blocks' maxima.
    """
    peaks = np.sort([block.max() for block in np.array_split(values, min(BLOCKS, len(values)))])[-PEAKS - 1 :]
    return float(peaks[-1] + margin * (peaks - peaks[0]).sum() / PEAKS)


def is_averaged(fit: Estimate, name: str) -> bool:
    return not all(_is_clean(fit, own) for own in fit.errors[name])


def _is_clean(fit: Estimate, own: Errors) -> bool:
    """Jitter shows as errors that the smoother shrinks, that cancel one another, or that come in spikes."""
    if own.sensor != MOTION:
        return True
    (values, variance), (means, white) = averaged(fit, own, 1), averaged(fit, own, WINDOW)
    count = fit.recording.sampled.sum()
    return len(means) < FEWEST or bool(
        values.var() > _least_share(0.8, count) * variance
        and means.var() > _least_share(0.6, count / WINDOW) * white
        and np.mean((values - values.mean()) ** 4) < (4 + 3 * math.sqrt(24 / count)) * values.var() ** 2
    )


def averaged(fit: Estimate, own: Errors, window: int) -> tuple[Floats, float]:
    """Running means over some rows, or some samples of the truth, and their variance if errors were white."""
    seen, time = ~np.isnan(own.values), fit.recording.time
    values, variances = own.values, own.variances * own.shares
    if own.sensor == MOTION:
        span = (window - 0.25) * fit.recording.spacing
        weights, stops = np.diff(time), np.searchsorted(time, time[:-1] + span)
    else:
        values, variances, seen = values[seen], variances[seen], seen[seen]
        weights, stops = np.ones(len(values)), np.arange(len(values)) + window
    starts = np.flatnonzero(stops <= len(values))

    def sums(terms: Floats) -> Floats:
        totals = np.append(0, np.cumsum(np.where(seen, terms, 0)))
        result: Floats = totals[stops[starts]] - totals[starts]
        return result

    whole = sums(np.ones(len(values))) > 0.75 * (stops[starts] - starts)
    if not whole.any():
        return values[:0], 0
    lengths = sums(weights)[whole]
    variance = np.mean(sums(weights**2 * variances)[whole] / lengths**2)
    return sums(weights * values)[whole] / lengths, float(variance)


def budgets(system: System, fit: Estimate) -> dict[str, Outliers]:
    """For the sensors with more wild rows than the model allows. A calm log never takes a budget away."""
    found = {}
    for sensor, name in enumerate(system.sensors):
        wild, old = fit.wild[fit.recording.block.sensors == sensor], system.outliers.get(name)
        span = old.of if old and old.of else ROWS
        worst = int(np.convolve(wild, np.ones(span)).max()) if wild.any() else 0
        if (worst if old and old.of else wild.sum()) > (old.at_most if old else 0):
            # As many as chance might put together.
            odds = special.bdtrc(np.arange(span + 1), span, wild.mean()) * len(wild)
            most = max(worst, int(np.argmax(odds < RISK)))
            found[name] = Outliers(most, max(span, most + 1), f"outliers.{name}")
    return found


def scaled(within: Bounds, mean: float, factor: float) -> Bounds:
    """About the mean, or about the middle if the mean is not inside."""
    centre = mean if within[0] < mean < within[1] else within[0] / 2 + within[1] / 2
    return centre + factor * (within[0] - centre), centre + factor * (within[1] - centre)


def outward(within: Bounds) -> Bounds:
    """Short decimals, which keep three digits of the width."""
    if not 0 < within[1] - within[0] < math.inf:
        return within
    digits = 2 - math.floor(math.log10((within[1] - within[0]) / 2))
    lo, hi = (round(float(end), digits) for end in within)
    lo, hi = lo - 10.0**-digits * bool(lo > within[0]), hi + 10.0**-digits * bool(hi < within[1])
    return round(lo, digits), round(hi, digits)
