from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets and reference cases, which is kept outside the repository."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the public data sets are absent")
    return folder
