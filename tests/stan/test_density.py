"""Stan's log density is the Python model's, up to a constant. The Jacobian between them is found numerically."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from animalbayes.model.families.catalogue import BinomialProbit
from animalbayes.model.parameters.priors import Partition, Single, log_prior
from animalbayes.stan.sampling.chains import read_output
from animalbayes.stan.sampling.toolchain import executable, write_json
from animalbayes.stan.tuned import program as programs
from animalbayes.stan.tuned.hyperparameters import Hyperparameters
from scipy import stats

MATERNAL = "y ~ x + animal(id) + maternal(dam) + (1|dam) + (1|year)"
REPEATED = "y ~ x + animal(id) + (1|id) + (1|year)"
OTHER = " + (1|gr(id, cov=other))"
EVERY_PRIOR = {
    "sd[animal]": "half_t(3, 0.7)",
    "variance[maternal]": "inv_gamma(1.5, 0.4)",
    "sd[dam]": "exponential(2)",
    "variance[year]": "gamma(2.5, 3)",
    "sd[residual]": "half_normal(0.8)",
    "beta[x]": "normal(0.5, 0.2)",
    "beta[Intercept]": "flat",
}
KNOWN = {"sd[animal]": "fixed(0.6)", "variance[year]": "fixed(0.3)", "beta[x]": "fixed(0.4)"}

GAUSSIAN = {
    "default priors": (MATERNAL, {}),
    "every prior": (MATERNAL, {"priors": EVERY_PRIOR}),
    "known values": (MATERNAL, {"priors": KNOWN | {"total": "fixed", "shares": "dirichlet(2, 0.7, 3)"}}),
    "sire": ("y ~ 0 + sire(sire)", {}),
    "no random term": ("y ~ x", {}),
    "repeated records": (REPEATED, {"records": "repeated"}),
    "groups of rotated records": ("y ~ x + animal(id) + (1|id) + (1|dam)", {"records": "repeated"}),
    "groups with a slope": ("y ~ x + animal(id) + (0 + x|year)", {}),
    "separate slopes": ("y ~ x + animal(id) + (1 + x||id)", {"records": "repeated"}),
    "zero sum": (MATERNAL, {"sum_to_zero": True}),
    "rounded inverse": (REPEATED, {"records": "repeated", "relatives": "rounded_inverse"}),
    "inverse with a zero sum": (REPEATED, {"records": "repeated", "relatives": "rounded_inverse", "sum_to_zero": True}),
    "inverse of no pedigree": ("y ~ x + animal(id)", {"relatives": "lattice_inverse"}),
}
CORRELATED = {
    "three traits with gaps": ("mvbind(y, gaps, y3) ~ x + animal(id)" + OTHER, {"priors": {"correlation": "lkj(2.5)"}}),
    "repeated traits": ("mvbind(y, gaps) ~ 1 + animal(id) + (1|id)" + OTHER, {"records": "repeated"}),
    "traits apart": ("mvbind(even, odd) ~ 1 + animal(id)" + OTHER, {"priors": {"sd[animal, odd]": "half_normal(1)"}}),
    "direct and maternal": ("y ~ x + animal(1|p|id) + maternal(1|p|dam)" + OTHER, {}),
    "reaction norm": ("y ~ x + animal(1 + x|id)" + OTHER, {"records": "repeated", "sum_to_zero": True}),
}
FAMILIES = {
    "logit": ("wins", {"family": "binomial", "trials": "trials"}),
    "probit": ("wins", {"family": "binomial", "link": "probit", "trials": "trials"}),
    "beta-binomial": ("wins", {"family": "beta_binomial", "trials": "trials"}),
    "poisson": ("count", {"family": "poisson", "exposure": "time"}),
    "zero-inflated": (
        "count",
        {"family": "zero_inflated_poisson", "exposure": "time", "priors": {"zero_probability": "beta(2, 3.5)"}},
    ),
    "negative binomial": ("count", {"family": "negative_binomial", "exposure": "time"}),
}


class Runner:
    """An exported program, evaluated at a flat vector of its parameters that lacks each simplex's last share."""

    def __init__(self, program, folder):
        self.program, self.folder = program, program.export(folder)
        self.executable = executable((folder / "model.stan").read_text())

    def random_point(self, rng):
        start = Hyperparameters(self.program.reduction.design).start(rng)
        start |= {
            "beta_z": rng.normal(size=self.program.data["n_fixed"]),
            "z": rng.normal(size=self.program.data["n_levels"]),
        }
        start["shares"] = start["shares"][:, :-1]
        self.shapes = {name: value.shape for name, value in start.items()}
        return np.concatenate([value.ravel() for value in start.values()])

    def _write(self, name, point):
        parts = np.split(point, np.cumsum([np.prod(shape) for shape in self.shapes.values()]))
        values = {key: part.reshape(shape) for (key, shape), part in zip(self.shapes.items(), parts, strict=False)}
        values["shares"] = np.column_stack([values["shares"], 1 - values["shares"].sum(axis=1)])
        write_json(self.folder / name, {key: value for key, value in values.items() if value.size})

    def _run(self, arguments):
        common = "data file=data.json output file=out.csv sig_figs=17"
        subprocess.run(
            [self.executable, *f"{common} {arguments}".split()], cwd=self.folder, check=True, capture_output=True
        )

    def log_density(self, point):
        self._write("point.json", point)
        self._run("log_prob constrained_params=point.json jacobian=0")
        return read_output(self.folder / "out.csv")[0]["lp__"].item()

    def gradient_error(self, point):
        self._write("point.json", point)
        self._run("init=point.json diagnose")
        rows = [line[1:].split() for line in (self.folder / "out.csv").read_text().splitlines()]
        return max(abs(float(row[4])) / (1 + abs(float(row[2]))) for row in rows if len(row) == 5 and row[0].isdigit())

    def outputs(self, points):
        for chain, point in enumerate(points, 1):
            self._write(f"point_{chain}.json", point)
        once = "num_samples=1 num_warmup=0 adapt engaged=0 algorithm=fixed_param"
        self._run(f"init=point.json sample {once} num_chains={len(points)}")
        return [read_output(self.folder / f"out_{chain + 1}.csv")[0] for chain in range(len(points))]


