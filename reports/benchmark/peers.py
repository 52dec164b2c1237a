"""R-INLA and MCMCglmm, through an installed R: the `Rscript` on the PATH, or the one that RSCRIPT names."""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import animalbayes as ab
import pandas as pd

SCRIPTS = {"INLA": "inla.R", "MCMCglmm": "mcmcglmm.R"}
TERMS = {"animal": "animal({})", "maternal": "maternal({})"}


@dataclass(frozen=True)
class Job:
    """One model for all programs. `terms` maps each variance's name to its column; parents must precede offspring."""

    name: str
    records: pd.DataFrame
    relatives: dict[str, pd.DataFrame]
    response: str = "y"
    fixed: str = "1"
    terms: dict[str, str] = field(default_factory=lambda: {"animal": "id"})
    family: str = "gaussian"
    link: str | None = None
    beta_sd: float = 148.3
    half_normal: float | None = None
    """The scale of the prior on each SD. Without it, each variance has the papers' inverse gamma."""

    def model(self) -> ab.Model:
        terms = [TERMS.get(name, "(1|{})").format(column) for name, column in self.terms.items()]
        priors = {"sd": f"half_normal({self.half_normal})"} if self.half_normal else {"variance": "inv_gamma(0.5, 0.5)"}
        keys: dict[str, Any] = {"family": self.family, "link": self.link, **self.relatives}
        formula = f"{self.response} ~ {' + '.join([self.fixed, *terms])}"
        return ab.Model(formula, self.records, priors=priors | {"beta": f"normal(0, {self.beta_sd})"}, **keys)


def rscript() -> str | None:
    return shutil.which(os.environ.get("RSCRIPT", "Rscript"))


@cache
def is_installed(package: str) -> bool:
    check = (
        f"stopifnot(all(nzchar(sapply(c('{package}', 'MCMCglmm', 'jsonlite'), function(p) system.file(package = p)))))"
    )
    return (
        bool(program := rscript()) and not subprocess.run([str(program), "-e", check], capture_output=True).returncode
    )


def run_peer(package: str, job: Job, **options: int) -> dict[str, Any]:
    """The result that the package's script prints. Its times leave out starting R and reading the files."""
    inverse_gamma = {"kind": "inv_gamma", "shape": 0.5, "scale": 0.5}
    keys = {
        "response": job.response,
        "fixed": job.fixed,
        "family": job.family,
        "link": job.link or "logit",
        "terms": [{"name": name, "column": column, "genetic": name in TERMS} for name, column in job.terms.items()],
        "beta_sd": job.beta_sd,
        "variance_prior": {"kind": "half_normal", "scale": job.half_normal} if job.half_normal else inverse_gamma,
        "seed": 1,
    }
    with tempfile.TemporaryDirectory() as folder:
        for key, table in {"records": job.records, **job.relatives}.items():
            keys[key] = f"{folder}/{key}.csv"
            table.to_csv(keys[key], index=False)
        (path := Path(folder) / "job.json").write_text(json.dumps(keys | options))
        command = [str(rscript()), str(Path(__file__).with_name(SCRIPTS[package])), str(path)]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
