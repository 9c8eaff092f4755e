"""The table of whole analyses of the panel workload: a fit, its bootstrap, and the choice of K."""

from collections.abc import Callable
from contextlib import ExitStack
from ctypes import byref, c_double, c_int32, c_int64, c_void_p
from functools import partial

from calls import prepare
from gpuem import _fit_report, _handle, _invoke, _struct
from report import Row, Table, ms
from settings import Settings
from timing import median_seconds
from workloads import WORKLOADS, generate

LEGEND = """\
Milliseconds with default options, on prepared data. On a GPU, the bootstrap and the choice of K may
each take a second."""

PANEL, REPLICATES, MOST_COMPONENTS, BIC = WORKLOADS["panel"], 1000, 8, 0

_bootstrap_info = _struct("bootstrap_info", replicates=c_int64, failures=c_int64, cancelled=c_int32)
_candidate = _struct(
    "candidate", components=c_int64, covariance=c_int32, stop=c_int32, flags=c_int64,
    parameters=c_int64, loglik=c_double, aic=c_double, bic=c_double, icl=c_double,
)  # fmt: skip

# Takes prepared data and its fitted model, and says how it turned out.
Analysis = Callable[[c_void_p, c_void_p], str]


def fit(data: c_void_p, _fitted: c_void_p) -> str:
    with _handle("model") as model:
        _invoke("fit", data, c_int64(PANEL.components), None, byref(model), report := _fit_report())
    return f"log-likelihood {report.loglik:.2f} from {report.starts} starts"


def bootstrap(data: c_void_p, fitted: c_void_p) -> str:
    with _handle("bootstrap") as refits:
        _invoke("bootstrap_create", data, fitted, c_int64(REPLICATES), None, byref(refits))
        _invoke("bootstrap_describe", refits, info := _bootstrap_info())
    return f"{info.replicates:,} refits, {info.failures} failed"


def select(data: c_void_p, _fitted: c_void_p) -> str:
    each = [_candidate(components=k + 1) for k in range(MOST_COMPONENTS)]
    candidates, chosen = (type(each[0]) * len(each))(*each), c_int64()
    with _handle("model") as best:
        outputs = byref(best), byref(chosen), None
        _invoke("select", data, candidates, c_int64(len(each)), BIC, None, *outputs)
    return f"BIC picks K = {each[chosen.value].components} of 1 to {MOST_COMPONENTS}"


def measure(analysis: Analysis, settings: Settings) -> list[Row]:
    values, _ = generate(settings.sized(PANEL), settings.device, settings.seed)
    on_gpu, outcomes = settings.device == "cuda", []
    with ExitStack() as handles:
        data = prepare(handles, values, PANEL.components)
        fitted = handles.enter_context(_handle("model"))
        _invoke("fit", data, c_int64(PANEL.components), None, byref(fitted), None)
        repeats = 3 if on_gpu or analysis is fit else 1
        seconds = median_seconds(
            lambda: outcomes.append(analysis(data, fitted)), settings.device, repeats
        )
    slow = on_gpu and analysis is not fit and seconds > 1
    return [Row([ms(seconds), outcomes[-1]], ["slow"] * slow)]


def table(settings: Settings) -> Table:
    jobs = {each.__name__: partial(measure, each, settings) for each in (fit, bootstrap, select)}
    return Table("Analyses of the panel", LEGEND, ["gpuem", "Outcome"], jobs)
