from ..model.conftest import dense, fitted, pedigree, population, records, tabular, write  # noqa: F401
