"""Assemble the OpenCL kernels for NVIDIA's cards without a GPU, as old and new drivers would.

clang and libclc stand in for the driver's front end. The package's own trial learns how much local memory
each ptxas takes. Every kernel that is then planned must assemble, and fit the card's registers.
"""

import functools
import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "helpers"))

import cards

from pivotsolve.runtime import trials
from pivotsolve.runtime.capabilities import BuildError
from pivotsolve.runtime.source import Kernel, source

CLANG = (
    "clang-15 -x cl -cl-std=CL1.2 -target nvptx64--nvidiacl -march=sm_75 -O3 -w -S -o - - "
    "-Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/nvptx64--nvidiacl.bc"
)
CASES = [  # ptxas (12.2 is in driver 535, 12.6 in 560, 13.0 in 580), target, the KiB it must take, dtypes
    ("13.0", "sm_90a", 227, "dF"),
    ("12.2", "sm_90a", 48, "d"),
    ("12.6", "sm_80", 163, "d"),
    ("12.6", "sm_86", 99, "f"),
    ("12.6", "sm_75", 64, "d"),
    ("12.2", "sm_61", 48, "f"),
]
EVERY_BARRIER = [(1, 600, 1, f"persistent:{barrier}", True) for barrier in ("counter", "tree")]


def tool(command: list[str], text: str = "") -> subprocess.CompletedProcess[str]:
    result = subprocess.run(command, input=text, capture_output=True, text=True, timeout=600)
    if result.returncode:
        raise BuildError(result.stderr)
    return result


@functools.cache
def ptx_of(kernel: Kernel) -> str:
    return tool(CLANG.split(), source(kernel.file, kernel.defines)).stdout


def assemble(kernel: Kernel, release: str, target: str) -> tuple[int, int]:
    """Returns the registers and local memory. Clang 15 knows no newer card, so the header is rewritten."""
    ptxas = next(Path(sys.prefix, "extras", f"ptxas-{release}").rglob("bin/ptxas"))
    ptx = re.sub(r"\.version .*\n\.target sm_\d+", f".version 8.0\n.target {target}", ptx_of(kernel))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        options = [f"-arch={target}", f"-maxrregcount={min(255, 2**16 // kernel.threads)}", "-v"]
        log = tool([str(ptxas), *options, "-o", f"{folder}/kernel.cubin", f"{folder}/kernel.ptx"]).stderr
    return tuple(
        max(map(int, re.findall(rf"(\d+) {what}", log)), default=0) for what in ("reg", "bytes smem")
    )


def check(release: str, target: str, kilobytes: int, dtypes: str) -> None:
    def try_it(kernel: Kernel) -> range:
        """The sums of a trial, or none if ptxas or the card itself would refuse it."""
        try:
            assemble(kernel, release, target)
        except BuildError:
            return range(0)
        words = dict(kernel.defines)["WORDS"]
        return range(0 if 4 * words > 1024 * kilobytes > 48 * 1024 else words)

    capability = int(target[3:5])
    found = trials._local_memory(cards.nvidia(capability, 48, False), try_it)
    assert found == 1024 * kilobytes, f"ptxas {release} takes {found} bytes on {target}"
    able, everything = cards.nvidia(capability, kilobytes, capability in (80, 90)), ""
    for dtype in dtypes:
        kernels = cards.kernels(able, dtype, cards.SOLVES + EVERY_BARRIER)
        if (release, dtype) != ("13.0", "d"):  # one of each name: the largest, without the checks
            kernels = cards.kernels(able, dtype, [(*solve[:4], False) for solve in cards.SOLVES])
            kernels = list({kernel.name: kernel for kernel in reversed(kernels)}.values())
        for kernel in kernels + cards.product_kernels(able, dtype) + cards.band_kernels(able, dtype):
            macros = dict(kernel.defines)
            if macros.get("PTX"):
                registers, size = assemble(kernel, release, target)
                name = cards.variant(kernel)
                print(f"ptxas {release} {target} {dtype} {name}: {registers} registers, {size} bytes")
                assert size <= able.local_memory
                everything += ptx_of(kernel)
            if macros.get("TAGGED") and macros.get("ROWS"):  # tags replace the grid barrier and its fences
                assert re.search(r"fence.acq_rel.gpu|membar.gl", ptx_of(kernel))
    expected = {"shfl.sync": True, "redux.sync": capability >= 80, "mma.sync": able.fast_float64}
    expected["f32.f16.f16.f32"] = able.fast_float64 and kilobytes > 160  # the product of split operands
    assert {instruction: instruction in everything for instruction in expected} == expected


if __name__ == "__main__":
    for case in CASES:
        check(*case)
