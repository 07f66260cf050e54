"""What kernels report to the host."""

from typing import NamedTuple


class Status(NamedTuple):
    """The words of a call's status buffer, as in kernels/common/launch.h. Zero means nothing was found."""

    singular: int = 0
    not_finite: int = 0
    ill_conditioned: int = 0  # how many members are
    inaccurate: int = 0
    timed_out: int = 0
    largest_team: int = 0  # if the settings ask for it
    bad_pivot: int = 0
    first_ill_conditioned: int = 0  # that member's number, with its bits inverted

    def merged(self, other: "Status") -> "Status":
        return Status(*map(max, self, other))


CLEAR = Status()
STATUS_BYTES = 4 * len(CLEAR)
