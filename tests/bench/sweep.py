"""The table of the sweep for cliffs: shapes around and between the workloads."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from iteration import compare
from report import Row, Table, ms
from settings import Settings
from timing import Hardware
from torch import Tensor, float32, float64
from workloads import REQUIRED_RATIO, WORKLOADS, Model, Workload, generate

LEGEND = """\
Milliseconds for one EM iteration. A point must reach half the ratio that is required of its nearest
workload, or come within 3 times its floor, and keep that workload's limits on the error."""


class Point(NamedTuple):
    nearest: str
    workload: Workload
    by_column: bool


def near(name: str, rows: int, by_column: bool = False, **changes: Any) -> Point:
    return Point(name, WORKLOADS[name]._replace(rows=rows, **changes), by_column)


# The rows keep the baseline's iteration to tens of milliseconds on a large GPU.
POINTS = {
    "d1": near("tall", 10_000_000, columns=1, missing=0.0, patterns=1),
    "d2": near("tall", 10_000_000, columns=2),
    "d3": near("tall", 5_000_000, columns=3),
    "d9": near("tall", 3_000_000, columns=9),
    "d13": near("tall", 2_000_000, columns=13),
    "d17": near("ragged", 500_000, columns=17),
    "d33": near("ragged", 500_000, columns=33),
    "d65": near("ragged", 200_000, columns=65),
    "d100": near("complete", 500_000, columns=100, components=16),
    "d129": near("wide", 100_000, columns=129),
    "d257": near("wide", 50_000, columns=257, components=4, missing=0.03),
    "d512": near("complete", 100_000, columns=512, components=2),
    "k1": near("ragged", 1_000_000, components=1),
    "k3": near("survey", 2_000_000, components=3),
    "k9": near("tall", 3_000_000, components=9),
    "k33": near("ragged", 100_000, components=33),
    "k64": near("tall", 1_000_000, components=64),
    "k256": near("complete", 500_000, columns=16, components=256),
    "missing0": near("survey", 1_000_000, missing=0.0, patterns=1),
    "missing1": near("ragged", 1_000_000, missing=0.01),
    "missing30": near("ragged", 200_000, missing=0.3),
    "missing60": near("tall", 3_000_000, missing=0.6),
    "missing70": near("half", 100_000, missing=0.7),
    "missing90": near("half", 50_000, missing=0.9),
    "patterns4": near("survey", 1_000_000, patterns=4),
    "patterns1000": near("survey", 500_000, patterns=1000, components=4),
    "patterns20000": near("ragged", 500_000, patterns=20_000),
    "tall-f32": near("tall", 5_000_000, dtype=float32),
    "survey-f32": near("survey", 1_000_000, dtype=float32),
    "ragged-f32": near("ragged", 500_000, dtype=float32),
    "wide-f64": near("wide", 100_000, dtype=float64),
    "complete-f64": near("complete", 500_000, dtype=float64),
    "tall-columns": near("tall", 5_000_000, by_column=True),
    "ragged-columns": near("ragged", 500_000, by_column=True),
    "tied": near("complete", 500_000, covariance="tied"),
    "tied-gaps": near("ragged", 500_000, covariance="tied"),
    "diag-f64": near("diagonal", 500_000, columns=64, components=256, dtype=float64),
    "diag-gaps": near("diagonal", 2_000_000, columns=32, components=8, missing=0.1, patterns=None),
    "diag-k20": near("diagonal", 1_000_000, columns=100, components=20, dtype=float64),
    "diag-k64": near("diagonal", 1_000_000, columns=64, components=64),
    "diag-apart": near("diagonal", 1_000_000, separation=45),
    "spherical": near("diagonal", 500_000, components=256, covariance="spherical"),
    "spherical-gaps": near(
        "diagonal", 500_000, components=64, missing=0.3, patterns=None, covariance="spherical"
    ),
}
MASKED = near("survey", 2_000_000, components=4)


def read_mask(path: Path) -> Tensor:
    """Where a CSV with a header has no number. Rows without any take no part in a fit, and go."""
    gone = np.isnan(np.genfromtxt(path, delimiter=",", skip_header=1, ndmin=2))
    return torch.as_tensor(gone[~gone.all(axis=1)])


def generate_masked(path: Path, settings: Settings) -> tuple[Workload, Tensor, Model]:
    """Generated values under the file's mask, repeated. Real values could collapse a component."""
    gone = read_mask(path).to(settings.device)
    workload = settings.sized(MASKED.workload)._replace(columns=gone.shape[1], missing=0.0)
    data, start = generate(workload, settings.device, settings.seed)
    order = torch.randperm(len(gone), device=data.device)  # so that a part stands for the whole
    data[gone[order.repeat(len(data) // len(gone) + 1)[: len(data)]]] = torch.nan
    missing, patterns = float(gone.double().mean()), len(gone.unique(dim=0))
    return workload._replace(missing=missing, patterns=patterns), data, start


def shape(workload: Workload, by_column: bool) -> list[str]:
    precision = "f64" if workload.dtype == float64 else "f32"
    return [
        f"{workload.rows:,}",
        str(workload.columns),
        str(workload.components),
        f"{workload.missing:.0%}",
        str(workload.patterns or "any"),
        f"{workload.covariance} {precision}{' by column' * by_column}",
    ]


def judge(point: Point, data: Tensor, start: Model, settings: Settings, hardware: Hardware) -> Row:
    result = compare(point.workload, data, start, settings, point.by_column)
    required = REQUIRED_RATIO[settings.device][point.nearest] / 2
    floor = hardware.floor(point.workload)
    cells = [
        *shape(point.workload, point.by_column),
        ms(result.baseline),
        ms(result.iteration),
        f"{result.ratio:.1f}",
        f"{required:g} ({point.nearest})",
        ms(floor),
        ms(result.setup),
        f"{result.error:.0e}",
    ]
    cliff = result.ratio < required and result.iteration > 3 * floor
    return Row(cells, ["cliff"] * cliff + ["inexact"] * (not result.accurate))


def measure(point: Point, settings: Settings, hardware: Hardware) -> list[Row]:
    workload = settings.sized(point.workload)
    data, start = generate(workload, settings.device, settings.seed)
    return [judge(point._replace(workload=workload), data, start, settings, hardware)]


def measure_masked(path: Path, settings: Settings, hardware: Hardware) -> list[Row]:
    workload, data, start = generate_masked(path, settings)
    return [judge(MASKED._replace(workload=workload), data, start, settings, hardware)]


def table(settings: Settings, hardware: Hardware, mask: Path | None) -> Table:
    columns = ["Rows", "D", "K", "Missing", "Patterns", "Type"]
    columns += ["Baseline", "gpuem", "Ratio", "Required", "Floor", "Set-up", "Error"]
    jobs = {name: partial(measure, point, settings, hardware) for name, point in POINTS.items()}
    if mask:
        jobs["mask"] = partial(measure_masked, mask, settings, hardware)
    return Table("Sweep", LEGEND, columns, jobs)
