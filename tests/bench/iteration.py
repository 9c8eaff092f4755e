"""Times one iteration of libgpuem beside the baseline's, in one process.

An iteration's time is the difference between a long and a short fit. The rest of the short fit is
set-up.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gpuem
import torch
import torch_em
from settings import Settings
from timing import median_seconds
from torch import Tensor
from workloads import Model, Workload, column_major

TOLERANCE = {torch.float64: 1e-10, torch.float32: 1e-4}

Fit = Callable[[int], gpuem.GaussianMixture]


class Comparison(NamedTuple):
    baseline: float  # seconds, like the next two
    iteration: float
    setup: float
    error: float  # of one step, against the baseline in f64
    accurate: bool

    @property
    def ratio(self) -> float:
        return self.baseline / self.iteration


def exposed(tensor: Tensor) -> Any:
    """The tensor's memory, in a form that gpuem reads and writes in place."""
    return tensor if tensor.is_cuda else tensor.numpy()


def compact(covariances: Tensor, covariance: str) -> Tensor:
    """The baseline's covariances or precisions, in scikit-learn's shape."""
    if covariance == "tied":
        return covariances[0]
    return covariances[:, 0] if covariance == "spherical" else covariances


def plain_fit(workload: Workload, data: Tensor, start: Model) -> Fit:
    """A function that runs a given number of plain iterations from the start."""
    weights, means, covariances = (part.double() for part in start)
    precisions = 1 / covariances if workload.diagonal else covariances.inverse()
    mixture = partial(
        gpuem.GaussianMixture,
        workload.components,
        covariance_type=workload.covariance,
        device=data.device.type,
        tol=0,
        accelerate=False,
        n_init=1,
        weights_init=(weights / weights.sum()).cpu().numpy(),
        means_init=means.cpu().numpy(),
        precisions_init=compact(precisions, workload.covariance).cpu().numpy(),
    )
    rows = exposed(data)
    return lambda count: mixture(max_iter=count).fit(rows)


def iteration_and_setup(fit: Fit, device: str) -> tuple[float, float]:
    """The long fit grows until it dwarfs the short one, lest noise in set-up pass for speed."""
    short, count = median_seconds(partial(fit, 1), device), 6
    while (long := median_seconds(partial(fit, count), device)) < 5 * short:
        count *= 3
        if count > 50_000:
            raise RuntimeError("the time of a fit does not grow with its iterations")
    if fit(count).n_iter_ != count:
        raise RuntimeError(f"the fit did not run all {count} iterations")
    iteration = (long - short) / (count - 1)
    return iteration, short - iteration


def exact_step(workload: Workload, data: Tensor, start: Model) -> Model:
    """The baseline's step in f64. Statistics add up, so only a slice is widened at a time."""

    def accumulate(model: Model) -> torch_em.Statistics:
        parts = [
            next(torch_em.formulations(workload, rows.double(), compiled=False))(model)
            for rows in data.split(2**25 // workload.columns)
        ]
        loglik, mass, first, second = map(sum, zip(*parts, strict=True))
        return loglik, mass, first, second

    widened = Model(*(part.double() for part in start))
    return torch_em.step(accumulate, widened, workload.covariance)[0]


def one_step_error(workload: Workload, data: Tensor, start: Model, fit: Fit) -> float:
    ours, exact = fit(1), exact_step(workload, data, start)
    errors = [
        torch.as_tensor(ours.weights_) / exact.weights.cpu() - 1,
        torch.as_tensor(ours.means_) - exact.means.cpu(),
        torch.as_tensor(ours.covariances_) - compact(exact.covariances, workload.covariance).cpu(),
    ]
    return float(torch.cat([error.ravel() for error in errors]).abs().max())


def baseline_seconds(workload: Workload, data: Tensor, start: Model, settings: Settings) -> float:
    device = settings.device
    repeats = 25 if workload.rows < 50_000 and device == "cuda" else 3
    return min(
        median_seconds(partial(torch_em.step, each, start, workload.covariance), device, repeats)
        for each in torch_em.formulations(workload, data, settings.compiled)
    )


def compare(
    workload: Workload, data: Tensor, start: Model, settings: Settings, by_column: bool = False
) -> Comparison:
    """`by_column` gives libgpuem a column-major copy. The baseline keeps its best layout."""
    baseline = baseline_seconds(workload, data, start, settings)
    fit = plain_fit(workload, column_major(data) if by_column else data, start)
    error = one_step_error(workload, data, start, fit)
    iteration, setup = iteration_and_setup(fit, settings.device)
    return Comparison(baseline, iteration, setup, error, error <= TOLERANCE[workload.dtype])
