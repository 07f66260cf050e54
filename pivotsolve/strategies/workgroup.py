"""One group owns the panel, so barrier() is the only synchronisation."""

from ..runtime.plan import Plan
from ..runtime.views import ceil_div, power_of_two
from ..tuning.settings import Settings
from .panel import Panel, Scratch, Sync, launch_panel


def factor_panel(plan: Plan, settings: Settings, panel: Panel, scratch: Scratch, variant: str) -> None:
    a, threads = panel.a, settings.threads
    if a.batch_count > 1:  # smaller groups, and so more of them at once
        threads = min(max(power_of_two(a.rows), 64), threads)
    if a.rows > threads * settings.rows_on_chip:
        threads = settings.tall_threads or threads
    rows_on_chip = power_of_two(ceil_div(a.rows, threads))
    if rows_on_chip > settings.rows_on_chip:
        rows_on_chip = 0
    launch_panel(plan, settings, panel, Sync.ALONE, scratch, 1, rows_on_chip, threads)
