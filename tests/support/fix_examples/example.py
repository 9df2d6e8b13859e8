"""A program and its expected patch, written as one diff.

The lines with `-` are the original's, and those with `+` the patch's. `# kept` marks the keeping line, and `# made` the
one that allocates.
"""

from typing import NamedTuple


class Example(NamedTuple):
    cause: str
    diff: str
    holder: str = ""
    severity: str = "leak"
    position: int = 0  # of the expected patch among the candidates
