"""Hunt for a lost truth: send random problems through every set engine, and check exact feasible points.

    python benchmarks/campaign.py --seconds 600     # shared among the kinds
    python benchmarks/campaign.py curved --seed 17 --cases 1     # repeat the finding "curved 17"

One check is one distinct feasible point against one answer that could have left it out. It is sharp if the
point is within a millionth of the answer's edge, and so of the true boundary. It is on the full set if it
tests cells, a paving or `contains`, and not a hull. The exit code is 1 if anything is found.
"""

import argparse
import math
import signal
import sys
import textwrap
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from numba.core import event

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from hunts import KINDS, hunt
from hunts.tally import Tally

# Of the time, beside 1 for any other kind.
SHARES = {"finite": 0.1, "areas": 0.5, "static": 0.5, "paved": 0.6}


class Overrun(BaseException):
    """Not an Exception, which would count as a crash."""


class Clock(event.Listener):
    """CPU time, less what goes on compiling and loading kernels. It ends a case that has run too long."""

    def __init__(self):
        self.depth, self.compiling, self.limit = 0, 0.0, math.inf
        event.register("numba:compiler_lock", self)
        signal.signal(signal.SIGPROF, self._ring)
        signal.setitimer(signal.ITIMER_PROF, 0.5, 0.5)

    def __call__(self):
        return time.process_time() - self.compiling

    def on_start(self, _):
        self.depth += 1
        self.compiling -= time.process_time() * (self.depth == 1)

    def on_end(self, _):
        self.compiling += time.process_time() * (self.depth == 1)
        self.depth -= 1

    def _ring(self, *_):
        if not self.depth and self() > self.limit:
            self.limit = math.inf
            raise Overrun


def totals(tally, place):
    """The checks by each word at this place of their keys."""
    sums = defaultdict(lambda: np.zeros(3, int))
    for key, counts in tally.checks.items():
        for word in key[place].split(", "):
            sums[word] += counts
    return sums


def show(tally, spent):
    for place, title in enumerate(["engine or use", "question", "stress"]):
        counts = sorted(((own[0], word) for word, own in totals(tally, place).items()), reverse=True)
        print(textwrap.fill(f"Checks by {title}: " + "; ".join(f"{k} {n:,}" for n, k in counts), 110), "\n")
    checks = totals(tally, 3)
    rows = {k: [tally.models[k], *checks[k], tally.lost[k], round(spent[k])] for k in KINDS if k in spent}
    print(f"{'':10}", *(f"{word:>12}" for word in ("models", "checks", "sharp", "full set", "lost", "CPU s")))
    for kind, row in (rows | {"all": np.sum([*rows.values()], axis=0)}).items():
        print(f"{kind:10}", *(f"{count:12,}" for count in row))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=[*KINDS], help=f"any of: {', '.join(KINDS)}")
    parser.add_argument("--seed", type=int, default=0, help="the first of each kind")
    parser.add_argument("--cases", type=int, default=sys.maxsize, help="the most of each kind")
    parser.add_argument("--seconds", type=float, default=60, help="of CPU time, not counting compilation")
    parser.add_argument("--patience", type=float, default=4, help="the CPU seconds for one case")
    options = parser.parse_args()
    if unknown := {*options.kinds} - {*KINDS}:
        parser.error(f"unknown kinds: {', '.join(sorted(unknown))}")

    clock, tally, spent, done, checks = Clock(), Tally(), Counter(), Counter(), Counter()
    while spent.total() < options.seconds and (left := [k for k in options.kinds if done[k] < options.cases]):
        # A kind waits while it has a third of the checks.
        kind = min(
            left,
            key=lambda k: (3 * checks[k] > checks.total() and len(left) > 5, spent[k] / SHARES.get(k, 1)),
        )
        start, known = clock(), len(tally.findings)
        clock.limit = start + options.patience
        try:
            hunt(kind, options.seed + done[kind], tally)
        except Overrun:
            print(f"{kind} {options.seed + done[kind]} was slow, and is left unfinished", flush=True)
        clock.limit = math.inf
        spent[kind] += clock() - start
        done[kind] += 1
        checks[kind] = sum(counts[0] for key, counts in tally.checks.items() if key[3] == kind)
        for finding in tally.findings[known:]:
            print(finding, flush=True)

    signal.setitimer(signal.ITIMER_PROF, 0)
    show(tally, spent)
    return bool(tally.findings)


if __name__ == "__main__":
    sys.exit(main())
