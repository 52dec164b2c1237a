import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_quick_mode_writes_every_page_with_its_figures(tmp_path):
    data = ROOT.parent / "shared" / "data"
    options = ["--data", data] if data.is_dir() else []
    subprocess.run([sys.executable, "-m", "reports", "--quick", "--out", tmp_path, *options], cwd=ROOT, check=True)
    assert {page.name for page in tmp_path.glob("*.md")} == {page.name for page in (ROOT / "reports").glob("*.md")}
    for page in tmp_path.glob("*.md"):
        text = page.read_text(encoding="utf-8")
        assert f"python -m reports {page.stem}" in " ".join(text.split())
        assert all((tmp_path / figure).is_file() for figure in re.findall(r"\((figures/.*?)\)", text))
