import asyncio
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import animalbayes as ab
import pandas as pd
import pytest
from animalbayes.cli import main
from animalbayes.common.runtime.progress import listening
from animalbayes.study.plan.replicates import Task
from animalbayes.study.run import local

STUDY = """
kind = "bias"
replicates = 40
[parameters]
"variance[animal]" = 0.5
"variance[residual]" = 0.5
[population]
size = 200
[model]
formula = "y ~ sex + animal(id)"
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "study.toml"
    path.write_text(STUDY)
    return path


@pytest.fixture(scope="module")
def expected(path):
    return ab.Study.from_file(path).run(workers=1).replicates


def once_under_way(action):
    done = []

    def listen(activity, fraction):
        if fraction and not done:
            done.append(fraction)
            action()

    return listening(listen)


def fatal(plan, replicates, mark=None):
    """A plan whose worker dies on some replicates: always, or only until it has left a `mark`."""

    def run(task):
        if task.replicate in replicates and not (mark and mark.exists()):
            if mark:
                mark.touch()
            os._exit(1)
        return plan.run(task)

    return SimpleNamespace(run=run)


def rows_of(plan, count):
    rows = local.run_locally(plan, [Task(1, replicate, "full", "laplace") for replicate in range(1, count + 1)], 2)
    return pd.DataFrame(rows).sort_values("replicate", ignore_index=True)


def test_local_workers_give_the_same_rows_though_one_dies(path, expected, tmp_path):
    rows = rows_of(fatal(ab.Study.from_file(path).plan, range(3, 4), tmp_path / "died"), 4)
    assert (tmp_path / "died").exists() and not multiprocessing.active_children()
    assert rows["h2:mean"].tolist() == expected["h2:mean"][:4].tolist()


def test_a_fit_that_kills_its_worker_costs_no_other(path):
    rows = rows_of(fatal(ab.Study.from_file(path).plan, range(2, 3)), 2)
    assert rows["status"].tolist() == ["ok", "error"] and "worker died" in rows["message"][1]


def test_workers_that_cannot_run_stop_the_study(monkeypatch):
    monkeypatch.setattr(local, "MOST_DEATHS_IN_A_ROW", 1)
    with pytest.raises(ab.EngineError, match="keep dying"):
        rows_of(fatal(None, range(9)), 4)


def test_a_cluster_by_address_gives_the_same_rows_though_a_worker_is_killed(path, expected):
    """No client is open beside the study's own, as none is for a user who gives an address."""
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster:
        with pytest.raises(ValueError, match="No clients found"):
            distributed.default_client()
        nanny = cluster.workers[0]
        victim = nanny.pid
        with once_under_way(lambda: os.kill(victim, signal.SIGKILL)):
            result = ab.Study.from_file(path).run(scheduler=cluster.scheduler_address)
        assert nanny.pid != victim
    pd.testing.assert_frame_equal(result.replicates, expected, check_exact=True)


