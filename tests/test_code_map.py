"""The crate's imports point down the table in docs/code-map.md."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_imports_point_down_the_table():
    page = (ROOT / "docs/code-map.md").read_text(encoding="utf-8")
    cells = re.findall(r"^\| (`src/[^|]*)\|", page, re.MULTILINE)
    order = [name for cell in cells for name in re.findall(r"`src/(\w+)", cell)]
    for path in (ROOT / "src").rglob("*.rs"):
        own = Path(path.relative_to(ROOT / "src").parts[0]).stem
        if own not in ("lib", "testing"):
            code = path.read_text(encoding="utf-8").split("#[cfg(test)]")[0]
            above = order[: order.index(own)]
            assert not set(re.findall(r"crate::(\w+)", code)) & set(above), path
