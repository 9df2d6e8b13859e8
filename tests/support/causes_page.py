"""The sections of docs/causes.md and their examples, by cause."""

import re

from harness import ROOT

_, *parts = re.split(r"^## (.+)\n", (ROOT / "docs" / "causes.md").read_text(encoding="utf-8"), flags=re.MULTILINE)
SECTIONS = dict(zip(parts[::2], parts[1::2], strict=True))
EXAMPLES = {
    cause: found[1] for cause, text in SECTIONS.items() if (found := re.search(r"```python\n(.*?)```", text, re.DOTALL))
}
