"""What is normal for each series: a centre and a spread that a fifth of bad nodes cannot move far.

Values are in "badness": their logarithm, signed so that more is worse. A difference in badness is a relative loss.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from fleetvet.diagnose.blocks import BLOCK_CELLS
from fleetvet.support.arrays import Flags, Floats, Indices
from fleetvet.support.statistics import count, median, quantile

Badness = npt.NDArray[Any]  # float32 where it is large: seven digits are plenty, and sorting takes half the time

LEAST_SPREAD = 0.001
TOTAL_LOSS = 14.0  # a millionth of the speed; stands for a reading of zero or below
_MAD_TO_SIGMA = 1.4826
_SIGMAS_TO_P85 = 1.0364
_ENOUGH_TO_TRIM = 20
STEP_MARGIN = 1.4  # between one step and two; in logarithms a step down is longer than a step up


@dataclass(frozen=True)
class Normal:
    """What healthy nodes read. Each array has one item per series."""

    centre: Badness
    spread: Floats
    step: Floats  # of a coarse reading: a loss this large may be rounding alone
    samples: Floats  # how many readings the spread rests on (with few, a loss must be further out); inf if assumed


def badness(values: Floats, signs: Floats) -> Badness:
    """Convert values [series, node] to badness. A series becomes NaN unless most of its readings are positive."""
    with np.errstate(all="ignore"):
        logs = np.log(values, dtype=np.float32)
    logs *= signs[:, None].astype(np.float32)
    if (values <= 0).any():
        logs[values <= 0] = np.nan
        sound = 2 * count(logs) > count(values)
        logs = np.where(is_dead(values, signs), median(logs)[:, None] + np.float32(TOTAL_LOSS), logs).astype(np.float32)
        logs[~sound] = np.nan
    return logs


def is_dead(values: Floats, signs: Floats) -> Flags:
    """A speed of zero is a total loss, as is the -1 that tools write on failure. A time of zero is only too short."""
    return np.asarray((values < 0) | ((values == 0) & (signs[:, None] < 0)))


def value_of(bad: Any, signs: Any) -> Any:
    return np.exp(np.asarray(bad, dtype=np.float64) * signs)


def as_share(loss: Any) -> Any:
    """The share of the speed that is lost."""
    return -np.expm1(-loss)


def as_loss(share: float) -> float:
    return float(-np.log1p(-share))


def learn(bad: Badness, decimal_steps: Floats, metrics: list[Indices]) -> Normal:
    """Each device slot has its own centre, since the far socket is always slower. A metric's slots share a spread."""
    blocks = np.array_split(bad, min(len(bad), 1 + bad.size // BLOCK_CELLS))
    low, middle, high = np.concatenate([_quantiles(block, 0.05, 0.5, 0.7) for block in blocks], axis=1)
    centre = middle.astype(np.float32)
    spread, samples = np.empty((2, len(bad)))
    for width in {len(slots) for slots in metrics}:
        alike = np.array([slots for slots in metrics if len(slots) == width])
        for block in np.array_split(alike, min(len(alike), 1 + alike.size * bad.shape[1] // BLOCK_CELLS)):
            spreads, counts = robust_spread((bad[block] - centre[block][:, :, None]).reshape(len(block), -1))
            spread[block], samples[block] = spreads[:, None], counts[:, None] - width
    # Where most nodes read the very same, the nearest other common reading shows the step.
    beside = np.maximum(centre - low, high - centre)
    step = STEP_MARGIN * np.maximum(decimal_steps, np.where(spread == 0, beside, 0))
    # Rounding also hides a spread that is smaller than the step.
    return Normal(centre, np.maximum(spread, np.maximum(step / 8, LEAST_SPREAD)), step, np.maximum(samples, 1))


def _quantiles(bad: Badness, *shares: float) -> Floats:
    """[share, series]"""
    ordered = np.sort(bad, axis=1)
    nodes = count(ordered)
    return np.array([quantile(ordered, nodes, share) for share in shares])


def robust_spread(offsets: Badness) -> tuple[Floats, Indices]:
    """For each row of offsets from a centre: the standard deviation without outliers, and the number of offsets."""
    distances = np.abs(offsets)
    distances.sort(axis=-1)
    counts = count(distances)
    rough = _MAD_TO_SIGMA * quantile(distances, counts, 0.5)
    # A fifth of bad nodes widens that by a third, so it is taken again without them.
    near = np.count_nonzero(distances <= (4 * rough[..., None]).astype(distances.dtype), axis=-1)
    spread = _MAD_TO_SIGMA * quantile(distances, np.where(counts >= _ENOUGH_TO_TRIM, near, counts), 0.5)
    # Healthy chips have a top speed and a tail of slower ones, so a loss must also stand out from that slow side.
    sample = np.sort(offsets[..., :: offsets.shape[-1] // 1024 | 1], axis=-1)
    near = np.count_nonzero(sample <= 5 * spread[..., None], axis=-1)
    slow_side = (quantile(sample, near, 0.85) - quantile(sample, near, 0.5)) / _SIGMAS_TO_P85
    return np.where(counts >= _ENOUGH_TO_TRIM, np.fmax(spread, slow_side), spread), counts


def decimal_step(values: Floats) -> Floats:
    """The last printed digit, relative to the value: 0.2 where the readings are 0.005 and 0.006."""
    sample = np.abs(values[:, :: max(1, values.shape[1] // 16)])
    with np.errstate(all="ignore"):
        size = median(sample)
        step = np.zeros(len(values))
        for digits in (3, 2, 1, 0):
            unit = np.minimum(10.0 ** (np.floor(np.log10(size)) - digits), 1)  # 100 is not taken for 1e2
            multiples = sample / unit[:, None]
            step = np.where((np.abs(multiples - np.rint(multiples)) > 1e-6).any(axis=1), step, unit / size)
    return np.nan_to_num(np.log1p(step), posinf=0)


def lower_median(array: Badness) -> Badness:
    """The median over the first axis, rounded down to an item, so that one high value of two cannot raise it."""
    ordered = np.ascontiguousarray(array.T) if len(array) > 1 else array.T.copy()
    ordered.sort(axis=-1)
    return np.take_along_axis(ordered, (np.maximum(count(ordered) - 1, 0) // 2)[:, None], axis=-1)[:, 0]


def doubt(samples: Floats | float) -> Floats:
    """The factor that widens a spread estimated from few samples, as Student's t widens the normal distribution."""
    return np.asarray(1 + 6 / np.maximum(samples, 1))
