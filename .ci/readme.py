"""Run the Python blocks of a Markdown file, in order and in one namespace."""

import re
import sys
from pathlib import Path

path = Path(sys.argv[1])
text = path.read_text(encoding="utf-8")
blocks = list(re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
if not blocks:
    sys.exit(f"{path} has no Python block")
namespace = {"__name__": "__main__"}
for block in blocks:
    padding = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback names the file's own line
    exec(compile(padding + block[1], path, "exec"), namespace)
print(f"Ran {len(blocks)} blocks of {path.name}")
