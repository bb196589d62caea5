"""Interleaved measurements, and the table that they end up in."""

import statistics
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

HEADER = "| Work | Portent | Best peer | Ratio | Others |\n|---|---|---|---|---|"


@dataclass
class Run:
    scratch: Path
    rounds: int
    ik: Path | None
    target: str | None


def interleave(contenders: Mapping[str, Callable[[], float]], rounds: int, warm_up: bool = True) -> dict[str, float]:
    """Each contender's median. They take turns, after an unmeasured turn each to warm up."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + warm_up):
        for name, measure in contenders.items():
            samples[name].append(measure())
    for name, values in samples.items():
        print(f"  {name}: {' '.join(map(figure, values[-rounds:]))}", file=sys.stderr)
    return {name: statistics.median(values[-rounds:]) for name, values in samples.items()}


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def compare(work: str, medians: Mapping[str, float], higher_is_better: bool = True) -> None:
    """Prints a row. A ratio above 1 is in Portent's favour."""
    ours = medians["Portent"]
    peers = sorted((name for name in medians if name != "Portent"), key=medians.__getitem__, reverse=higher_is_better)
    if not peers:
        return note(work, ours)
    ratio = ours / medians[peers[0]] if higher_is_better else medians[peers[0]] / ours
    best, *others = (f"{name} {figure(medians[name])}" for name in peers)
    print(f"| {work} | {figure(ours)} | {best} | {ratio:.2f}x | {', '.join(others)} |", flush=True)


def note(work: str, value: float) -> None:
    print(f"| {work} | {figure(value)} | | | |", flush=True)