def unpack(program, values):
    """The hyperparameters, beta, the sampled effects, and the spare shares of each short partition."""

    def get(name):
        return values[name].ravel() if name in values else np.zeros(0)

    hyper = np.concatenate([get("variance"), get("correlation"), get(program.reduction.design.family.parameter)])
    spare = [values["shares"][0, i, size:] for i, size in enumerate(program.data["partition_size"])]
    return hyper, get("beta"), get("effect"), spare


def free_values(program, values):
    hyper, beta, effect, spare = unpack(program, values)
    priors = program.reduction.design.priors
    known = [prior.position for prior in priors if isinstance(prior, Single) and prior.distribution.is_fixed]
    known += [prior.positions[-1] for prior in priors if isinstance(prior, Partition) and prior.total.is_fixed]
    return np.concatenate([np.delete(hyper, known), beta, effect, *spare])


def python_density(program, values, joint):
    design, (hyper, beta, effect, spare) = program.reduction.design, unpack(program, values)
    dense = joint(program.reduction, hyper)
    density = log_prior(design.priors, hyper) - 0.5 * np.sum(
        (design.fixed.prior_root @ beta - design.fixed.prior_mean) ** 2
    )
    for shares, alpha, size in zip(spare, program.data["concentration"], program.data["partition_size"], strict=True):
        density += (alpha[:size].sum() - 1) * np.log(1 - shares.sum())
    if len(effect):
        density += stats.multivariate_normal(cov=dense.covariance[np.ix_(dense.sampled, dense.sampled)]).logpdf(effect)
    mean, covariance = dense.given_sampled(effect)
    eta = design.fixed.offset + design.fixed.matrix @ beta + dense.incidence @ mean
    spread = dense.incidence @ covariance @ dense.incidence.T
    if design.is_gaussian:
        return density + stats.multivariate_normal(eta, spread + dense.residual).logpdf(design.response)
    # Only a binary probit record can take an integrated effect, and then only one that is its own.
    own = np.diag(spread) * (design.size == 1) * isinstance(design.family, BinomialProbit)
    np.testing.assert_allclose(spread, np.diag(own), atol=1e-9)
    parameter = design.family_parameter(hyper)
    return density + design.family.log_density(design.response, design.size, eta / np.sqrt(1 + own), parameter).sum()


