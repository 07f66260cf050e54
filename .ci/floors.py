"""Print the oldest versions that pyproject.toml allows, for the package and the extras named as arguments."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = [line for extra in sys.argv[1:] for line in project["optional-dependencies"][extra]]
print(*(line.replace(">=", "==") for line in project["dependencies"] + extras), sep="\n")
