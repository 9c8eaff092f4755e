"""The table of whole calls, made through the C ABI with every array on the device."""

from contextlib import ExitStack
from ctypes import byref, c_double, c_void_p
from functools import partial

import torch
from gpuem import _DEVICES, _Array, _data_options, _describe, _handle, _invoke
from iteration import exposed, iteration_and_setup, plain_fit
from report import Row, Table, ms
from settings import Settings
from timing import median_seconds
from torch import Tensor
from workloads import WORKLOADS, Model, Workload, column_major, generate

LEGEND = """\
Milliseconds for a call, with the table and the output on the device in the given layout. Preparing,
with freeing, may take 5 iterations or 3 ms a gigabyte, whichever is more, plus 1 ms. The others use
prepared data, and have in brackets the time that PyTorch takes to fill their output. Beyond that,
the E-step may take one iteration, and labels and imputation two."""


def describe(tensor: Tensor) -> _Array:
    return _describe(exposed(tensor))


def prepare(handles: ExitStack, values: Tensor, components: int) -> c_void_p:
    """A gpuem_data* on the tensor's device."""
    data = handles.enter_context(_handle("data"))
    options = _data_options(device=_DEVICES.index(values.device.type), components=components)
    _invoke("data_create", describe(values), options, byref(data))
    return data


def create_model(handles: ExitStack, workload: Workload, start: Model) -> c_void_p:
    model = handles.enter_context(_handle("model"))
    weights, means, covariances = (part.double().cpu() for part in start)
    _invoke(
        "model_create", *map(describe, (weights / weights.sum(), means, covariances)), byref(model)
    )
    return model


def measure_layout(workload: Workload, values: Tensor, start: Model, iteration: float) -> Row:
    n, d, k = workload.rows, workload.columns, workload.components
    by_row = values.is_contiguous()
    seconds = partial(median_seconds, device=values.device.type, repeats=25 if n < 50_000 else 5)

    def matrix(columns: int) -> Tensor:
        return values.new_empty(n, columns) if by_row else values.new_empty(columns, n).T

    def prepare_and_free() -> None:
        with ExitStack() as handles:
            prepare(handles, values, k)

    preparing = seconds(prepare_and_free)
    allowed = max(5 * iteration, 3e-3 * workload.bytes / 1e9) + 1e-3
    cells = ["rows" if by_row else "columns", ms(iteration), ms(preparing), ms(allowed)]
    faults = ["preparing"] * (preparing > allowed)
    calls: list[tuple[str, str, Tensor, tuple[object, ...], int]] = [
        ("E-step", "estep", matrix(k), (byref(c_double()),), 1),
        ("labels", "predict", values.new_empty(n, dtype=torch.int64), (None,), 2),
        ("imputation", "impute", matrix(d), (), 2),
    ]
    with ExitStack() as handles:
        data, model = prepare(handles, values, k), create_model(handles, workload, start)
        for label, function, output, rest, iterations in calls:
            writing = seconds(partial(output.fill_, 1))
            calling = seconds(partial(_invoke, function, data, model, describe(output), *rest))
            cells.append(f"{ms(calling)} ({ms(writing)})")
            faults += [label] * (calling > iterations * iteration + writing)
    return Row(cells, faults)


def measure(name: str, settings: Settings) -> list[Row]:
    workload = settings.sized(WORKLOADS[name])
    data, start = generate(workload, settings.device, settings.seed)
    iteration, _ = iteration_and_setup(plain_fit(workload, data, start), settings.device)
    return [measure_layout(workload, each, start, iteration) for each in (data, column_major(data))]


def table(settings: Settings) -> Table:
    columns = ["Layout", "Iteration", "Preparing", "Allowed", "E-step", "Labels", "Imputation"]
    jobs = {name: partial(measure, name, settings) for name in WORKLOADS}
    return Table("Whole calls", LEGEND, columns, jobs)
