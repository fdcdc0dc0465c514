import numpy as np
import pytest
from scaling_cases import squares

from uvar.solvers.scaling.queries import of_program

READINGS = np.array([[0, 0], [0.2, 0.1], [1.7, 1.2]])


@pytest.mark.parametrize(("size", "offset"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 5400123.41)])
def test_the_papers_squares(size, offset):
    problem = squares(READINGS * size + offset, size)
    close = {"abs": 1e-7 if offset else 1e-8}
    printed, capped = (of_program(*problem, within=within) for within in (False, True))
    assert (printed.point - offset) / size == pytest.approx([0.2, 0.1], **close)
    assert printed.scales == pytest.approx([0.2, 0, 1.5], **close)
    x, y = (capped.point - offset) / size
    assert 0.7 < x == pytest.approx(0.7, **close) and 0.2 < y < 0.6
    assert capped.cost == pytest.approx(2.2, **close)
    assert printed.is_global and capped.is_global