def test_a_request_that_the_cluster_loses_is_made_again(path, expected, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("animalbayes.study.run.cluster.PATIENCE", 0.5)
    options = {"n_workers": 1, "processes": False, "host": "tcp://127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster, direct_to_workers=False) as client:
        requests = []

        async def gather(keys):
            requests.append(keys)
            if len(requests) == 1:
                await asyncio.Event().wait()
            return await cluster.scheduler.gather(keys)

        cluster.scheduler.handlers["gather"] = gather
        result = ab.Study.from_file(path, replicates=2).run(scheduler=client)
    assert requests[0] == requests[1]
    pd.testing.assert_frame_equal(result.replicates, expected[:2], check_exact=True)


def test_a_killed_script_resumes(path, expected, tmp_path):
    script, progress = tmp_path / "unguarded.py", tmp_path / "out" / "progress.jsonl"
    script.write_text(
        f"import animalbayes as ab\nab.Study.from_file({str(path)!r}, replicates=999).run('out', workers=2)"
    )
    with subprocess.Popen([sys.executable, script], cwd=tmp_path) as process:
        while process.poll() is None and (not progress.exists() or progress.read_text().count("\n") < 4):
            time.sleep(0.02)
        process.kill()
    with progress.open("a") as file:
        file.write('{"setting": 1, "repl')
    result = ab.Study.from_file(path).run(progress.parent, workers=1)
    pd.testing.assert_frame_equal(result.replicates, expected, check_exact=True)
    assert "from an earlier run" in str(result)
    assert "\n0 fits in" in str(ab.Study.from_file(path).run(progress.parent, workers=1))


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("sex + ", "", "model or data"),
        ("size = 200", "size = 201", "model or data"),
        ('residual]" = 0.5', 'residual]" = 0.6', "parameter values"),
        ("replicates = 40", "seed = 2", "seed"),
    ],
)
def test_a_changed_study_does_not_resume(path, tmp_path, old, new, changed):
    ab.Study.from_file(path, replicates=1).run(tmp_path / "out")
    stored = (tmp_path / "out" / "progress.jsonl").read_bytes()
    (tmp_path / "other.toml").write_text(STUDY.replace(old, new))
    with pytest.raises(ab.InputError, match=f"changed: {changed}"):
        ab.Study.from_file(tmp_path / "other.toml").run(tmp_path / "out")
    assert (tmp_path / "out" / "progress.jsonl").read_bytes() == stored


def test_a_foreign_progress_file_is_left_alone(path, tmp_path):
    (tmp_path / "progress.jsonl").write_text("mine")
    with pytest.raises(ab.InputError, match="not the progress of a study"):
        ab.Study.from_file(path).run(tmp_path)
    assert (tmp_path / "progress.jsonl").read_text() == "mine"


def test_a_sparse_inverse_reaches_the_workers(make_model, halves):
    inverse = ab.describe_pedigree(ab.island_pedigree(300, cohorts=4)).inverse()
    study = ab.Study(make_model("y ~ animal(id)", inverse=inverse), "bias", parameters=halves, replicates=2)
    pd.testing.assert_frame_equal(study.run(workers=1).replicates, study.run(workers=2).replicates)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("replicates", "replicats", "Did you mean 'replicates'"),
        ('"bias"', '"powr"', "Did you mean 'power'"),
        ('"bias"', '"power"', "Name the term to leave out"),
        ('"bias"', '"power"\nwithout = "animal(id)"', "Give the `values`"),
        ('"bias"', '"calibration"', "no use for `parameters`"),
        ("size", "siez", "Did you mean 'size'"),
        ("formula", "formla", "Did you mean 'formula'"),
        ("= 40", "= 0", "at least 1"),
        ("= 40", "= 40\nformat_version = 9", "format_version 9"),
        ("= 40", '= 40\nvary = "h2"\nvalues = [1.5]', "h2 cannot be 1.5"),
        ("= 40", '= 40\nvary = "variance[animal]"\nvalues = [2]\nat_expense_of = "variance[residual]"', "cannot be 2"),
        ("size = 200", "recorded = 9999", "Only 3,574 animals"),
    ],
)
def test_a_faulty_study_file_is_refused(tmp_path, capsys, old, new, message):
    (tmp_path / "study.toml").write_text(STUDY.replace(old, new))
    assert main(["study", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err


def test_the_demo_without_stan_leaves_files_that_the_commands_take(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("CMDSTAN", str(tmp_path / "absent"))
    assert main(["demo", "--out", str(tmp_path)]) == 0
    assert "conda install" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "mass/summary.csv", index_col=0).loc["h2", "mean"] == pytest.approx(0.4, abs=0.1)
    assert (tmp_path / "survived/comparison.json").is_file()
    out = ["--out", str(tmp_path / "more")]
    assert main(["study", str(tmp_path / "power.toml"), "--replicates", "2", "--workers", "1", *out]) == 0
    assert len(pd.read_csv(tmp_path / "more/replicates.csv")) == 5 * 2 * 2
    assert main(["select", str(tmp_path / "mass.toml"), "--keep", "sex", *out]) == 0
    assert "best model by LOO is mass ~ sex + animal(id)" in capsys.readouterr().out
