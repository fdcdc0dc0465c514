"""The normal distribution, kept as a square root of its covariance."""

import functools
import math
import statistics
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from uvar.compiled import Floats
from uvar.distributions.base import Distribution, numbers
from uvar.errors import InputError
from uvar.sets.base import is_traced
from uvar.sets.values import Shape
from uvar.tape import draws
from uvar.tape.arrays import Exprs, shape_of
from uvar.tape.roots import root_of
from uvar.tape.tracing import Traced, Tracer

_ROUNDING = 2.0**-46


class Gaussian(Distribution):
    """`cov` is a variance, a vector of variances or a matrix, and may be singular. It is never a sigma.

    Inside a model's function, the mean and the covariance may depend on the function's arguments.
    `root` is a matrix such that cov = root @ root.T.
    """

    _given_cov: Any = None  # as the root does not give back its last digits; a vector for a diagonal
    sigmas: Floats | None = None  # if the axes are known to be independent, so that no matrix is needed

    def __new__(cls, mean: Any, cov: Any) -> "Gaussian":
        if (tracer := Tracer.active()) and is_traced(mean, cov):
            if isinstance(mean, Traced) and not is_traced(cov) and {*np.shape(cov)} <= {*mean.shape[:1]}:
                return cast(Gaussian, mean + Gaussian(np.zeros(mean.shape), cov))  # which may need no tape
            if isinstance(mean, Traced) and mean.row is not None and not (shape_of(cov) or tracer.has_draws):
                return cast(Gaussian, mean + Gaussian(0, cov))
            full = _full(tracer.exprs(mean), tracer.exprs(cov))
            return cast(Gaussian, Traced(tracer, draws.traced_normal(tracer, full[0], tracer.exprs(full[1]))))
        centre, matrix = _full(numbers(mean, "a mean"), numbers(cov, "a covariance"))
        root = (_root if matrix.size <= 1024 else _root.__wrapped__)(matrix.tobytes(), matrix.shape)
        self = Gaussian.of(centre, root.copy())
        self._given_cov = matrix if centre.shape else matrix.item()
        return self

    @staticmethod
    def of(mean: Any, root: Floats) -> "Gaussian":
        """From a mean and an [axis, anything] root, or the sigmas of independent axes, taken as they are."""
        self = object.__new__(Gaussian)
        self.shape = np.shape(mean)
        setattr(self, "sigmas" if root.ndim == 1 else "root", root)
        self.mean = mean if self.shape else float(mean)
        return self

    @functools.cached_property
    def root(self) -> Floats:
        assert self.sigmas is not None
        return np.diag(self.sigmas)[:, self.sigmas > 0]

    @property
    def cov(self) -> Any:
        given = self._given_cov
        return super().cov if given is None else np.diag(given) if np.ndim(given) == 1 else given

    @property
    def std(self) -> Any:
        return super().std if self.sigmas is None else self.sigmas.reshape(self.shape).copy()[()]

    @property
    def _factor(self) -> Floats:
        return self.root if self.sigmas is None else self.sigmas

    @property
    def _key(self) -> Hashable:
        """Equal for Gaussians that were made alike."""
        return self.shape, np.asarray(self.mean).tobytes(), self._factor.shape, self._factor.tobytes()

    def __repr__(self) -> str:
        with np.printoptions(threshold=40, linewidth=10**6):
            return " ".join(f"Gaussian(mean={self.mean}, cov={self.cov})".split("\n "))

    def marginal(self, axes: int | Sequence[int]) -> "Gaussian":
        """The distribution of some axes. A single number gives a scalar."""
        chosen = self._axes(axes)
        mean = np.ravel(self.mean)[chosen if np.iterable(axes) else chosen[0]]
        return Gaussian.of(mean, self._factor[chosen]).approximate(self.kind != "exact")

    def given(self, values: Mapping[int, float]) -> "Gaussian":
        """The distribution of the other axes, where each of these has its value."""
        known, rest = self._split(values)
        read = self.marginal(known)
        whitened, is_off, _, (used, unused) = read._whitened(numbers([*values.values()], "the values"))
        if is_off.any():
            raise InputError(f"{values} cannot occur, as the covariance is singular in that direction")
        mean = np.ravel(self.mean)[rest] + self.root[rest] @ used.T @ whitened[0]
        return Gaussian.of(mean, self.root[rest] @ unused.T).approximate(self.kind != "exact")

    def log_density(self, points: ArrayLike) -> Any:
        """At a point, or at each row. A singular Gaussian has its density along its own subspace."""
        array = numbers(points, "a point")
        whitened, is_off, volume, _ = self._whitened(array)
        found = -((whitened**2).sum(axis=1) + whitened.shape[1] * math.log(math.tau)) / 2 - volume
        return np.where(is_off, -np.inf, found).reshape(array.shape[: array.ndim - len(self.shape)])[()]

    def drawn(self, tracer: Tracer) -> Exprs:
        return draws.normal(tracer, tracer.exprs(self.mean), self._factor)

    def _whitened(self, points: Floats) -> tuple[Floats, Any, float, list[Floats]]:
        """Points as standard normals; which of them are impossible; the log of the volume that a unit cube
        maps to; and the directions among the root's columns that matter, and that do not.
        """
        if points.shape[points.ndim - len(self.shape) :] != self.shape:
            raise InputError(f"expected points of shape {self.shape}, but got an array of {points.shape}")
        points, mean, sigma = points.reshape(-1, self.dimension), np.ravel(self.mean), np.ravel(self.std)
        scale = np.where(sigma > 0, sigma, 1)
        left, sizes, right = np.linalg.svd(self.root / scale[:, None])
        rank = int((sizes > _ROUNDING * self.dimension).sum())
        span, gaps = left[:, :rank], (points - mean) / scale
        blur = _ROUNDING * self.dimension * (abs(points) + abs(mean)) / scale
        missed = abs(gaps - gaps @ span @ span.T) > blur + blur @ abs(span @ span.T) + _ROUNDING * (sigma > 0)
        lengths = scale if rank == len(scale) else np.diag(np.linalg.qr(scale[:, None] * span, mode="r"))
        volume = float(np.log(abs(lengths)).sum() + np.log(sizes[:rank]).sum())
        return gaps @ span / sizes[:rank], missed.any(axis=1), volume, np.split(right, [rank])

    def _spread(self) -> Floats:
        return self.root

    def _sample(self, n: int, rng: np.random.Generator) -> Any:
        z = rng.standard_normal((n, self._factor.shape[-1]))
        return self.mean + (z @ self.root.T if self.sigmas is None else z * self.sigmas).reshape(
            n, *self.shape
        )

    def _quantile(self, tail: float, upper: bool) -> Any:
        return self.mean + (1 - 2 * upper) * statistics.NormalDist().inv_cdf(tail) * self.std

    def _operate(self, ufunc: np.ufunc, inputs: tuple[Any, ...]) -> "Gaussian | None":
        places = [k for k, value in enumerate(inputs) if isinstance(value, Gaussian)]
        is_sum = ufunc in (np.add, np.subtract, np.negative, np.positive)
        is_product = ufunc in (np.multiply, np.matmul) or (ufunc is np.divide and places == [0])
        if not (is_sum or (is_product and len(places) == 1)):
            return None
        means = [x.mean if k in places else numbers(x, "an operand") for k, x in enumerate(inputs)]
        mean, columns = ufunc(*means), []
        for k in places:
            own = inputs[k]._over(np.shape(mean)) if is_sum else inputs[k]
            for column in own.root.T:
                operands = [0.0] * len(means) if is_sum else [*means]
                operands[k] = column.reshape(own.shape)
                columns.append(np.ravel(ufunc(*operands)))
        return Gaussian.of(mean, np.array(columns).reshape(len(columns), np.size(mean)).T)

    def _over(self, shape: Shape) -> "Gaussian":
        """A scalar that is added to a vector acts on each component independently."""
        if self.shape == shape:
            return self
        if self.dimension > 1:
            raise ValueError(f"a random vector of shape {self.shape} cannot be spread over {shape}")
        return Gaussian.of(np.broadcast_to(self.mean, shape), np.full(math.prod(shape), self.std))


@functools.lru_cache(maxsize=64)
def _root(cov: bytes, shape: Shape) -> Floats:
    """A chain of nodes makes the same few Gaussians again and again."""
    return root_of(np.frombuffer(cov).reshape(shape))


def _full(mean: Any, cov: Any) -> tuple[Any, Any]:
    """The mean in its whole shape, and the covariance as a matrix or as its diagonal."""
    shape = mean.shape or cov.shape[:1]
    size = math.prod(shape)
    if not size or cov.shape not in ((), (size,), (size, size)):
        raise InputError(f"a mean of shape {mean.shape} cannot have a covariance of shape {cov.shape}")
    return np.broadcast_to(mean, shape).copy(), cov if cov.ndim == 2 else np.full(size, cov)
