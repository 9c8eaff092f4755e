"""The choices that all tables share."""

from typing import NamedTuple

from workloads import Workload


class Settings(NamedTuple):
    device: str
    compiled: bool  # whether the baseline may use torch.compile
    shrink: int
    seed: int

    def sized(self, workload: Workload) -> Workload:
        """The CPU gets a tenth of the rows."""
        rows = workload.rows if self.device == "cuda" else max(20_000, workload.rows // 10)
        return workload._replace(rows=max(rows // self.shrink, 500, 4 * workload.components))
