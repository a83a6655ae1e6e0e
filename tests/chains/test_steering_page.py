import json
import re
from pathlib import Path

import flavtag
from flavtag._settings import leaves

PAGE = Path(__file__).parents[2] / "docs" / "from-lcfiplus.md"


def test_the_page_gives_real_settings_and_their_defaults():
    defaults = dict(leaves(flavtag.LCFIPlus().to_dict()))
    rows = re.findall(r"^\|[^|]+\| `([\w.]+)`[^|]*\|([^|\n]*)\|$", PAGE.read_text(), re.MULTILINE)
    assert len(rows) > 35
    for name, default in rows:
        assert defaults[name] == json.loads(default.strip() or "null"), name
