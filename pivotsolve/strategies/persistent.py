"""Resident groups meet inside the launch: one launch for each panel."""

from ..errors import DeviceError
from ..runtime.plan import Plan
from ..runtime.targets import Target
from ..runtime.views import ceil_div
from ..tuning.settings import Settings
from .panel import Panel, Scratch, Sync, largest_team, launch_panel, team_in_memory
from .selftest import unsupported_reason

BARRIERS = ("counter", "tree", "lockfree", "cluster")
INBOX = 16  # as in kernels/panel/pivot_row.h


def barrier_for(target: Target, settings: Settings, rows: int, named: str = "") -> str:
    """A cluster takes only panels that it can hold on chip."""
    room = settings.cluster * max(settings.threads, settings.tall_threads) * settings.rows_on_chip
    if named:
        return "lockfree" if named == "cluster" and settings.cluster and rows > room else named
    suits = rows <= min(room, settings.cluster_rows) and not unsupported_reason(target, settings, "cluster")
    return "cluster" if suits else settings.barrier


def factor_panel(plan: Plan, settings: Settings, panel: Panel, scratch: Scratch, variant: str) -> None:
    a = panel.a
    barrier = barrier_for(plan.target, settings, a.rows, variant)
    if reason := unsupported_reason(plan.target, settings, barrier):
        raise DeviceError(
            f'"persistent:{barrier}" is not safe on {plan.device.name}: {reason}. Use "relaunch", '
            '"workgroup" or "auto"'
        )
    # Small groups with a row to a work-item make a column fastest, as long as the team stays small.
    most = settings.cluster if barrier == "cluster" else largest_team(settings, a.rows)
    small_team = min(most, INBOX, max(settings.resident // a.batch_count, 1))
    threads, rows_on_chip = settings.threads, min(settings.rows_on_chip, 1)
    if a.rows > threads * small_team * (2 if barrier == "cluster" and settings.rows_on_chip > 1 else 1):
        threads = settings.tall_threads or threads
    while 0 < rows_on_chip < settings.rows_on_chip and a.rows > threads * rows_on_chip * small_team:
        rows_on_chip *= 2
    groups = ceil_div(a.rows, threads * rows_on_chip) if rows_on_chip else most + 1
    if groups > most:
        groups = team_in_memory(settings, a)
    launch_panel(plan, settings, panel, Sync[barrier.upper()], scratch, groups, rows_on_chip, threads)
