"""THIRD-PARTY-NOTICES.txt keeps up with Cargo.lock. `make notices` writes it anew."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
def test_every_crate_in_the_wheel_has_a_notice():
    command = "cargo tree --locked --features python --edges normal --prefix none"
    tree = subprocess.run(command.split(), cwd=ROOT, capture_output=True, text=True, check=True)
    crates = set(re.findall(r"^(?!gradfit )(\S+) v(\S+)", tree.stdout, re.MULTILINE))
    notices = (ROOT / "THIRD-PARTY-NOTICES.txt").read_text(encoding="utf-8")
    assert "pyo3" in dict(crates)
    assert crates <= set(re.findall(r"^  (\S+) (\S+)$", notices, re.MULTILINE))
