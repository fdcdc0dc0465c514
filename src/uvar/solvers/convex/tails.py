"""Variables that a single row holds, such as the steps after a trajectory's last reading.

The cost fixes that row's multiplier, so the two can be taken out, which may leave others with a single row.
"""

import numpy as np
from scipy import sparse

from uvar.compiled import Floats, Ints


class Tail:
    """The rows and columns that can be taken out, which make a triangular matrix, and the core left."""

    def __init__(self, matrix: sparse.csr_array, lo: Floats, hi: Floats) -> None:
        limited = np.flatnonzero((lo > -np.inf) | (hi < np.inf))
        rows, self.columns = _singles(matrix[limited])
        self.rows, self.core_rows = limited[rows], np.delete(limited, rows)
        self.core_columns = np.delete(np.arange(matrix.shape[1]), self.columns)
        own, self._lo, self._hi = matrix[self.rows], lo[self.rows], hi[self.rows]
        self._upper, self._links = own[:, self.columns], own[:, self.core_columns]

    def multipliers(self, cost: Floats) -> tuple[Floats, Floats]:
        """Those of the tail's rows, and the cost that they leave to the core."""
        from scipy.sparse.linalg import spsolve_triangular

        y = spsolve_triangular(self._upper.T, cost[self.columns], lower=True)
        return y, cost[self.core_columns] - y @ self._links

    def point(self, y: Floats, core: Floats) -> Floats:
        """The whole point at which the rows are at the limits that the multipliers lean on."""
        from scipy.sparse.linalg import spsolve_triangular

        ends = np.where(y > 0, self._hi, np.where(y < 0, self._lo, np.clip(0.0, self._lo, self._hi)))
        point = np.empty(len(self.columns) + len(core))
        point[self.columns] = spsolve_triangular(self._upper, ends - self._links @ core, lower=False)
        point[self.core_columns] = core
        return point


def _singles(matrix: sparse.csr_array) -> tuple[Ints, Ints]:
    (matrix := matrix.copy()).eliminate_zeros()
    starts, entries, width = matrix.indptr.tolist(), matrix.indices.tolist(), matrix.shape[1]
    owners = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    # The sum of a column's row numbers names its last row.
    sums = np.bincount(matrix.indices, owners, width).astype(np.int64).tolist()
    counts = np.bincount(matrix.indices, minlength=width).tolist()
    queue, rows, columns = [j for j, count in enumerate(counts) if count == 1], [], []
    for column in queue:
        if counts[column]:
            rows.append(row := sums[column])
            columns.append(column)
            for j in entries[starts[row] : starts[row + 1]]:
                counts[j], sums[j] = counts[j] - 1, sums[j] - row
                if counts[j] == 1:
                    queue.append(j)
    return np.array(rows, np.int64), np.array(columns, np.int64)
