import pytest

from ..results.conftest import population  # noqa: F401


@pytest.fixture
def project(population, tmp_path, monkeypatch):  # noqa: F811
    """The working folder of a user with a pedigree, records and a model file."""
    population.pedigree.to_csv(tmp_path / "pedigree.csv", index=False)
    population.records.to_csv(tmp_path / "records.csv", index=False)
    (tmp_path / "model.toml").write_text(
        'formula = "mass ~ sex + animal(id)"\ndata = "records.csv"\npedigree = "pedigree.csv"\n'
    )
    monkeypatch.chdir(tmp_path)
    return tmp_path
