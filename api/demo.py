"""The demonstration: a simulated island population, its files, and the engines compared on two of its traits."""

from pathlib import Path

from .common.errors import InputError
from .common.runtime.files import write_csv
from .common.runtime.output import writing
from .compare.comparison import Comparison
from .compare.running import compare_engines
from .fitting.fits import fit
from .model.building.model import Model
from .results.fit import Fit
from .stan.sampling.toolchain import require_cmdstan
from .study.simulate.populations import island_pedigree
from .study.simulate.responses import simulate

ANIMALS = 2000
FILES = Path(__file__).parent / "templates" / "demo"
TRAITS = {
    "mass": (
        "gaussian",
        {"beta[Intercept]": 30.0, "beta[sex[T.male]]": 1.0, "variance[animal]": 1.6, "variance[residual]": 2.4},
    ),
    "survived": ("binomial", {"beta[Intercept]": -0.3, "beta[sex[T.male]]": 0.4, "variance[animal]": 2.2}),
}
"""Both have a heritability of 0.4."""


def write_inputs(folder: Path) -> None:
    """The tables, a model file for each trait, and a study file, for users to copy."""
    animals = island_pedigree(ANIMALS)
    pedigree, records = animals[["id", "sire", "dam"]], animals[["id", "sex", "cohort"]]
    for seed, (trait, (family, parameters)) in enumerate(TRAITS.items(), start=1):
        placeholder = records.assign(**{trait: records["id"] % 2})
        model = Model(f"{trait} ~ sex + animal(id)", placeholder, pedigree=pedigree, family=family)
        records[trait] = simulate(model, parameters, seed=seed)[trait].round(2)
    with writing(folder, "demo") as staging:
        write_csv(staging / "pedigree.csv", pedigree, index=False)
        write_csv(staging / "records.csv", records, index=False)
        for path in FILES.iterdir():
            (staging / path.name).write_bytes(path.read_bytes())


def missing_stan() -> str:
    """How to install CmdStan, or nothing if it is there."""
    try:
        require_cmdstan()
    except InputError as error:
        return str(error)
    return ""


def run_trait(folder: Path, trait: str, *, with_stan: bool) -> tuple[Path, Comparison | Fit]:
    """Where the result is, and the result. The Laplace engines do not differ on a Gaussian trait, so one is enough."""
    model = Model.from_file(folder / f"{trait}.toml")
    if model.design.is_gaussian and not with_stan:
        result = fit(model)
        result.save(folder / trait)
        return folder / trait, result
    comparison = compare_engines(model, None if with_stan else ("laplace", "laplace-classic"))
    return comparison.save(folder / trait), comparison
