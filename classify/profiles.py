"""A profile is one weight per feature, chosen so that all of a scenario's examples fit it well.

A text's fit is its unit TF-IDF vector times the profile. The profile comes from ridge regression
on the scenario's own examples alone, so scenarios do not push each other's fits down, and the cost
of fitting grows in step with the suite.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracegrade.classify.features import Feature, Term, features_of, pair_weight, terms_of
from tracegrade.classify.segments import Words

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_RIDGE = 0.5
_SMALL_SCENARIO = 4
"""With n examples a new prompt reaches about n / (n + this) of the fit that many would give.
Making up for it lets small and large scenarios share a threshold."""
_FLATTENING = 0.8
"""An exponent on a profile's weights, so that one prominent word does not decide alone."""
_USUAL_MASS = 30
_LONG_MASS = 120
_LENGTH_ALLOWANCE = 0.08
"""Unit length favours short texts. This exponent evens that out, up to the long mass. The unit of
both masses is one unknown feature."""
_LARGEST_SOLVE = 96
"""More examples are fitted in groups. That bounds the cubic cost, and OpenBLAS starts no threads
for a matrix this small. Products use `einsum`, which never calls BLAS."""
_CACHED_TERMS = 20_000
_CACHED_NUMBERS = 2_000_000


class _Vector(NamedTuple):
    columns: Indices
    values: Floats
    mass: float
    """The squared length, with the features that no example has."""


class Profiles:
    """The profiles of all scenarios, indexed by feature."""

    def __init__(self, scenarios: Sequence[Sequence[Words]]) -> None:
        self._count = len(scenarios)
        examples = [[terms_of(words) for words in scenario] for scenario in scenarios]
        self._learn_rarity([terms for scenario in examples for terms in scenario])
        vector = cache(self._vector)
        vectors = [[[*map(vector, terms)] for terms in scenario] for scenario in examples]
        fitted = [_fit(scenario) for scenario in vectors]
        longest = np.array([max(map(_mass, scenario), default=0) for scenario in vectors])
        self._expected_mass = np.maximum(2 * longest / self._unseen_idf**2, _LONG_MASS)

        columns = np.concatenate([profile.columns for profile in fitted])
        order = np.argsort(columns, kind="stable")
        owners = np.repeat(np.arange(self._count), [len(profile.columns) for profile in fitted])
        self._owners = owners[order]
        self._weights = np.concatenate([profile.weights for profile in fitted])[order]
        self._starts = np.searchsorted(columns[order], np.arange(len(self._columns) + 1)).tolist()
        capacity = min(_CACHED_TERMS, _CACHED_NUMBERS // self._count)
        self._row = lru_cache(capacity)(self._contribution)

    def fits(self, passages: Sequence[Words], padding: float = 0) -> Floats:
        """The fit of each passage (a row) to each scenario (a column). None may be empty.

        All but the first are diluted with `padding` unknown features.
        """
        rows: list[bytes] = []
        starts: list[int] = []
        unknown: list[float] = []
        for words in passages:
            unseen = padding if starts else 0.0
            starts.append(len(rows))
            for term in terms_of(words):
                # Most pairs are new, and would only push words out of the cache.
                if isinstance(term, tuple) and term not in self._columns:
                    unseen += pair_weight(term) ** 2
                else:
                    rows.append(self._row(term))
            unknown.append(unseen)
        sums = np.add.reduceat(np.frombuffer(b"".join(rows)).reshape(len(rows), -1), starts)
        masses = (sums[:, -1] / self._unseen_idf**2 + unknown).tolist()
        fits: Floats = sums[:, :-1] / [[self._unseen_idf * _length(mass)] for mass in masses]
        for row, mass in enumerate(masses):
            # Chance resemblance adds up in a text far longer than the examples, until all fit.
            if mass > _LONG_MASS:
                fits[row] *= np.sqrt(np.minimum(self._expected_mass / mass, 1))
        return fits

    def _learn_rarity(self, examples: list[list[Term]]) -> None:
        features = cache(features_of)
        counts: Counter[Feature] = Counter()
        for terms in examples:
            counts.update({feature: 1 for term in terms for feature, _ in features(term)}.keys())
        self._columns = {feature: column for column, feature in enumerate(counts)}
        self._unseen_idf = 1 + math.log(len(examples) + 1)
        self._idf = [self._unseen_idf - math.log(count + 1) for count in counts.values()]

    def _vector(self, term: Term) -> _Vector:
        columns, values, mass = [], [], 0.0
        for feature, weight in features_of(term):
            column = self._columns.get(feature)
            # What no example has still lengthens the vector: it is the sign of another subject.
            value = weight * (self._unseen_idf if column is None else self._idf[column])
            mass += value**2
            if column is not None:
                columns.append(column)
                values.append(value)
        return _Vector(np.array(columns, np.intp), np.array(values, np.float64), mass)

    def _contribution(self, term: Term) -> bytes:
        """What a term adds to each scenario's fit, and its mass. Bytes join faster than arrays."""
        vector = self._vector(term)
        row = np.zeros(self._count + 1)
        for column, value in zip(vector.columns.tolist(), vector.values.tolist(), strict=True):
            entries = slice(self._starts[column], self._starts[column + 1])
            row[self._owners[entries]] += value * self._weights[entries]
        row[-1] = vector.mass
        return row.tobytes()


def _mass(terms: list[_Vector]) -> float:
    return sum(term.mass for term in terms)


def _length(mass: float) -> float:
    return math.sqrt(mass) / math.pow(min(mass, _LONG_MASS) / _USUAL_MASS, _LENGTH_ALLOWANCE)


class _Profile(NamedTuple):
    columns: Indices
    weights: Floats


def _fit(examples: list[list[_Vector]]) -> _Profile:
    if not examples:
        return _Profile(np.empty(0, np.intp), np.empty(0))
    count = math.ceil(len(examples) / _LARGEST_SOLVE)
    groups = [_fit_group(examples[first::count]) for first in range(count)]
    columns, weights = map(np.concatenate, zip(*groups, strict=True))
    distinct, places = np.unique(columns, return_inverse=True)
    return _Profile(distinct, np.bincount(places, weights) / count)


def _fit_group(examples: list[list[_Vector]]) -> _Profile:
    size = len(examples)
    terms = [term for example in examples for term in example]
    columns, places = np.unique(np.concatenate([t.columns for t in terms]), return_inverse=True)
    rows = np.repeat(np.arange(size), [sum(len(t.columns) for t in e) for e in examples])
    matrix = np.zeros((size, len(columns)))
    np.add.at(matrix, (rows, places), np.concatenate([term.values for term in terms]))
    matrix /= np.sqrt([[_mass(example)] for example in examples])

    similarity = np.einsum("if,jf->ij", matrix, matrix)
    shares = np.linalg.solve(similarity + _RIDGE * np.eye(size), np.ones(size))
    scale = 1 + _SMALL_SCENARIO / size
    return _Profile(columns, _flattened(np.einsum("i,if->f", shares, matrix)) * scale)


def _flattened(weights: Floats) -> Floats:
    """Scaled so that a text in the profile's own direction keeps its fit."""
    flat = np.sign(weights) * np.abs(weights) ** _FLATTENING
    return flat * float((weights * weights).sum() / (flat * weights).sum())
