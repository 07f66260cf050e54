"""How text files spell numbers."""

import re

from ._common import quote

FLAGS = re.ASCII | re.IGNORECASE
# Fortran writes a double's exponent with D, and leaves the letter out to make room for a third digit.
_BARE_EXPONENT = r"\d?\.\d+[+-][1-9]\d\d"
_UNSIGNED = rf"(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[ed][+-]?\d+)?|inf(?:inity)?|nan|{_BARE_EXPONENT})"
REAL = rf"[+-]?{_UNSIGNED}"
_NUMBER = re.compile(rf"({REAL})|(?:({REAL}) ?(?=[+-]))?([+-]? ?{_UNSIGNED})[ij]", FLAGS)

# A value, however mangled or missing, as opposed to a label.
VALUE_LIKE = re.compile(r"\W*(\d.*|inf|infinity|nan\w?|n/?a|null|none)\W*|#.*[!?]|[-?]+", re.IGNORECASE)


def may_underflow(text: str) -> bool:
    """A quick search for any number that `to_real` might find too small, if its exponent has an e or E."""
    return "0" * 100 in text or bool(re.search(r"-(?<=[eE]-)0*([2-9]\d\d|1\d{3})", text))


def to_real(text: str) -> float:
    """The value of a match of `REAL`."""
    try:
        value = float(text)
    except ValueError:
        value = float(re.sub(r"d|(?<=\d)(?=[+-])", "e", text.lower()))
    if value == 0 and re.match(r"[+\-0.]*[1-9]", text):
        raise ValueError(f"{quote(text)} is too small for float64, and would become 0. Scale the system")
    return value


def to_number(text: str) -> float | complex | None:
    """A real number, or a complex one such as 1+2i or (1+2j); None if the text is neither."""
    if text.startswith("(") and text.endswith("j)"):
        text = text[1:-1].replace("+-", "-")
    if not (match := _NUMBER.fullmatch(text)):
        return None
    alone, real, imaginary = match.groups()
    return to_real(alone) if alone else complex(to_real(real or "0"), to_real(imaginary.replace(" ", "")))
