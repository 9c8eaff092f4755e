"""Runs scikit-learn's tests of GaussianMixture, from its installed package, on our class.

docs/python.md ties each test that does not run as written to a deliberate difference.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gpuem
import numpy as np
import pytest

theirs = pytest.importorskip("sklearn.mixture.tests.test_gaussian_mixture")

LEFT_OUT = {
    # These call its private functions.
    "test_suffstat_sk_full",
    "test_suffstat_sk_tied",
    "test_suffstat_sk_diag",
    "test_gaussian_suffstat_sk_spherical",
    "test_compute_log_det_cholesky",
    "test_gaussian_mixture_log_probabilities",
    "test_gaussian_mixture_precisions_init",
    "test_gaussian_mixture_all_init_does_not_estimate_gaussian_parameters",
    # These ask for behaviour that differs on purpose.
    "test_gaussian_mixture_array_api_compliance",
    "test_gaussian_mixture_raises_where_array_api_not_implemented",
    "test_regularisation",
}

# What our messages must say, in turn, where a test expects its own wording.
MESSAGES = {
    "test_check_weights": ["rank 2", "sum to", "sum to"],
    "test_check_means": ["means.*2 x 2"],
    "test_check_precisions": ["must be", "positive"] * 4,
    "test_gaussian_mixture_predict_predict_proba": ["not fitted"] * 4,
    "test_gaussian_mixture_fit_convergence_warning": ["converge"] * 4,
    "test_score": ["not fitted"],
    "test_score_samples": ["not fitted"],
    "test_sample": ["not fitted", "n_samples"] * 4,
}

# For the tests that rest on a default, or on the meaning of an argument, that differs here.
CONSTRUCTORS: dict[str, Callable[..., gpuem.GaussianMixture]] = {
    "test_warm_start": partial(gpuem.GaussianMixture, accelerate=False),
    "test_multiple_init": partial(gpuem.GaussianMixture, n_init=1),
    # Its tolerance bounds a step's gain for a row. Our default stops later than that on its data.
    "test_monotonic_likelihood": lambda tol, **rest: gpuem.GaussianMixture(**rest),
}

globals().update(
    (name, test)
    for name, test in vars(theirs).items()
    if name.startswith("test_") and name not in LEFT_OUT
)
pytestmark = pytest.mark.filterwarnings("ignore::gpuem.FitWarning")


@pytest.fixture(autouse=True)
def substitute(monkeypatch: pytest.MonkeyPatch, request: pytest.FixtureRequest) -> None:
    for name in ("GaussianMixture", "NotFittedError", "ConvergenceWarning"):
        monkeypatch.setattr(theirs, name, getattr(gpuem, name))
    if request.node.originalname in CONSTRUCTORS:
        monkeypatch.setattr(theirs, "GaussianMixture", CONSTRUCTORS[request.node.originalname])
    if request.node.originalname in MESSAGES:
        messages = iter(MESSAGES[request.node.originalname])

        def reworded(expect: Callable[..., Any]) -> Callable[..., Any]:
            return lambda kind, match: expect(kind, match=next(messages))

        checks = SimpleNamespace(raises=reworded(pytest.raises), warns=reworded(pytest.warns))
        monkeypatch.setattr(theirs, "pytest", checks)


# These two have the defaults of scikit-learn's own fixtures.
@pytest.fixture
def global_dtype() -> type:
    return np.float64


@pytest.fixture
def global_random_seed() -> int:
    return 42


def test_each_exception_is_documented() -> None:
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    for name in sorted(LEFT_OUT | CONSTRUCTORS.keys() | MESSAGES.keys()):
        assert hasattr(theirs, name)
        assert f"`{name}`" in page
