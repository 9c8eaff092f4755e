"""The table of the workloads: an iteration beside the baseline and the floor."""

from functools import partial

from iteration import compare
from report import Row, Table, ms
from settings import Settings
from timing import Hardware
from workloads import REQUIRED_RATIO, WORKLOADS, generate

LEGEND = """\
Milliseconds for one EM iteration. In brackets: the floor with each f32 product split into three in
TF32. The error is that of one step against f64, and may be 1e-10 in f64 and 1e-4 in f32."""


def measure(name: str, settings: Settings, hardware: Hardware) -> list[Row]:
    workload, required = settings.sized(WORKLOADS[name]), REQUIRED_RATIO[settings.device][name]
    data, start = generate(workload, settings.device, settings.seed)
    result = compare(workload, data, start, settings)
    floor, split = hardware.floor(workload), hardware.floor(workload, split=True)
    cells = [
        f"{workload.rows:,}",
        ms(result.baseline),
        ms(result.iteration),
        f"{result.ratio:.1f}",
        str(required),
        f"{ms(floor)} ({ms(split)})" if split < floor else ms(floor),
        ms(result.setup),
        f"{result.error:.0e}",
    ]
    return [Row(cells, ["slow"] * (result.ratio < required) + ["inexact"] * (not result.accurate))]


def table(settings: Settings, hardware: Hardware) -> Table:
    columns = ["Rows", "Baseline", "gpuem", "Ratio", "Required", "Floor", "Set-up", "Error"]
    jobs = {name: partial(measure, name, settings, hardware) for name in WORKLOADS}
    return Table("Workloads", LEGEND, columns, jobs)
