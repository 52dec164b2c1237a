from dataclasses import replace

import numpy as np
import pytest
from animalbayes.fitting.engines import run_engine

from ..results.conftest import binary, bivariate, gaussian, population  # noqa: F401


@pytest.fixture(scope="session")
def chained():
    """A stand-in for Stan that needs no compiler: the Laplace engine's independent draws, as four chains."""

    def sample(design, seed=2, **changes):
        posterior = run_engine(design, "laplace", seed=seed)
        draws = {name: getattr(posterior, name)[0] for name in ("hyper", "beta", "rate")}
        draws = {name: values.reshape(4, 1000, *values.shape[1:]) for name, values in draws.items()}
        return replace(
            posterior,
            engine="stan",
            weighted=None,
            beta_marginals=None,
            sample_stats={"diverging": np.zeros((4, 1000), dtype=bool)},
            seconds={"compile": 10.0, "warmup": 1.0, "sampling": 3.0, "total": 14.0},
            **draws | changes,
        )

    return sample
