"""Tables, JSON and messages. Nothing printed here is read as markup or as a terminal's control code."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

NUMERICAL_FAILURE, BAD_INPUT = 1, 2


def printable(text: str) -> str:
    """With escapes for the characters that a terminal would obey, or that XML cannot hold."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def say(text: str) -> None:
    Console().print(Text(printable(text)), soft_wrap=True)


def complain(level: str, message: str) -> None:
    label = (f"{level}: ", "bold red" if level == "error" else "bold yellow")
    Console(stderr=True).print(Text.assemble(label, printable(message)), soft_wrap=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], title: str = "") -> None:
    """The first column is a label, and the others are aligned right."""
    columns = [
        Column(Text(name), justify="right" if index else "left", overflow="fold")
        for index, name in enumerate(header)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*[Text(printable(cell)) for cell in row])
    if title:
        say(title)
    Console().print(table)


def print_fields(fields: Mapping[str, str]) -> None:
    """Labelled values. Long ones are left whole, so that a path can be copied."""
    width = max(map(len, fields)) + 2
    for label, value in fields.items():
        text = printable(value).replace("\n", "\n" + " " * width)
        Console().print(Text.assemble((label.ljust(width), "bold"), text), soft_wrap=True)


def print_json(document: Any) -> None:
    print(json.dumps(_plain(document), allow_nan=False))


def print_json_error(message: str, **details: Any) -> None:
    print_json(details | {"ok": False, "error": message})


def _plain(value: Any) -> Any:
    """JSON has no NaN or inf, which become null, and no complex numbers, which become [real, imaginary]."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, complex):
        value = value.real, value.imag
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
