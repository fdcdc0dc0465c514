"""Hunts for a lost truth: random problems with exact feasible points, which every answer must hold.

`benchmarks/campaign.py` runs them at length. A kind and a seed fix a case, with its stress.
"""

import decimal
import traceback
import warnings

import numpy as np

from hunts import algebra, areas, networks, tracks
from hunts.exact import LINEAR, TooLargeError, pick
from hunts.stresses import STRESSES, stressed

KINDS = {
    **tracks.KINDS,
    "sets": algebra.expression,
    "areas": areas.measured,
    "convex": networks.convex,
    "chain": networks.chain,
    "paved": networks.paved,
    "finite": networks.finite,
}


def hunt(kind, seed, tally):
    rng = np.random.default_rng([seed, *kind.encode()])
    tally.case = kind, seed, (stress := pick(rng, *STRESSES))
    with decimal.localcontext(LINEAR), warnings.catch_warnings(), stressed(stress, rng.spawn(1)[0]):
        warnings.filterwarnings("error", module="uvar")
        try:
            KINDS[kind](rng, tally)
            tally.models[kind] += 1
        except TooLargeError:
            pass
        except Exception:
            tally.found("crash", traceback.format_exc(-3))
