"""Short plans, launched by XLA itself with no Python at run time.

This is the only module that knows the custom call `TARGET`, which is internal to XLA. It loads a PTX text,
and passes its kernel the pointers of the operands and then those of the results.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax import Array, ShapeDtypeStruct
from jax.interpreters import mlir

from ..arrays import cuda as cuda_arrays
from ..arrays.strided import Strided
from ..errors import FallbackWarning, warn
from ..runtime import cuda
from ..runtime.capabilities import BuildError
from ..runtime.cuda import entries
from ..runtime.devices import cuda_device
from ..runtime.plan import FIRST_INPUT, NULL, STATUS, Launch, Plan
from ..runtime.status import STATUS_BYTES
from ..runtime.targets import Target, target_of
from ..runtime.views import BYTE, WORD, c_strides
from ._callback import Kernel

TARGET = "__gpu$xla.gpu.ptx"
OLDEST_JAX = (0, 10)  # older ones are not tried, since XLA may crash on attributes that it does not expect
MOST_LAUNCHES = 40  # longer plans gain from clusters, a second stream and overlapping launches


def card_for(context: mlir.LoweringRuleContext) -> Target | None:
    """The card to plan for, or None if XLA cannot launch the kernels."""
    return card() if (context.platforms or context.module_context.platforms)[0] == "cuda" else None


@functools.cache
def card() -> Target | None:
    """There is one if JAX's cards are all alike and XLA passes a trial on the first."""
    if jax.__version_info__ < OLDEST_JAX or not cuda.cards().usable or jax.default_backend() != "gpu":
        return None
    first, *others = jax.local_devices()
    if any(device.device_kind != first.device_kind for device in others):
        return None
    target = target_of(cuda_device(first.local_hardware_id), "cuda")
    with ThreadPoolExecutor(1) as thread:  # which has none of the caller's meshes and traces
        objection = thread.submit(_objection, target, first).result()
    if objection:
        warn(
            f"XLA cannot launch pivotsolve's kernels, so Python will, more slowly: {objection}",
            FallbackWarning,
        )
    return None if objection else target


def _objection(target: Target, device: Any) -> str:
    """Two launches into one buffer. They fail if XLA lacks the call, or the driver refuses the PTX."""
    plan = Plan(target, 0)
    words = plan.allocate(WORD, 1, 1, 4)
    plan.fill(words, 1)
    plan.fill(words.col_range(2), 2)
    try:
        with jax.default_device(device):
            (result,) = jax.jit(lambda: _lowered(plan, [ShapeDtypeStruct((4,), WORD)], ()))()
        return "" if result.tolist() == [1, 1, 2, 2] else "a trial gave a wrong result"
    except (jax.errors.JaxRuntimeError, BuildError) as error:
        return str(error)


def call(
    target: Target,
    kernel: Kernel,
    otherwise: Callable[..., Any],
    results: Sequence[ShapeDtypeStruct],
    *operands: Array,
) -> Any:
    """`kernel`'s launches, or else `otherwise(results, *operands)`."""
    (recipe,) = kernel(*map(_without_data, operands))
    if recipe and _suits(plan := recipe.record(target)[0]):
        with contextlib.suppress(BuildError):  # the callback warns of it, and takes plainer kernels
            return _lowered(plan, results, operands)
    return otherwise(results, *operands)


def _suits(plan: Plan) -> bool:
    """XLA has no way to launch clusters, and nothing here clears the status that a time-out would set."""
    launches = plan.launches
    return len(launches) <= MOST_LAUNCHES and not plan.may_time_out and not any(x.cluster for x in launches)


def _without_data(x: Array) -> Strided:
    return Strided(None, 0, x.shape, c_strides(x.shape, x.dtype.itemsize), x.dtype, None, cuda_arrays)


def _lowered(plan: Plan, results: Sequence[ShapeDtypeStruct], operands: Sequence[Array]) -> list[Array]:
    """A custom call for each launch, in the recorded order.

    Every buffer but the inputs is a result of each launch that uses it, and from its second use on also an
    operand in the same memory. So XLA owns it, and keeps those launches in order.
    """
    first_result = FIRST_INPUT + len(operands)
    sizes = [*plan.sizes[len(results) :], plan.workspace]
    types = dict(enumerate([*results, *(ShapeDtypeStruct((size,), BYTE) for size in sizes)], first_result))
    types[STATUS] = ShapeDtypeStruct((STATUS_BYTES,), BYTE)  # which kernels write and nothing reads
    buffers = dict(enumerate(operands, FIRST_INPUT))
    for launch in plan.launches:
        used = [slot for slot in dict.fromkeys(launch.slots) if slot != NULL]
        given, written = [slot for slot in used if slot in buffers], [slot for slot in used if slot in types]
        places = {slot: place for place, slot in enumerate([*given, *written], 1)}  # after the job
        pointers = tuple(places.get(slot) for slot in launch.slots)
        entry = entries.entry(
            launch.kernel, 1 + len(given) + len(written), pointers, plan.target.capabilities.ptx
        )
        aliases = {1 + given.index(slot): index for index, slot in enumerate(written) if slot in given}
        run = jax.ffi.ffi_call(TARGET, [types[slot] for slot in written], input_output_aliases=aliases)
        job = np.frombuffer(launch.packed({}), WORD)
        outputs = run(job, *[buffers[slot] for slot in given], **_attributes(launch, *entry))
        buffers.update(zip(written, outputs, strict=True))
    return [buffers[slot] for slot in range(first_result, first_result + len(results))]


def _attributes(launch: Launch, name: str, ptx: str, shared_bytes: int) -> dict[str, Any]:
    sizes = {"grid_x": launch.groups, "block_x": launch.kernel.threads, "shared_mem_bytes": shared_bytes}
    sizes |= dict.fromkeys(("grid_y", "grid_z", "block_y", "block_z"), 1)
    numbers = {key: np.int32(size) for key, size in sizes.items()}
    return {"name": name, "kernel_type": "ptx", "kernel_data": ptx, **numbers}
