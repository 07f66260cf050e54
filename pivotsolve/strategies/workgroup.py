"""One group owns the panel, so barrier() is the only synchronisation."""

from ..algorithms import steps
from ..runtime.plan import Plan
from ..tuning.settings import Settings
from .panel import Panel, Scratch, Sync, launch_panel

ALONE = (1, 0, 0, 0, 0, 0, 0)  # the TeamJob of a group that waits for no other


def factor_panel(plan: Plan, settings: Settings, panel: Panel, scratch: Scratch, variant: str) -> None:
    a, threads = panel.a, settings.threads
    if a.batch_count > 1:  # smaller groups, and so more of them at once
        threads = min(max(steps.power_of_two(a.rows), 64), threads)
    if a.rows > threads * settings.rows_on_chip:
        threads = settings.tall_threads or threads
    rows_on_chip = steps.power_of_two(steps.ceil_div(a.rows, threads))
    if rows_on_chip > settings.rows_on_chip:
        rows_on_chip = 0
    launch_panel(plan, settings, panel, Sync.ALONE, 0, ALONE, 1, rows_on_chip, threads)
