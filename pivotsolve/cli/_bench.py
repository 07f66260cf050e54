"""The command `bench`."""

import importlib.util
import itertools
from pathlib import Path
from typing import Annotated

import typer

from .. import files
from ..bench import curves
from ..bench.libraries import FAMILIES, gpu_peers, host_peers, ours
from ..bench.machine import describe
from ..bench.problems import fits, random_problem
from ..bench.progress import progress
from ..bench.timing import Entry, race
from ..files import protect
from ..runtime.device import no_float64
from ..runtime.devices import find_device
from ..tuning.profiles import dtypes_of
from . import _options as options
from ._gate import unsafe_strategies
from ._output import NUMERICAL_FAILURE, complain, print_json, print_table, say

SMALLEST = 16
TOO_SLOW = 0.25  # seconds; whatever takes longer is left out at the larger sizes
PLOT_FORMATS = (".png", ".svg", ".pdf")


def bench(
    plot: Annotated[Path | None, typer.Option(help="Draw the times into a .png, .svg or .pdf file.")] = None,
    max_n: Annotated[int, typer.Option(min=SMALLEST, help="Sizes double up to this one.")] = 8192,
    batch: Annotated[int, typer.Option(min=1, help="Matrices in each call.")] = 1,
    dtype: options.DTypeName = options.DTypeName.float64,
    on_device: Annotated[
        bool, typer.Option("--on-device", help="Leave out transfers: the data is on the device already.")
    ] = False,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Time each strategy and the peers that are installed against size, verifying every answer."""
    if plot:
        _check_plot(plot)
    target = find_device(device)
    if dtype not in dtypes_of(target):
        raise no_float64(target)
    unsafe = unsafe_strategies(target, FAMILIES)
    strategies = [name for name in FAMILIES if name not in unsafe]
    host = "numpy" if batch > 1 else "scipy"  # SciPy would loop over a batch in Python
    peers = {host: host_peers()[host], **gpu_peers(target)}
    libraries = {name: ours(target, name, precision="full") for name in ("auto", *strategies)} | peers
    running = {name: Entry(library, on_device) for name, library in libraries.items()}

    doubled = (SMALLEST << k for k in range((max_n // SMALLEST).bit_length()))
    sizes = [n for n in doubled if fits(target, batch, n, dtype.value)]
    if not sizes:
        raise MemoryError(f"a batch of {batch} is too big for {target.name}")
    times: dict[str, dict[int, float]] = {name: {} for name in libraries}
    faults = []
    with progress(len(sizes)) as show:
        for done, n in enumerate(sizes):
            show(f"n = {n}", done)
            for name, timing in race(random_problem(batch, n, dtype.value), running).items():
                if timing.fault:
                    faults.append({"name": name, "n": n, "message": timing.fault})
                elif timing.seconds:
                    times[name][n] = 1e3 * timing.seconds
                if not timing.seconds or timing.seconds > TOO_SLOW:
                    del running[name]
            if "auto" not in running:
                break

    marks = curves.crossovers(
        times, [*(("auto", peer) for peer in peers), *itertools.combinations(strategies, 2)]
    )
    data = "data on the device" if on_device else "NumPy in and out"
    title = f"{target.name}: {dtype}, {f'batches of {batch}, ' if batch > 1 else ''}{data}, check=False"
    if plot:
        _draw(plot, times, marks, title)
    if as_json:
        case = {"dtype": dtype, "batch": batch, "on_device": on_device}
        results = {"ms": times, "crossovers": [mark._asdict() for mark in marks], "faults": faults}
        print_json(describe(target, peers) | case | results)
    else:
        measured = sorted({n for curve in times.values() for n in curve})
        rows = [[str(n), *(f"{c[n]:.3f}" if n in c else "" for c in times.values())] for n in measured]
        print_table(["n", *times], rows, f"{title}; milliseconds")
        for mark in marks:
            say(f"{mark.faster} overtakes {mark.slower} near n = {mark.n}")
    for fault in faults:
        complain("warning", "{name} at n = {n}: {message}".format_map(fault))
    if any(fault["name"] not in peers for fault in faults):
        raise typer.Exit(NUMERICAL_FAILURE)


def _check_plot(path: Path) -> None:
    if path.suffix.lower() not in PLOT_FORMATS:
        raise ValueError(f"{path}: the name of a plot must end in one of {', '.join(PLOT_FORMATS)}")
    protect.require_plot(path)
    if importlib.util.find_spec("matplotlib") is None:
        raise ValueError("--plot needs Matplotlib: pip install 'pivotsolve[plot]'")


def _draw(path: Path, times: curves.Curves, marks: list[curves.Crossover], title: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), layout="constrained")
    curves.draw(figure.subplots(), times, marks, title)
    with files.replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
