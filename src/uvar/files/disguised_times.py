"""Numbers in a column of times that may well not be seconds."""

import numpy as np

from uvar.compiled import Floats

_SERIALS = ((36526, 49310), (730486, 743270))  # the years 2000 to 2034, in spreadsheets and in MATLAB
# By their number of decimals, the finest step in seconds that counts of days can be seen to keep to.
_GRIDS = {2: 1800, 3: 300, 4: 60, 5: 1, 6: 1, 7: 1, 8: 1, 9: 1e-3}


def may_be_days(times: Floats, is_text: bool) -> bool:
    """Whether they are about now as a count of days, and as such fall on round times, to their last digit.

    Steps such as 0.25 are round as seconds too. They are in doubt only in text, as a spreadsheet saves it.
    """
    if len(times) < 2 or not any(lo <= times.min() < times.max() <= hi for lo, hi in _SERIALS):
        return False
    since, steps = times[:100] - times[0], abs(np.diff(times[:100]))
    decimals = next((k for k in _GRIDS if (abs(since - since.round(k)) < 3e-10).all()), 9)
    if np.median(steps) > 7 or (decimals < 5 and not is_text):
        return False
    places = np.sort(since * 86_400 % (grid := _GRIDS[decimals]))
    spread = grid - np.diff(places, append=places[0] + grid).max()
    return bool(spread < 86_400 * 1.001 * 10.0**-decimals or (decimals > 7 and steps.max() < 2e-5))


def may_be_clocks(times: Floats) -> bool:
    """Whether they are HHMMSS, as GPS gives it: 59 is followed by 00, time after time."""
    if len(times) < 4 or not 10_000 <= times.min() < times.max() < 240_000:
        return False
    steps, seconds = np.diff(times), times % 100
    if (seconds >= 60).any() or (times % 10_000 >= 6000).any() or not 0 < (usual := np.median(steps)) <= 10:
        return False
    return bool(((steps > 40) & (abs(np.diff(seconds) % 60 - usual) < usual / 2)).any())
