"""The crate's imports point down the table in docs/code-map.md."""

import re
from graphlib import TopologicalSorter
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


def test_no_files_of_a_folder_import_each_other_in_a_circle():
    for index in (ROOT / "src").rglob("mod.rs"):
        exports = re.findall(r"use (\w+)::([^;]*);", index.read_text(encoding="utf-8"))
        homes = {name: file for file, names in exports for name in re.findall(r"\w+", names)}
        imports = {}
        for path in index.parent.glob("*.rs"):
            code = path.read_text(encoding="utf-8").split("#[cfg(test)]")[0]
            names = re.findall(r"\w+", " ".join(re.findall(r"super::(\w+|\{[^;]*\})", code)))
            imports[path.stem] = {homes.get(name, name) for name in names} - {path.stem}
        TopologicalSorter(imports).prepare()  # It raises an error that names the circle.


def test_every_file_that_the_map_names_exists():
    page = (ROOT / "docs/code-map.md").read_text(encoding="utf-8")
    names = set(re.findall(r"`([\w/]+\.(?:rs|py))`", page))
    files = [path for top in ("src", "python") for path in (ROOT / top).rglob("*")]
    assert names
    assert [name for name in names if not any(path.match(name) for path in files)] == []
