"""Compile every kernel for an NVIDIA chip, on a machine that has none, and report its spills.

usage: python -m tests.losses.chips 90    (without TRITON_INTERPRET)
"""

import json
import re
import subprocess
import sys
import tempfile
import warnings
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

import wauc_fast
from wauc_fast.losses.fused import backend


def describe(name, kernel):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {
        "kernel": name,
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "stack": int(re.search(r"STACK:(\d+)", usage)[1]),
        "shared": kernel.metadata.shared,
        "atomics": len(re.findall(r"\b(?:atom|red)\.", kernel.asm["ptx"])),
    }


def compile_in_place_of_launching(chip):
    """Triton's own launcher specialises the arguments, just as it would for a real launch."""
    driver = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", chip, 32),
    )
    triton.runtime.driver.set_active(driver)
    launch = JITFunction.run
    compiled = {}

    def run(self, *arguments, grid, warmup, **options):
        assert "enable_fp_fusion" in options  # or Triton 3.9 warns
        kernel = launch(self, *arguments, grid=grid, warmup=True, **options)
        compiled[kernel.hash] = f"{self.module.split('.')[-1]}.{self.__name__}", kernel

    JITFunction.run = run
    backend.require_kernels = lambda *_: None
    return compiled


def use_every_kernel():
    """Each branch on a constant is taken both ways, in a small batch and in a large one."""
    costs = [0.5, 0.8, 0.9]
    options = {"backend": "triton"}
    plain = [
        wauc_fast.CostSpaceLoss(costs, 0.1, **options),
        wauc_fast.WAUCLoss(costs, 0.1, **options),
        wauc_fast.WAUCLoss(costs, 0.1, inner=wauc_fast.Sigmoid(), **options),
    ]
    softplus = {"inner": wauc_fast.Softplus(), "kernel": "logistic"}
    elaborate = [
        wauc_fast.CostSpaceLoss(costs, [0.1] * 3, grid_size=353, soft_targets=True, **options),
        wauc_fast.WAUCLoss(costs, [0.1] * 3, **softplus, **options),
    ]
    for rows in 256, 5000:
        for loss in plain:
            loss(torch.zeros(rows), torch.zeros(rows))
        plain[0].inner_step(torch.zeros(rows).half(), torch.zeros(rows).long(), steps=3)
        for loss in elaborate:
            loss(torch.zeros(rows, 3).bfloat16(), torch.zeros(rows, 3).bool(), torch.ones(3))


if __name__ == "__main__":
    warnings.simplefilter("error", UserWarning)
    found = compile_in_place_of_launching(int(sys.argv[1]))
    use_every_kernel()
    print(json.dumps([describe(*each) for each in found.values()]))
