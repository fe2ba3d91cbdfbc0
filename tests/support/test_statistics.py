import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from fleetvet.support.statistics import describe, to_places

readings = st.floats(-1e6, 1e6, width=32) | st.just(np.nan)


@given(arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=readings))
def test_agrees_with_pandas(values):
    frame = pd.DataFrame(values.T)
    ours = describe(values.copy(), ["count", "mean", "std", "min", "max", "p1", "p50", "p95"]).T
    np.testing.assert_allclose(ours[:3], [frame.count(), frame.mean(), frame.std()], rtol=1e-9, atol=1e-8)
    np.testing.assert_array_equal(ours[3:], [frame.min(), frame.max(), *map(frame.quantile, (0.01, 0.5, 0.95))])


@given(st.floats(allow_nan=False) | st.integers(-(10**7), 10**7).map(lambda n: n / 10**5), st.integers(1, 8))
def test_rounding_is_pythons(value, places):
    expected = float(f"{value:.{places}g}") if abs(value) < 1 else round(value, places)
    assert to_places(np.array([value]), places)[0] == expected
