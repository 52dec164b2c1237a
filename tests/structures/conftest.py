from ..model.conftest import dense, pedigree, records, tabular  # noqa: F401
