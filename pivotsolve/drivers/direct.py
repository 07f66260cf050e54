"""A call as one plan, for operands that kernels can use as they lie."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import opencl
from ..arrays.placement import Placement
from ..arrays.strided import mark_written
from ..runtime import transfer
from ..runtime.programs import Cache, Program, Recipe, overrides
from ..runtime.status import CLEAR
from ..runtime.stream import Result, Shifts, Stream
from ..runtime.views import ALIGNMENT, DType, Shape, View
from .factors import Factors

Report = tuple[Result, list[View]]  # a plan's outputs with its status, and its operands
Key = tuple[tuple[Any, ...], Hashable]  # the operands' geometry, and a function with its options


@dataclass(eq=False, slots=True)
class Direct:
    recipe: Recipe
    operands: Sequence[View]  # the last of its inputs; those before them are kept factors
    layouts: list[tuple[Shape, Shape, DType]]  # of the results, with strides in entries
    spans: Sequence[tuple[int, int]] = ()  # with `out`, the bytes that each operand and each of those covers
    needs_host: Callable[..., bool] | None = None  # as in `Call`
    family: Hashable = None  # the recipe without its batch size, if that follows from every first axis
    batch_count: int | None = None  # if it is not the recipe's

    def launch(
        self,
        placement: Placement,
        buffers: list[Any],
        shifts: Shifts,
        out: Sequence[Any],
        kept: Factors | None,
    ) -> tuple[Any, Report | None]:
        """The results if the status is clear, or else a report; or neither, if nothing could be launched.

        `buffers` are those of the operands and of `out`.
        """
        stream = placement.stream
        program = stream.programs.get((self, overrides.get())) or self._program(stream)
        if not program or (out and self._overlaps(stream, buffers, shifts)):
            return None, None
        if kept:
            slots, shifts = kept.buffers + buffers, kept.shifts | shifts
        else:
            slots = [None, None, *buffers]
        results = out or (placement.empty and placement.empty(self.layouts, slots))
        with stream.lock:
            stream.enqueue(program, slots, shifts)
            results = results or self._delivered(placement, slots, not program.waits)
            status = stream.await_status(program, slots) if program.waits else CLEAR
        if kept and placement.adapter is opencl and not program.waits:
            stream.keep_alive(buffers)  # b may come from another queue's pool, whatever queue it names
        for array in out:
            mark_written(placement.adapter, array, stream)
        if status is CLEAR:
            return results, None
        result = Result(program.views(slots, shifts), status, program.strategies)
        return None, (result, [program.bound(view, slots, shifts) for view in self.operands])

    def slotted(self, starts: Sequence[Sequence[Any]]) -> tuple[list[Any], Shifts]:
        """The buffers and shifts for operands that start so many bytes into their buffers."""
        buffers, shifts = [], {}
        for slot, (buffer, start, *_) in enumerate(starts, self.operands[0].data):
            buffers.append(buffer)
            if shift := start - start % ALIGNMENT:
                shifts[slot] = shift
        return buffers, shifts

    def resized(self, length: int) -> "Direct":
        """For another length of every first axis. It launches only where its family has a program."""
        layouts = [((length, *shape[1:]), strides, dtype) for shape, strides, dtype in self.layouts]
        batch_count = self.operands[0].batch_count // self.layouts[0][0][0] * length
        return Direct(self.recipe, self.operands, layouts, family=self.family, batch_count=batch_count)

    def _program(self, stream: Stream) -> Program | None:
        if self.batch_count:
            program = stream.resized(self.family, self.batch_count)
        elif self.needs_host and self.needs_host(stream.target, *self.operands):
            program = None
        else:
            program = stream.program(self.recipe)
        return program and stream.programs.add((self, overrides.get()), program)

    def _overlaps(self, stream: Stream, buffers: list[Any], shifts: Shifts) -> bool:
        """Whether an `out` shares memory with an operand or with another."""
        earlier: list[tuple[int, int]] = []
        for index, (low, high) in enumerate(self.spans):
            start = stream.context.address(buffers[index]) + shifts.get(self.operands[0].data + index, 0)
            for other_low, other_high in earlier if index >= len(self.operands) else ():
                if other_low < start + high and start + low < other_high:
                    return True
            earlier.append((start + low, start + high))
        return False

    def _delivered(self, placement: Placement, slots: list[Any], wait: bool) -> tuple[Any, ...]:
        """While the device works. A download need not `wait` if the status is read after it."""
        results = []
        for slot, (shape, _, dtype) in enumerate(self.layouts, self.operands[-1].data + 1):
            if placement.wrap:
                results.append(
                    placement.wrap(View(slots[slot], 0, dtype, 1, 1, math.prod(shape), 0, 0, 1), shape)
                )
            else:
                results.append(np.empty(shape, dtype))
                transfer.read(placement.stream, results[-1], slots[slot], 0, wait)
        return tuple(results)


class Glanced(Cache[Direct]):
    """By the geometry that a glance gives. What is missing may be resized from another batch size's."""

    def remember(self, key: Key, direct: Direct) -> None:
        if self.get(key) is not direct:
            self.add(key, direct)
            length, rest = _without_length(key)
            if length and direct.family:
                self.add(rest, direct)

    def __missing__(self, key: Key) -> Direct | None:
        length, rest = _without_length(key)
        like = self.get(rest) if length else None
        return self.add(key, like.resized(length)) if like else None


def _without_length(key: Key) -> tuple[int, Key]:
    """The length of all operands' first axes, or 0 unless they have one in common; and the rest."""
    geometry, request = key
    lengths = {x[0][0] if x[0] else 0 for x in geometry}
    rest = tuple([(x[0][1:], x[1:]) for x in geometry])
    return lengths.pop() if len(lengths) == 1 else 0, (rest, request)
