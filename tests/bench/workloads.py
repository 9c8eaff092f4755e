"""The benchmark problems: overlapping correlated clusters, a mask, and a starting model."""

from typing import NamedTuple

import torch


class Workload(NamedTuple):
    rows: int
    columns: int
    components: int
    missing: float  # share of the entries
    patterns: int | None  # None: every entry goes missing on its own
    dtype: torch.dtype
    covariance: str = "full"  # or "tied", "diag", "spherical"
    separation: float = 2  # of the means from their centre, in standard deviations

    @property
    def diagonal(self) -> bool:
        return self.covariance in ("diag", "spherical")

    @property
    def shares_patterns(self) -> bool:
        """Whether a pattern has enough rows to be worth a factorisation of its own."""
        return (self.patterns or 1 << self.columns) * 32 <= self.rows

    @property
    def bytes(self) -> int:
        return self.rows * self.columns * int(self.dtype.itemsize)


class Model(NamedTuple):
    weights: torch.Tensor  # K
    means: torch.Tensor  # K x D
    covariances: torch.Tensor  # K x D x D, or K x D where diagonal or spherical


WORKLOADS = {
    "panel": Workload(20_000, 5, 2, 0.10, None, torch.float64),
    "tall": Workload(10_000_000, 8, 4, 0.10, None, torch.float64),
    "survey": Workload(2_000_000, 32, 8, 0.30, 64, torch.float64),
    "ragged": Workload(1_000_000, 32, 8, 0.10, None, torch.float64),
    "half": Workload(200_000, 48, 4, 0.50, None, torch.float64),
    "wide": Workload(200_000, 128, 16, 0.05, None, torch.float32),
    "complete": Workload(2_000_000, 64, 32, 0.0, 1, torch.float32),
    "diagonal": Workload(1_000_000, 128, 1024, 0.0, 1, torch.float32, "diag"),
}

# How many times faster than the baseline an iteration must be, for each workload in turn.
REQUIRED_RATIO = {
    "cuda": dict(zip(WORKLOADS, (35, 12, 10, 22, 10, 8, 4, 2), strict=True)),
    "cpu": dict(zip(WORKLOADS, (8, 6, 4, 6, 4, 4, 2, 1), strict=True)),
}


def constrain(model: Model, covariance: str) -> Model:
    """Pools tied or spherical covariances, keeping their shape."""
    if covariance == "tied":
        pooled = (model.weights[:, None, None] * model.covariances).sum(0)
    elif covariance == "spherical":
        pooled = model.covariances.mean(1, keepdim=True)
    else:
        return model
    return model._replace(covariances=pooled.expand_as(model.covariances).contiguous())


def column_major(matrix: torch.Tensor) -> torch.Tensor:
    return matrix.T.contiguous().T


def generate(workload: Workload, device: str, seed: int = 0) -> tuple[torch.Tensor, Model]:
    """Row-major data with NaN for missing, and a start near the generating model."""
    torch.manual_seed(seed)
    n, d, k = workload.rows, workload.columns, workload.components
    like = {"device": device, "dtype": workload.dtype}
    means = workload.separation * torch.randn(k, d, **like) / d**0.5
    labels = torch.randint(k, (n,), device=device)
    data = torch.randn(n, d, **like)
    if workload.diagonal:
        covariances = 1 + 0.3 * torch.rand(k, d, **like)
        data *= covariances.sqrt()[labels]
    else:
        factors = torch.eye(d, **like) + torch.randn(d, d, **like) / (2 * d**0.5)
        factors = factors @ (torch.eye(d, **like) + torch.randn(k, d, d, **like) / d)
        covariances = factors @ factors.mT + 0.05 * torch.eye(d, **like)
        for c, factor in enumerate(torch.linalg.cholesky(covariances)):
            data[labels == c] = data[labels == c] @ factor.T
    data += means[labels]
    gone = torch.rand(workload.patterns or n, d, device=device) < workload.missing
    gone[gone.all(1), 0] = False
    if workload.patterns:
        gone = gone[torch.randint(workload.patterns, (n,), device=device)]
    data[gone] = torch.nan
    start = means + 0.5 * torch.randn(k, d, **like) / d**0.5
    model = Model(torch.full((k,), 1 / k, **like), start, 1.2 * covariances)
    return data, constrain(model, workload.covariance)
