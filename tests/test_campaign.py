"""A quick part of `benchmarks/campaign.py`, and proof that it can find a lost truth."""

import numpy as np
import pytest
from hunts import KINDS, hunt
from hunts.tally import Tally

from uvar.solvers.convex import arithmetic, certificates
from uvar.tracking import stamps

CASES = {"lattice": 2, "sets": 6, "areas": 12, "convex": 2, "chain": 1, "paved": 1, "finite": 20}


def hunted(kind, seeds):
    tally = Tally()
    for seed in seeds:
        hunt(kind, seed, tally)
    return tally


@pytest.mark.parametrize("kind", KINDS)
def test_no_truth_is_lost(kind):
    tally = hunted(kind, range(CASES.get(kind, 4)))
    assert not tally.findings
    assert sum(tally.checks.values())[0] > 0


@pytest.mark.parametrize(
    ("kind", "owner", "name", "fault"),
    [
        ("sets", arithmetic, "upper", lambda a: np.where(np.isnan(a.value), np.inf, a.value)),
        ("convex", certificates.Certificates, "bounds", lambda self, reach: self.base),
        ("vehicles", stamps, "gaps", lambda *ends, gaps=stamps.gaps: gaps(*ends) * (1 + 1e-9)),
    ],
    ids=["no outward rounding", "trusted multipliers", "long steps"],
)
def test_a_planted_fault_is_found(monkeypatch, kind, owner, name, fault):
    monkeypatch.setattr(owner, name, fault)
    assert any("lost by" in finding for seed in range(8) for finding in hunted(kind, [seed]).findings)
