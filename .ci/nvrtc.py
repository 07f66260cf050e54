"""Compile the planned kernels with the installed NVRTC, for every card, without a GPU.

python .ci/nvrtc.py 13 90:dF 75:f

The arguments are NVRTC's major version, and compute capabilities with dtypes. The first gets every kernel.
"""

import dataclasses
import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "helpers"))

import cards
import numpy as np

from pivotsolve.runtime.cuda import compiler, entries
from pivotsolve.runtime.source import KERNEL_FOLDER, Kernel, source

KILOBYTES = {75: 64, 80: 163, 86: 99, 90: 227, 100: 227, 120: 99}
FEW = [(1, 3000, 1, "auto", False), (1000, 90, 1, "auto", False), (1000, 9, 1, "auto", False)]
OPENCL_ONLY = {"gemm_cpu"}


def check_entry(kernel: Kernel, capability: int) -> None:
    """The form in which XLA launches a kernel: one entry point, which takes nothing but pointers."""
    signature = re.search(
        rf"^KERNEL {kernel.name}\((.*?)\)", source(kernel.file, kernel.defines), re.M | re.S
    )
    count = signature[1].count("*") + 1
    name, ptx, _ = entries.entry(kernel, count, tuple(range(1, count)), capability)
    ((found, parameters),) = re.findall(r"\.entry (\w+)\((.*?)\)", ptx, re.S)
    assert (found, re.findall(r"\.param \.(\w+)", parameters)) == (name, ["u64"] * count)
    assert "griddepcontrol" not in ptx


def check(capability: int, dtypes: str, everything: bool) -> set[str]:
    """Each variant of a kernel, and a panel for each way to wait; or a few that differ from card to card."""
    able = cards.nvidia(capability, KILOBYTES[capability], capability in (80, 90, 100))
    cluster = {90: 16, 100: 16, 120: 8}.get(capability, 0)
    able = dataclasses.replace(able, cluster=cluster, warpgroups=capability == 90)
    names = set()
    for dtype in dtypes:
        kernels = cards.kernels(able, dtype) + cards.other_kernels(able, np.dtype(dtype))
        if not everything:
            kernels = [k for k in cards.kernels(able, dtype, FEW) if dict(k.defines).get("PTX")]
        kernels += cards.product_kernels(able, dtype) + cards.band_kernels(able, dtype)
        chosen = {
            (cards.variant(k), everything and dict(k.defines).get("SYNC")): k for k in reversed(kernels)
        }.values()
        for text in {source(kernel.file, kernel.defines) for kernel in chosen}:
            assert compiler.cubin(text, capability).startswith(b"\x7fELF")
        for kernel in {kernel.name: kernel for kernel in chosen if everything}.values():
            check_entry(kernel, capability)
        names |= set(map(cards.variant, chosen))
        print(f"NVRTC {compiler.version()}, sm_{capability}, {dtype}: {len(chosen)} kernels", flush=True)
    return names


if __name__ == "__main__":
    assert compiler.version()[0] == int(sys.argv[1])
    cases = [case.split(":") for case in sys.argv[2:]]
    built = set().union(*(check(int(card), dtypes, not index) for index, (card, dtypes) in enumerate(cases)))
    entry_points = {
        path: re.findall(r"^KERNEL (\w+)", path.read_text(), re.M) for path in KERNEL_FOLDER.rglob("*.cl")
    }
    covered = {variant.split()[0] for variant in built} | OPENCL_ONLY
    if missed := [path.name for path, names in entry_points.items() if covered.isdisjoint(names)]:
        sys.exit(f"These files were never compiled: {missed}")
    if missed := cards.VARIANTS - built:
        sys.exit(f"These variants were never compiled: {sorted(missed)}")
