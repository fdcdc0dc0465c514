"""A calibration in plain words."""

from collections.abc import Mapping

from uvar.calibration.result import HONEST, Calibration, Check, listed
from uvar.models.entries import Noise
from uvar.models.system import System
from uvar.views.text import aligned, percent


def summary(result: Calibration, old: System, constants: Mapping[str, float]) -> str:
    rows = [
        [name, f"{result.constants.get(name, value)}", f"was {value}" if name in result.constants else "kept"]
        for name, value in constants.items()
        if result.scaling is None
    ]
    rows += [
        [name, _noise(noise), f"was {_noise(old.noises[name])}"] for name, noise in result.noises.items()
    ]
    table = [f"  {line}" for line in aligned(rows, "<<<")]
    if result.scaling is not None:
        return "\n".join(_without_truth(result, result.scaling, table))

    lines, check = ["Fitted to the truth:", *table], result.held_out
    for name, wild in result.wild.items():
        new = result.outliers.get(name)
        budget = (
            f"[outliers] now allows {new.at_most} of any {new.of}" if new else "[outliers] allows for that"
        )
        lines.append(f"Wild rows of {name}, left out of the fit: {listed(wild)}. {budget}.")
    sizes = ", ".join(f"{name} {width:.3g}" for name, width in (check.widths or {}).items())
    is_honest = (check.ekf_inside or 0) >= HONEST
    lines += [
        *result.notes,
        f"Validation: a fit to the log before time {check.start} was tracked from there to {check.end}.",
        f"  The bounds {_verdict(check)}. Median widths: {sizes}.",
        f"  The ekf's 99% bounds {'held' if is_honest else 'did not hold'}: "
        f"the truth was inside at {percent(check.ekf_inside)} of the steps."
        if check.ekf_inside is not None
        else "  The ekf did not hold: it strayed to where a formula has no value.",
    ]
    again = f" There its bounds {_verdict(result.whole)}." if result.whole else ""
    lines.append(f"The model was then fitted to the whole log.{again}")
    if not (result.whole or check).holds:
        advice = "Do not trust these bounds. Check the start, the truth, and that each formula has a noise."
    elif not (check.holds and is_honest):
        doubted = "its sigmas" if check.holds else "its bounds" if is_honest else "its bounds and sigmas"
        advice = f"Validation failed, so {doubted} may fail on another log too. Calibrate on a longer one."
    else:
        advice = "A log with larger errors than this one can still break the bounds."
    return "\n".join([*lines, advice])


def _without_truth(result: Calibration, scaling: float, table: list[str]) -> list[str]:
    check = result.held_out
    return [
        f"The smallest common scaling of the bounds that the log does not contradict is {scaling:g}."
        if scaling
        else "No contradiction was found in the log, however far the bounds were scaled down.",
        *result.notes,
        "That is only a lower limit: the true errors may be much larger. Give the truth to fit them.",
        "The log contradicts the model, so its bounds were widened by that:"
        if table
        else "The bounds were kept.",
        *table,
        f"Validation: the bounds chosen on the log before time {check.start} were "
        f"{'not ' * (not check.conflicts)}contradicted by the rest of it.",
    ]


def _verdict(check: Check) -> str:
    inside = f"the truth was inside at {percent(check.inside or 0)} of {check.steps:,} steps"
    conflicts = f"{check.conflicts or 'no'} conflict{'s' * (check.conflicts != 1)}"
    return f"{'held' if check.holds else 'did not hold'}: {inside}, with {conflicts}"


def _noise(noise: Noise) -> str:
    text = f"[{noise.within[0]:.12g}, {noise.within[1]:.12g}]" + f", mean {noise.mean:.12g}" * bool(
        noise.mean
    )
    return text if noise.sigma is None else f"{text}, sigma {noise.sigma:g}"
