"""From source text to machine code. NVRTC needs no GPU, and its threads run side by side."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cuda.bindings import nvrtc as _nvrtc

from .. import cache
from ..capabilities import BuildError
from .driver import call

nvrtc: Any = _nvrtc
OPTIONS = (b"-std=c++17", b"--fmad=false", b"-w")


def version() -> tuple[int, int]:
    _, major, minor = nvrtc.nvrtcVersion()
    return major, minor


def capabilities() -> list[int]:
    return list(call(nvrtc.nvrtcGetSupportedArchs))


def architecture(capability: int) -> int:
    """What to build for, or 0. A card also runs the code for lower minor versions of its major one."""
    known = {*capabilities()} - ({101} - {capability})  # 10.1 is a Tegra, whose code no other card runs
    return max((each for each in known if capability // 10 * 10 <= each <= capability), default=0)


def cubin(text: str, capability: int) -> bytes:
    own = "a" * (capability == 90)  # Hopper's own instructions, which later cards lack
    options = [f"-arch=sm_{architecture(capability)}{own}".encode(), *OPTIONS]
    return cache.remembered(lambda: _compile(text, options, "CUBIN"), "programs", version(), options, text)


def ptx(text: str, capability: int) -> str:
    options = [f"-arch=compute_{architecture(capability)}".encode(), *OPTIONS]
    build = functools.partial(_compile, text, options, "PTX")
    with ThreadPoolExecutor(1) as thread:  # NVRTC 12.4 and older leave their thread in the ASCII locale
        code = thread.submit(cache.remembered, build, "programs", version(), options, text).result()
    return code.rstrip(b"\0").decode()


def _compile(text: str, options: list[bytes], kind: str) -> bytes:
    program = call(nvrtc.nvrtcCreateProgram, text.encode(), b"kernel.cu", 0, [], [])
    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            call(nvrtc.nvrtcGetProgramLog, program, log := bytes(call(nvrtc.nvrtcGetProgramLogSize, program)))
            raise BuildError(f"NVRTC could not build a kernel: {log[:-1].decode(errors='replace')}")
        code = bytes(call(getattr(nvrtc, f"nvrtcGet{kind}Size"), program))
        call(getattr(nvrtc, f"nvrtcGet{kind}"), program, code)
        return code
    finally:
        nvrtc.nvrtcDestroyProgram(program)
