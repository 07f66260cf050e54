"""A progress bar on standard error, shown only in a terminal."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


@contextlib.contextmanager
def progress(total: float | None = None) -> Iterator[Callable[[str, float], None]]:
    """Yields `show(what, completed)`. Without a total, the bar only shows that work goes on."""
    console = Console(stderr=True)
    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    # Redrawing takes the interpreter's lock from whatever is being timed, so it is rare.
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda what, completed: bar.update(task, description=what, completed=completed, refresh=True)
