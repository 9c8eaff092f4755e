"""The clock, and the floors that the hardware's measured rates put under an iteration."""

import platform
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from workloads import Workload


def median_seconds(call: Callable[[], object], device: str, repeats: int = 3) -> float:
    """The median wall time of `repeats` calls, after one to warm up."""
    times = []
    for _ in range(repeats + 1):
        begin = time.perf_counter()
        call()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - begin)
    return statistics.median(times[1:])


def operations(workload: Workload) -> float:
    """The floating-point operations of an iteration, counting only its leading terms."""
    d, k = workload.columns, workload.components
    missing, observed = d * workload.missing, d * (1 - workload.missing)
    if workload.diagonal:
        return workload.rows * k * 8 * observed
    if workload.shares_patterns:
        products = 2 * observed**2
    else:
        products = 2 * d**2 + min(missing, observed) ** 3
    if workload.covariance == "tied":
        return workload.rows * (products + k * 4 * observed)
    return workload.rows * k * products


class Hardware(NamedTuple):
    name: str
    launch: float  # seconds to start a kernel and wait for it
    bandwidth: float  # bytes read a second
    f64: float  # operations a second in a large matrix product
    f32: float
    tf32: float  # the same as f32 without tensor cores

    def floor(self, workload: Workload, split: bool = False) -> float:
        """The least seconds for an iteration. `split` allows an f32 product as three in TF32."""
        single = max(self.f32, self.tf32 / 3) if split else self.f32
        rate = self.f64 if workload.dtype == torch.float64 else single
        return max(self.launch, workload.bytes / self.bandwidth, operations(workload) / rate)

    def __str__(self) -> str:
        return (
            f"{self.name}, PyTorch {torch.__version__}. Measured for the floors: "
            f"{self.launch * 1e6:.1f} us a launch, {self.bandwidth / 1e9:,.0f} GB/s, and "
            f"TFLOP/s of {self.f64 / 1e12:.3g} in f64, {self.f32 / 1e12:.3g} in f32 and "
            f"{self.tf32 / 1e12:.3g} with TF32 allowed."
        )


def product_rate(device: str, dtype: torch.dtype) -> float:
    size = 8192 if device == "cuda" else 1024
    matrix = torch.randn(size, size, device=device, dtype=dtype)
    return 2 * size**3 / median_seconds(lambda: matrix @ matrix, device)


def measure_hardware(device: str) -> Hardware:
    on_gpu = device == "cuda"
    cpu = f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
    block = torch.ones(2**29 if on_gpu else 2**26, device=device)
    launch = median_seconds(block[:1].zero_, device, 101)
    bandwidth = block.nbytes / median_seconds(block.sum, device)
    f64, f32 = product_rate(device, torch.float64), product_rate(device, torch.float32)
    torch.set_float32_matmul_precision("high")
    tf32 = product_rate(device, torch.float32) if on_gpu else f32
    torch.set_float32_matmul_precision("highest")
    name = torch.cuda.get_device_name() if on_gpu else cpu
    return Hardware(name, launch, bandwidth, f64, f32, tf32)
