"""Measure a device, and save its profile."""

import contextlib
import json
import os
import time
from pathlib import Path
from typing import Any

from ..errors import warn
from ..files import check_destination, protect, replacing
from ..runtime.devices import DeviceLike, find_device
from ..runtime.targets import release_memory
from ..tuning import profiles
from .progress import progress
from .search import OutOfTime, Search


def tune(
    device: DeviceLike = None, path: str | os.PathLike[str] | None = None, *, seconds: float = 120
) -> Path:
    """Measure strategies, barriers and block sizes on a device, and save the best as its profile.

    Only candidates that give right answers are accepted. A terminal shows the progress. Other threads should
    not be solving meanwhile.

    Parameters
    ----------
    device
        As for `solve`.
    path : str or path, optional
        By default the profile goes to the user's cache folder, and "auto" uses it from now on. A file
        elsewhere is used where PIVOTSOLVE_PROFILE names it.
    seconds : float
        No new measurement starts after this time. A warning then names the dtypes that were not finished.

    Returns
    -------
    pathlib.Path
        Where the profile was saved.

    Raises
    ------
    ValueError
        If `path` exists and is not a profile.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> print(ps.tune(path="profile.json"))
    profile.json
    """
    if not seconds > 0:
        raise ValueError(f"seconds must be positive, not {seconds!r}")
    target = find_device(device)
    if path is None:
        path = profiles.own_path(target)
        path.parent.mkdir(parents=True, exist_ok=True)
        check_destination(path)
    else:
        path = Path(path)
        protect.require_profile(path)

    settings: dict[str, profiles.Values] = {}
    with contextlib.suppress(OSError, ValueError):  # a short run keeps the dtypes of an earlier one
        settings = profiles.read(path, target)
    evidence: dict[str, Any] = {}
    waiting = profiles.dtypes_of(target)
    deadline = time.monotonic() + seconds
    with progress(len(waiting)) as show, contextlib.suppress(OutOfTime):
        for done, dtype in enumerate(list(waiting)):
            search = Search(target, dtype, deadline)
            stages = search.stages()
            for index, (name, stage) in enumerate(stages.items()):
                show(f"{dtype}: {name}", done + index / len(stages))
                stage()
                if search.evidence:
                    settings[dtype], evidence[dtype] = search.values, search.evidence
            waiting.remove(dtype)
    release_memory()

    document = {
        "format": profiles.FORMAT,
        "version": profiles.VERSION,
        "device": target.identity,
        "settings": settings,
        "milliseconds": evidence,
    }
    with replacing(path) as file:
        file.write(json.dumps(document, indent=1).encode() + b"\n")
    profiles.reload()
    if waiting:
        unfinished = ", ".join(waiting)
        advice = "A second run gets further, since the kernels are now built"
        warn(f"{seconds:g} seconds were too few to finish tuning {unfinished}. {advice}", RuntimeWarning)
    return path
