"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import animalbayes as ab
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The folder that the examples assume."""
    pedigree, rng = ab.island_pedigree(600), np.random.default_rng(0)
    records = pedigree[["id", "cohort", "sex"]].assign(age=rng.integers(1, 6, 600), seasons=rng.integers(1, 5, 600))
    model = ab.Model("age ~ animal(id)", records, pedigree=pedigree)
    first, second = (
        ab.simulate(model, {"variance[animal]": 1, "variance[residual]": 0}, seed=k)["age"] for k in (1, 2)
    )
    records["mass"] = 30 + first + rng.normal(size=600)
    records["tarsus"] = 20 + (first + second) / 2 + rng.normal(size=600)
    records["survived"] = (first + rng.logistic(size=600) > 0).astype(int)
    records["eggs"] = rng.poisson(records.seasons * np.exp(second / 2))
    records.to_csv(tmp_path / "records.csv", index=False)
    pedigree[["id", "sire", "dam"]].to_csv(tmp_path / "pedigree.csv", index=False)
    keys = 'formula = "mass ~ sex + animal(id)"\ndata = "records.csv"\npedigree = "pedigree.csv"\n'
    (tmp_path / "model.toml").write_text(keys)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in MANUAL if examples(page)], ids=lambda page: page.name)
@pytest.mark.filterwarnings("error::animalbayes.FitWarning")
def test_examples_run_without_a_failed_fit(project, page):
    names = {}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)
    assert names["ab"] is ab


@pytest.mark.parametrize("page", [*MANUAL, *sorted((ROOT / "reports").glob("*.md"))], ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert set(re.findall(r"`ab\.(\w+)", text)) == set(ab.__all__)
