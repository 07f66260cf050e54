"""The kernel boundary is the barrier: one launch for each column, queued with no host wait."""

from ..runtime.plan import STATUS, Plan
from ..runtime.source import kernel
from ..runtime.views import View
from ..tuning.settings import Settings
from .panel import Panel, Scratch, Sync, team_in_memory, team_macros


def factor_panel(plan: Plan, settings: Settings, panel: Panel, scratch: Scratch, variant: str) -> None:
    a = panel.a
    macros = team_macros(settings, Sync.RELAUNCH) | {"SKIPPING": panel.tolerance.size > 0}
    function = kernel("panel/factor_column", a.dtype, settings.threads, **macros)
    groups = team_in_memory(settings, a)
    buffers: list[View | int] = [*panel.buffers, scratch.words, STATUS]
    job = panel.job(scratch.team_job(groups, Sync.RELAUNCH))
    for column in range(a.cols + 1):
        plan.launch(
            function, a.batch_count * groups, buffers, *job, column, work=panel.work / a.cols / groups
        )
