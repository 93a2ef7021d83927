"""Rules on names that no linter holds."""

import re
from collections import Counter

from tests.commands import ROOT


def test_no_class_name_is_used_twice():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "splitaudit").rglob("*.py"))
    names = Counter(re.findall(r"^class _?(\w+)", source, re.MULTILINE))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []
