"""Octave's text format is a table under a few comments, but only for one variable that is a full matrix."""

import re

HEADING = re.compile(r"[#%] name: (.*)\n[#%] type: (.*)\n([#%] ndims:)?")
NO_TABLE = re.compile(r"\b(sparse|diagonal|permutation|struct|cell)\b|(range|string)$")


def require_one_table(comments: list[str]) -> None:
    variables = HEADING.findall("".join(f"{line.strip()}\n" for line in comments))
    names = " ".join(name for name, _, _ in variables)
    remedy = f"In Octave, save it with: save -v7 file.mat {names}"
    if len(variables) > 1:
        raise ValueError(f"this is Octave's text format with several variables. {remedy}")
    for _, kind, flattened in variables:
        if flattened or NO_TABLE.search(kind):
            raise ValueError(f"Octave's text format does not store this {kind} as a table. {remedy}")
