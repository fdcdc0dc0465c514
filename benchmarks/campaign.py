"""Hunt for a lost truth: send random problems through every set engine, and check exact feasible points.

    python benchmarks/campaign.py --seconds 600     # shared evenly among the kinds
    python benchmarks/campaign.py curved --seed 17 --cases 1     # repeat the finding "curved 17"

One check is one distinct feasible point against one answer. The exit code is 1 if anything is found.
"""

import argparse
import signal
import sys
import textwrap
import time
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from hunts import KINDS, hunt
from hunts.tally import Tally


class Overrun(BaseException):
    """Not an Exception, which would count as a crash."""


def overrun(*_):
    raise Overrun


def show(title, counts):
    print(
        textwrap.fill(f"{title}: " + "; ".join(f"{k} {n:,}" for k, n in counts.most_common()), 110),
        end="\n\n",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=[*KINDS], help=f"any of: {', '.join(KINDS)}")
    parser.add_argument("--seed", type=int, default=0, help="the first of each kind")
    parser.add_argument("--cases", type=int, default=sys.maxsize, help="the most of each kind")
    parser.add_argument("--seconds", type=float, default=60, help="of CPU time")
    parser.add_argument(
        "--patience", type=float, default=0, help="the CPU seconds for one case, once compiled"
    )
    options = parser.parse_args()
    if unknown := {*options.kinds} - {*KINDS}:
        parser.error(f"unknown kinds: {', '.join(sorted(unknown))}")

    signal.signal(signal.SIGPROF, overrun)
    tally, spent, done = Tally(), Counter(), Counter()
    while spent.total() < options.seconds and (left := [k for k in options.kinds if done[k] < options.cases]):
        kind, start, known = min(left, key=spent.__getitem__), time.process_time(), len(tally.findings)
        signal.setitimer(signal.ITIMER_PROF, options.patience)
        try:
            hunt(kind, options.seed + done[kind], tally)
        except Overrun:
            print(f"{kind} {options.seed + done[kind]} was slow, and is left unfinished", flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)
        spent[kind] += time.process_time() - start
        done[kind] += 1
        for finding in tally.findings[known:]:
            print(finding, flush=True)

    show("Models", tally.models)
    for place, title in enumerate(["engine or use", "question", "stress", "kind"]):
        totals = Counter()
        for key, count in tally.checks.items():
            totals.update(dict.fromkeys(key[place].split(", "), count))
        show(f"Checks by {title}", totals)
    print(
        f"{tally.checks.total():,} checks on {tally.models.total():,} models in {spent.total():.0f} CPU s: "
        f"{len(tally.findings)} findings"
    )
    return bool(tally.findings)


if __name__ == "__main__":
    sys.exit(main())
