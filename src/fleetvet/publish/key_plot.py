"""The picture that a flow run carries: the verdicts, and how far each device is behind in each benchmark."""

import io
from base64 import b64encode
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fleetvet.publish.results import Results
from fleetvet.records import VERDICTS, Finding
from fleetvet.support.arrays import Floats

MOST_ROWS = 12

# Drawn at twice the size and then reduced, since Pillow does not smooth shapes.
_WIDTH, _MARGIN, _LEFT, _TOP, _ROW = 1800, 40, 600, 230, 64
_RIGHT = _WIDTH - 2 * _MARGIN
_INK, _FAINT = "#1c2430", "#e3e7ec"
_COLOURS = {"fail": "#b42318", "unknown": "#6941c6", "warn": "#d98e04", "pass": "#9fb4c4"}
_LEAST_SHOWN = -0.05


@dataclass
class _Row:
    scores: list[Floats] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def key_plot_markdown(results: Results) -> str:
    """An image with its caption. It needs no file and no server."""
    rows = _rows(results)
    shown = dict(list(rows.items())[:MOST_ROWS])
    image = Image.new("RGB", (_WIDTH, _TOP + (_ROW * len(shown) + 110 if shown else 0)), "white")
    draw = ImageDraw.Draw(image)
    _draw_verdicts(draw, results)
    caption = f"{results.verdicts.headline}."
    if shown:
        _draw_losses(draw, shown)
        caption += (
            " A tick is a device's typical loss of speed; a cross is a loss that fails, a triangle one that warns."
        )
    if len(rows) > len(shown):
        caption += f" These are the {len(shown)} of {len(rows)} benchmarks with the most findings."
    png = io.BytesIO()
    image.reduce(2).save(png, "PNG")
    return f"![Verdicts and losses](data:image/png;base64,{b64encode(png.getvalue()).decode()})\n\n{caption}\n"


def _rows(results: Results) -> dict[tuple[str, str], _Row]:
    """By benchmark and part, those with the most findings first."""
    scores, rows = results.diagnosis.scores, defaultdict[tuple[str, str], _Row](_Row)
    for subject, span in zip(scores.subjects, scores.spans, strict=True):
        if subject.reference:
            rows[subject.benchmark, subject.part].scores.append(scores.score[span])
    for item in results.verdicts.all_findings():
        if item.severity in ("fail", "warn") and not item.waiver and item.loss and item.benchmark and item.part:
            rows[item.benchmark.partition("/")[0], item.part].findings.append(item)
    return dict(sorted(rows.items(), key=lambda item: (-len(item[1].findings), item[0])))


def _draw_verdicts(draw: ImageDraw.ImageDraw, results: Results) -> None:
    counts, font = Counter(results.verdicts.verdict.values()), ImageFont.load_default(28)
    draw.text((_MARGIN, 30), results.verdicts.headline, _INK, ImageFont.load_default(42))
    left = float(_MARGIN)
    for number, verdict in enumerate(filter(counts.get, VERDICTS)):
        right = left + (_RIGHT - _MARGIN) * counts[verdict] / counts.total()
        draw.rectangle((left, 104, right, 136), _COLOURS[verdict])
        key = _MARGIN + 280 * number
        draw.rectangle((key, 160, key + 22, 182), _COLOURS[verdict])
        draw.text((key + 34, 171), f"{counts[verdict]:,} {verdict}", _INK, font, "lm")
        left = right


def _draw_losses(draw: ImageDraw.ImageDraw, rows: dict[tuple[str, str], _Row]) -> None:
    font, bottom = ImageFont.load_default(26), _TOP + _ROW * len(rows)
    worst = max((finding.loss or 0 for row in rows.values() for finding in row.findings), default=0)
    most_percent = int(np.clip(10 * np.ceil(10 * worst), 10, 100))

    def to_pixels(losses: Floats | list[float]) -> list[int]:
        """The distinct x positions of the losses, so that 10,000 nodes cost no more to draw than 100."""
        places = np.interp(losses, (_LEAST_SHOWN, most_percent / 100), (_LEFT, _RIGHT))
        return list(np.unique(places.astype(int)).tolist())

    for percent in range(0, most_percent + 1, 5 if most_percent <= 30 else 10):
        (x,) = to_pixels([percent / 100])
        draw.line((x, _TOP, x, bottom), _FAINT, 2)
        draw.text((x, bottom + 12), f"{percent}%", _INK, font, "ma")
    draw.text(((_LEFT + _RIGHT) / 2, bottom + 56), "speed lost against peers or baseline", _INK, font, "ma")
    for number, (names, row) in enumerate(rows.items()):
        y, label = _TOP + _ROW * number + _ROW // 2, " ".join(": ".join(dict.fromkeys(names)).split())
        draw.text((_LEFT - 24, y), label if len(label) <= 40 else f"{label[:37]}...", _INK, font, "rm")
        for x in to_pixels(np.concatenate([np.empty(0), *row.scores])):
            draw.line((x, y - 12, x, y + 12), _COLOURS["pass"], 3)
        for x in to_pixels([finding.loss or 0 for finding in row.findings if finding.severity == "warn"]):
            draw.regular_polygon((x, y + 3, 15), 3, fill=_COLOURS["warn"], outline="white")
        for x in to_pixels([finding.loss or 0 for finding in row.findings if finding.severity == "fail"]):
            draw.line((x - 10, y - 10, x + 10, y + 10), _COLOURS["fail"], 5)
            draw.line((x - 10, y + 10, x + 10, y - 10), _COLOURS["fail"], 5)
