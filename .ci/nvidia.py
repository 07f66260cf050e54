"""Compile the NVIDIA kernels without a GPU, with clang, libclc and NVIDIA's ptxas.

Plans are recorded for imagined cards. Each kernel in them that uses PTX must assemble, and must fit the
card's registers and local memory.
"""

import importlib.metadata
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np

from pivotsolve import recipes, substitution
from pivotsolve.runtime.devices import Device
from pivotsolve.runtime.plan import Plan
from pivotsolve.runtime.programs import DType, Kernel, source
from pivotsolve.runtime.views import contiguous
from pivotsolve.strategies import admission

CLANG = (
    "clang-15 -x cl -cl-std=CL1.2 -target nvptx64--nvidiacl -march=sm_75 -O3 -w -S -o - - "
    "-Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/nvptx64--nvidiacl.bc"
)
PTXAS = next(file.locate() for file in importlib.metadata.files("nvidia-cuda-nvcc") if file.name == "ptxas")
CARDS = {  # by ptxas's name: the compute capability and the dtypes to compile for
    "sm_90a": ((9, 0), "fdFD"),
    "sm_80": ((8, 0), "fdFD"),
    "sm_86": ((8, 6), "fd"),  # no FP64 tensor cores
    "sm_75": ((7, 5), "d"),  # no warp instructions: only the fence is PTX
}
DATA_CENTRE = ((9, 0), (8, 0))
SOLVES = [  # members, n, right-hand sides, strategy, check
    (1, 6000, 1, "auto", True),
    (1, 600, 600, "relaunch", True),
    (500, 600, 1, "auto", True),
    (1000, 90, 1, "auto", True),
    (1000, 17, 1, "auto", True),
    (1000, 3, 1, "auto", True),
    (1000, 9, 1, "auto", False),  # through the tile
    (1000, 8, 1, "auto", False),  # straight into registers
]
EVERY_BARRIER = [(1, 600, 1, f"persistent:{barrier}", True) for barrier in ("counter", "tree", "lockfree")]


def imagined(capability: tuple[int, int]) -> Device:
    properties = mock.NonCallableMock(
        spec=[],
        compute_capability_major_nv=capability[0],
        compute_capability_minor_nv=capability[1],
        local_mem_size=48 * 1024,
        max_work_group_size=1024,
        extensions="cl_khr_fp64",
        version="OpenCL 3.0 CUDA",
    )
    return Device(0, "imagined", "gpu", "NVIDIA CUDA", "0", 132, 80 * 2**30, True, properties)


def kernels(device: Device, dtype: DType) -> Iterator[Kernel]:
    with mock.patch.object(admission, "_examine", return_value="") as examine:
        for members, n, columns, strategy, check in SOLVES + (EVERY_BARRIER if dtype.char == "d" else []):
            plan = Plan(device, 2)
            a, b = contiguous(2, dtype, members, n, n), contiguous(3, dtype, members, n, columns)
            recipes.solve(plan, a, b, strategy, False, check)
            if not check:  # no small solve launches small_substitute
                substitution.solve_unpivoted(plan, a, b, trans=1)
            yield from (launch.kernel for launch in plan.launches)
    yield from (call.args[-1] for call in examine.call_args_list)  # the self-tests


def tool(command: list[str], text: str = "") -> subprocess.CompletedProcess[str]:
    result = subprocess.run(command, input=text, capture_output=True, text=True, timeout=600)
    if result.returncode:
        sys.exit(f"failed\n{result.stderr}")
    return result


def assemble(kernel: Kernel, target: str, folder: Path) -> str:
    """Returns the PTX. Clang 15 knows no newer card, so the header is rewritten."""
    ptx = tool(CLANG.split(), source(kernel.file, kernel.defines)).stdout
    ptx = re.sub(r"\.version .*\n\.target sm_\d+", f".version 8.0\n.target {target}", ptx)
    (folder / "kernel.ptx").write_text(ptx)
    registers = min(255, 2**16 // kernel.threads)
    options = [f"-arch={target}", f"-maxrregcount={registers}", "-v", "-o", f"{folder}/kernel.cubin"]
    log = tool([str(PTXAS), *options, f"{folder}/kernel.ptx"]).stderr
    print(re.findall(r"Used .*", log)[-1], flush=True)
    return ptx


def main() -> None:
    for target, (capability, chars) in CARDS.items():
        device, everything = imagined(capability), ""
        for dtype in map(np.dtype, chars):
            variants = list(dict.fromkeys(kernels(device, dtype)))
            if not (
                dtype.char == "d" and capability in DATA_CENTRE
            ):  # each kernel for the largest solve only
                variants = list({kernel.name: kernel for kernel in reversed(variants)}.values())
            for kernel in variants:
                macros = dict(kernel.defines)
                if macros.get("PTX") or macros.get("FENCE") == 0:
                    print(f"{target} {dtype} {kernel.name}:", end=" ", flush=True)
                    with tempfile.TemporaryDirectory() as folder:
                        everything += assemble(kernel, target, Path(folder))
        expected = ["fence.acq_rel.gpu", "redux.sync", "cp.async"] if capability >= (8, 0) else ["membar.gl"]
        for instruction in expected + ["mma.sync"] * (capability in DATA_CENTRE):
            assert instruction in everything, f"no kernel for {target} uses {instruction}"


if __name__ == "__main__":
    main()
