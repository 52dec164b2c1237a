import json
import subprocess
import sys
from dataclasses import replace

import animalbayes as ab
import numpy as np
import pandas as pd
import pytest
from animalbayes.cli import main
from animalbayes.fitting import fits as fitting
from animalbayes.fitting.engines import run_engine


def modules_after(code):
    run = subprocess.run(
        [sys.executable, "-c", f"import sys; {code}; print(*sys.modules)"], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return set(run.stdout.splitlines()[-1].split())


def test_every_public_name_resolves():
    assert all(getattr(ab, name).__name__ == name for name in ab.__all__)


def test_help_imports_nothing_slow(project):
    assert "numpy" not in modules_after("from animalbayes.cli import build_parser; build_parser().format_help()")


def test_the_version_is_the_installed_one(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"animalbayes {ab.__version__}\n"


def test_a_laplace_fit_needs_neither_arviz_nor_stan(project):
    loaded = modules_after("from animalbayes.cli import main; assert not main(['fit', 'model.toml', '--out', 'out'])")
    assert not loaded & {"arviz", "arviz_stats", "cmdstanpy", "xarray", "matplotlib.pyplot"}


def test_fit_writes_a_result_that_outlives_its_data(project, capsys):
    assert main(["fit", "model.toml", "--out", "out", "--seed", "7"]) == 0
    assert "variance[animal]" in capsys.readouterr().out
    for name in ("records.csv", "pedigree.csv", "model.toml"):
        (project / name).unlink()
    loaded = ab.load("out")
    assert loaded.seed == 7 and len(loaded.genetic_trend("cohort", draws=20).table) == 5
    assert (
        (project / "out" / "breeding_values.csv")
        .read_text()
        .startswith("id,mean,sd,q2.5,q97.5,reliability,inbreeding\n")
    )
    assert "The heritability of mass is" in (project / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "fit a model with one engine"),
        (["fit", "records.csv", "--out", "out"], "should be a file of settings"),
        (["fit", "absent.toml", "--out", "out"], "absent.toml"),
        (["fit", "model.toml", "--out", "out", "--engine", "lapalce"], "Did you mean 'laplace'"),
        (["fit", "model.toml", "--out", "out", "--seed", "-1"], "seed must be"),
        (["fit", "absent.toml", "--out", "records.csv"], "Cannot write to records.csv"),
        (["compare", "model.toml", "--out", "out", "--engines", "stan"], "two engines"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(project, capsys, arguments, message):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
    assert not (project / "out").exists()


def test_a_fit_that_fails_its_diagnostics_is_saved_and_exits_with_3(project, monkeypatch, capsys):
    monkeypatch.setattr(fitting, "run_engine", lambda *a, **k: replace(run_engine(*a, **k), failures=("It diverged.",)))
    assert main(["fit", "model.toml", "--out", "out"]) == 3
    assert "It diverged." in capsys.readouterr().err
    assert ab.load("out").failures == ("It diverged.",)
    assert "Do not rely on it" in (project / "out" / "report.html").read_text(encoding="utf-8")


def test_running_out_of_memory_is_a_message_and_keeps_the_earlier_result(project, monkeypatch, capsys):
    assert main(["fit", "model.toml", "--out", "out"]) == 0
    monkeypatch.setattr(fitting, "run_engine", lambda *_, **__: np.empty(2**55))
    assert main(["fit", "model.toml", "--out", "out", "--seed", "2"]) == 3
    assert "out of memory" in capsys.readouterr().err
    assert ab.load(project / "out").seed == 1


def test_a_comparison_replaces_a_fit_without_leaving_its_files(project):
    assert main(["fit", "model.toml", "--out", "out"]) == 0
    assert main(["compare", "model.toml", "--out", "out", "--engines", "laplace, laplace-classic"]) == 0
    assert json.loads((project / "out" / "comparison.json").read_text())["verdicts"] == {"laplace-classic": "agree"}
    assert not (project / "out" / "summary.csv").exists() and not (project / "out" / "saved").exists()
    with pytest.raises(ab.InputError, match="Choose among .*laplace"):
        ab.load("out")


def test_the_stan_program_is_printed_and_exported(project, capsys):
    code = ab.stan_program(ab.Model.from_file("model.toml")).code
    assert main(["stan", "model.toml"]) == 0
    assert code in capsys.readouterr().out
    assert main(["stan", "model.toml", "--out", "out"]) == 0
    assert [path.read_text() for path in (project / "out").glob("*.stan")] == [code]


def test_pedigree_exports_the_inbreeding_and_the_inverse(project, population, capsys):
    population.pedigree.replace("", "-999").set_axis(["x", "y", "z"], axis=1).to_csv("odd.csv", index=False)
    assert main(["pedigree", "odd.csv", "--out", "out", "--pedigree-columns", "x,y,z", "--unknown", "-999"]) == 0
    assert "250" in capsys.readouterr().out
    inbreeding = pd.read_csv("out/inbreeding.csv", index_col="id")["inbreeding"][population.ids]
    assert inbreeding.to_numpy() == pytest.approx(np.diag(population.relationship) - 1)
    inverse = pd.read_csv("out/inverse.csv")
    rows, columns = (pd.Index(population.ids).get_indexer(inverse[name]) for name in ("id1", "id2"))
    assert inverse["value"].to_numpy() == pytest.approx(np.linalg.inv(population.relationship)[rows, columns])
