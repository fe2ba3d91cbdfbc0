"""The matrix against a plain dense array."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fleetvet.model import matrix as module
from fleetvet.model.matrix import Cells, Filling, matrix_of
from fleetvet.support.errors import InputError


@pytest.mark.parametrize("seed", range(60))
def test_every_view_equals_the_dense_arrays(seed, monkeypatch):
    monkeypatch.setattr(module, "CHUNK_CELLS", 17)
    chance = np.random.default_rng(seed)
    nodes, keys = chance.integers(1, 30, 2)
    has = chance.random((nodes, keys)) < chance.choice([0, 0.05, 0.2, 0.6, 1], keys)
    dense, origins = np.where(has, chance.normal(size=has.shape), np.nan), chance.integers(1, 9, has.shape, np.uint16)
    cells = Cells(*np.nonzero(has), dense[has], origins[has])
    replaced = cells._replace(values=cells.values + 1).at(chance.random(has.sum()) < 0.3)
    matrix = matrix_of(nodes, has.sum(axis=0), [replaced, cells.at(chance.permutation(has.sum()))])
    kept = chance.random(keys) < 0.8
    matrix, dense, origins, has = matrix.only_columns(kept), dense[:, kept], origins[:, kept], has[:, kept]
    columns, chosen = np.flatnonzero(chance.random(kept.sum()) < chance.random()), chance.random(nodes) < 0.7
    chosen[0] = True
    rows = np.flatnonzero(chosen)

    assert_array_equal(matrix.by_key(columns), dense[:, columns].T)
    assert_array_equal(matrix.by_key(columns[::-1], rows[::-1]), dense[np.ix_(rows[::-1], columns[::-1])].T)
    assert_array_equal(matrix.holders(rows), has[rows].sum(axis=0))
    assert_array_equal(matrix.first_holders(rows), [[*rows[own], nodes][0] for own in has[rows].T])
    assert_array_equal(matrix.has_any(columns), has[:, columns].any(axis=1))
    for packed, column in zip(matrix.packed(columns, chosen), columns, strict=True):
        assert_array_equal(packed[~np.isnan(packed)], dense[has[:, column] & chosen, column])
    assert list(matrix.cells(columns).positions()) == [(r, c) for r, c in np.argwhere(has).tolist() if c in columns]
    expected = [(row, column, dense[row, column], origins[row, column]) for row, column in np.argwhere(has)]
    assert sorted(cell for chunk in matrix.chunks() for cell in zip(*chunk, strict=True)) == expected
    assert [(*it[:2], *matrix.cell(*it[:2])) for it in expected] == expected
    assert all(np.isnan(matrix.cell(row, column)[0]) for row, column in np.argwhere(~has))


def test_an_array_past_the_limit_is_refused_before_it_is_made():
    matrix = Filling(100_000, np.ones(100_000, dtype=int)).done()
    with pytest.raises(InputError, match="exceed the limit of 1,000,000,000 cells"):
        matrix.by_key(range(100_000))
