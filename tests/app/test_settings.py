import re
from pathlib import Path

from app.settings import Settings


def test_manual_lists_exactly_the_settings():
    manual = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
    listed = re.findall(r"^\| `GRAFTWOOD_(\w+)`", manual, re.MULTILINE)
    assert sorted(listed) == sorted(name.upper() for name in Settings.model_fields)
