"""Resident groups meet in global memory: one launch for each panel."""

from .. import steps
from ..errors import DeviceError
from ..runtime.plan import Plan
from ..tuning.settings import Settings
from .admission import refusal
from .panel import Panel, Scratch, Sync, largest_team, launch_panel, team_in_memory

BARRIERS = ("counter", "tree", "lockfree")
INBOX = 16  # as in kernels/nominees.cl


def factor_panel(plan: Plan, settings: Settings, panel: Panel, scratch: Scratch, variant: str) -> None:
    barrier, a = variant or settings.barrier, panel.a
    if reason := refusal(plan.device, settings, barrier):
        raise DeviceError(
            f'the persistent strategy is not safe on {plan.device.name}: {reason}. Use "relaunch", '
            '"workgroup" or "auto"'
        )
    # Few rows to a work-item make a column fastest; many keep the team small.
    most = largest_team(settings, a.rows)
    rows_on_chip = min(settings.rows_on_chip, 1)
    if a.rows > settings.threads * min(most, INBOX, max(settings.resident // a.members, 1)):
        rows_on_chip = settings.rows_on_chip
    groups = steps.ceil_div(a.rows, settings.threads * rows_on_chip) if rows_on_chip else most + 1
    if groups > most:
        groups = team_in_memory(settings, a)
    team = scratch.team_job(groups)
    launch_panel(plan, settings, panel, Sync[barrier.upper()], scratch.words, team, groups, rows_on_chip)