@pytest.fixture
def check(joint, tmp_path):
    def compare(design, *, marginal=False):
        rng, step = np.random.default_rng(0), 1e-6
        program = programs.compile_program(design, marginal=marginal)
        trend = {name: rng.normal(0, 0.5, program.data[name].shape) for name in ("lean", "stretch")}
        program = replace(program, data=program.data | trend)
        runner, differences = Runner(program, tmp_path), []
        for _ in range(3):
            point = runner.random_point(rng)
            moves = step * np.eye(len(point))
            centre, *moved = runner.outputs([point, *(point + moves), *(point - moves)])
            above, below = np.split(np.array([free_values(program, values) for values in moved]), 2)
            jacobian = np.linalg.slogdet((above - below) / (2 * step))[1]
            differences.append(runner.log_density(point) - python_density(program, centre, joint) - jacobian)
        assert np.ptp(differences) < 1e-5
        assert runner.gradient_error(point) < 1e-4
        return program

    return compare


@pytest.mark.parametrize(("formula", "keys"), GAUSSIAN.values(), ids=GAUSSIAN)
def test_gaussian_terms_and_priors(herd, check, formula, keys):
    check(herd.design(formula, **keys))


@pytest.mark.parametrize(
    ("case", "label"),
    [("default priors", "dam"), ("groups of rotated records", "dam"), ("groups with a slope", "year, x")],
)
def test_the_largest_independent_term_is_integrated_out_by_groups(herd, case, label):
    formula, keys = GAUSSIAN[case]
    program = programs.compile_program(herd.design(formula, **keys))
    names = program.names()
    assert names[f"variance[{program.data['group_owner']}]"] == f"variance[{label}]"
    assert not any(name.startswith(f"{label}[") for name in names.values())


@pytest.mark.parametrize(("formula", "keys"), CORRELATED.values(), ids=CORRELATED)
def test_correlated_effects_dense_matrix_and_sparse_fixed_effects(herd, check, monkeypatch, formula, keys):
    monkeypatch.setattr(programs, "_is_large_and_sparse", lambda matrix: True)
    check(herd.design(formula, **keys))


@pytest.mark.parametrize(("response", "keys"), FAMILIES.values(), ids=FAMILIES)
def test_families(herd, check, response, keys):
    program = check(herd.design(f"{response} ~ x + animal(id) + (1|year) + (1|row)", **keys))
    assert program.reduction.integrates == (keys.get("link") == "probit")


@pytest.mark.parametrize(
    "keys", [{}, {"sum_to_zero": True}, {"relatives": "relationship"}, {"records": "repeated"}], ids=str
)
def test_marginal(herd, check, keys):
    assert check(herd.design("y ~ x + animal(id)", **keys), marginal=True).data["n_levels"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("formula", [MATERNAL, "mvbind(y, y2) ~ x + animal(id) + (1|year)"])
def test_marginal_with_sampled_terms(herd, check, formula):
    check(herd.design(formula), marginal=True)


@pytest.mark.slow
def test_correlated_effects_on_a_probit_liability(herd, check):
    check(herd.design("alive ~ x + animal(1|p|id) + maternal(1|p|dam)", family="binomial", link="probit"))
