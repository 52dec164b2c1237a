"""The scan and BSLMM against GEMMA, on the mice and on a large simulated herd.

    python -m reports.benchmark.against_gemma --data FOLDER    the mice, in about 3 minutes
    python -m reports.benchmark.against_gemma --large          5,000 animals by 50,000 markers, in about 4 minutes

Each keeps its table under results/, from which `python -m reports benchmark --reuse` writes the page.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import animalbayes as ab
import numpy as np
import pandas as pd
from animalbayes.results.inference_data import chain_diagnostics
from bed_reader import to_bed

from ..page import Page, Run

WARM_UP, STEPS = 30_000, 300_000
LONG_CHAIN_RATE = 137 / 243
"""GEMMA's effective draws per CPU second in the run that gave the mice's reference answers."""
CHROMOSOMES, FOUNDERS, SIBS, GENES = 20, 200, 10, 200


def timed[T](work: Callable[[], T]) -> tuple[T, float, float]:
    """The result, the wall seconds, and the CPU seconds with those of any child process."""

    def clocks() -> np.ndarray:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime])

    began, result = clocks(), work()
    return result, *(clocks() - began)


def prepare(folder: Path, bed: Path, trait: pd.Series) -> Path:
    """The model file, and for GEMMA the trait in the order of the .fam."""
    ids = pd.read_csv(bed.with_suffix(".fam"), sep=r"\s+", header=None, dtype=str)[1]
    trait.reindex(ids).to_csv(folder / "trait.txt", index=False, header=False, na_rep="NA")
    trait.rename("y").to_csv(folder / "records.csv", index_label="id")
    (path := folder / "model.toml").write_text(
        f"formula = 'y ~ animal(id)'\ndata = 'records.csv'\ngenotypes = '{bed}'\n"
    )
    return path


def gemma(folder: Path, bed: Path, *options: object) -> None:
    command = ["gemma", "-bfile", bed.with_suffix(""), "-p", "trait.txt", "-o", "run", *options]
    subprocess.run(list(map(str, command)), cwd=folder, check=True, capture_output=True)


def scan_row(work: str, target: float, model: Path, bed: Path, runs: int) -> dict[str, object]:
    folder = model.parent

    def ours() -> pd.DataFrame:
        table = ab.scan(ab.Model.from_file(model), loco=False).table
        table.to_csv(folder / "ours.csv")
        return table

    def theirs() -> None:
        gemma(folder, bed, "-gk", 1)
        gemma(folder, bed, "-k", "output/run.cXX.txt", "-lmm", 1)

    command = [sys.executable, "-m", "animalbayes", "scan", str(model), "--no-loco", "--out", str(folder / "out")]
    meter = [sys.executable, str(Path(__file__).with_name("meter.py"))]
    seconds, gigabytes = map(float, subprocess.run(meter + command, check=True, capture_output=True).stdout.split())
    row: dict[str, object] = {"work": work, "target": target, "runs": runs, "command": seconds, "gigabytes": gigabytes}
    times = []
    for _ in range(runs):
        table, *own = timed(ours)
        times.append([*own, *(timed(theirs)[1:] if shutil.which("gemma") else ())])
    row |= dict(zip(["ours", "our_cpu", "gemma", "gemma_cpu"], np.median(times, axis=0), strict=False))
    if "gemma" in row:
        found = pd.read_csv(folder / "output" / "run.assoc.txt", sep="\t", index_col="rs")
        row["gap"] = ((table.effect - found.beta) / found.se).abs().max()
    return row


def bslmm_row(model: Path, bed: Path) -> dict[str, object]:
    ab.bslmm(ab.Model.from_file(model))  # compiles, if numba's cache is cold
    result, wall, cpu = timed(lambda: ab.bslmm(ab.Model.from_file(model)))
    summary = result.summary()
    row = {"work": "BSLMM, mice", "target": 30, "runs": 1, "ours": wall, "our_cpu": cpu}
    row |= {"our_draws": summary.ess["markers_included"], "our_pve": summary["mean"]["pve"]}
    if shutil.which("gemma"):
        _, wall, cpu = timed(partial(gemma, model.parent, bed, "-bslmm", 1, "-w", WARM_UP, "-s", STEPS, "-seed", 1))
        draws = pd.read_csv(model.parent / "output" / "run.hyp.txt", sep=r"\s+")
        effective = chain_diagnostics(draws.n_gamma.to_numpy(dtype=float).reshape(2, -1))["ess"]
        row |= {"gemma": wall, "gemma_cpu": cpu, "gemma_draws": effective, "gemma_pve": draws.pve.mean()}
    return row


def measure(run: Run) -> pd.DataFrame:
    assert run.data
    bed = (run.data / "mice" / "mice.bed").resolve()
    with tempfile.TemporaryDirectory() as folder:
        model = prepare(Path(folder), bed, pd.read_csv(bed.with_name("phenotypes.csv"), index_col="id").cd8)
        return pd.DataFrame([scan_row("Scan, mice, 1,814 × 4,484", 4, model, bed, 3), bslmm_row(model, bed)])


def simulate(bed: Path, animals: int, markers: int) -> pd.Series:
    """Write families of full sibs, with about one crossover on each chromosome, and give a trait with h² = 0.5."""
    rng, each = np.random.default_rng(1), markers // CHROMOSOMES
    genes, starts = np.empty((animals, 2, markers), dtype=np.int8), np.arange(0, markers, each)
    genes[:FOUNDERS] = rng.random((FOUNDERS, 2, markers)) < rng.uniform(0.1, 0.9, markers)
    for first in range(FOUNDERS, animals, SIBS):
        for side, parent in enumerate(rng.choice(first, 2, replace=False)):
            for child in range(first, min(first + SIBS, animals)):
                crossovers = np.append(starts[rng.random(len(starts)) < 0.5], rng.integers(markers, size=CHROMOSOMES))
                genes[child, side] = np.where(np.bincount(crossovers, minlength=markers).cumsum() % 2, *genes[parent])
    dosages, ids = genes.sum(axis=1, dtype=np.int8), [f"a{k}" for k in range(animals)]
    places = {"chromosome": (1 + np.arange(markers) // each).astype(str), "bp_position": 1 + np.arange(markers) % each}
    to_bed(bed, dosages, {"iid": ids, **places})
    genetic = dosages[:, rng.choice(markers, GENES, replace=False)] @ rng.standard_normal(GENES)
    return pd.Series(genetic / genetic.std() + rng.standard_normal(animals), ids)


def measure_large(run: Run) -> pd.DataFrame:
    animals, markers = run.size((5000, 50_000), (300, 1000))
    with tempfile.TemporaryDirectory() as folder:
        bed = Path(folder) / "herd.bed"
        model = prepare(Path(folder), bed, simulate(bed, animals, markers))
        return pd.DataFrame([scan_row(f"Scan, simulated, {animals:,} × {markers:,}", 2.5, model, bed, 1)])


def section(page: Page, met: Callable[[float, float], str]) -> None:
    run = page.run
    tables = [run.results("benchmark-gemma", partial(measure, run))] if run.data and not run.quick else []
    table = pd.concat([*tables, run.results("benchmark-gemma-large", partial(measure_large, run))], ignore_index=True)
    page.heading("The scan and BSLMM against GEMMA")
    if "gemma" not in table:
        return page.text("`gemma` was not on the PATH, so this comparison is missing.")
    scans = table.dropna(subset="command")
    page.text(
        """Wall seconds from the PLINK files to the table of tests, with G and without leaving out chromosomes, on all
        cores. GEMMA runs `-gk 1` and then `-lmm 1`. Ours is a call in a running process; the whole command also starts
        Python and draws the report. The gap is the largest difference of an effect, in standard errors."""
    )
    ratio = scans.gemma / scans.ours
    shown = {"Work": scans.work, "animalbayes": scans.ours, "GEMMA": scans.gemma, "Times faster": ratio.round(1)}
    shown |= {"Target": list(map(met, ratio, scans.target)), "Whole command": scans.command}
    page.table(pd.DataFrame(shown | {"Its peak GB": scans.gigabytes, "Gap": scans.gap}))
    for row in table[table.command.isna()].itertuples():
        ours, theirs = row.our_draws / row.our_cpu, max(row.gemma_draws / row.gemma_cpu, LONG_CHAIN_RATE)
        page.text(
            f"""On the mice's `cd8`, BSLMM makes {ours:.0f} effective draws of the number of markers per CPU second,
            with set-up and warm-up. GEMMA made {row.gemma_draws:.0f} in {row.gemma_cpu:.0f} CPU seconds over {STEPS:,}
            steps here. A short chain may not mix, and a million steps on one core of another machine gave
            {LONG_CHAIN_RATE:.2f} a second. Ours is {ours / theirs:.0f} times the better of the two (target
            {met(ours / theirs, row.target)}). The PVE is {row.our_pve:.3f}, and GEMMA's {row.gemma_pve:.3f}."""
        )
    return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--data", type=Path, metavar="FOLDER", help="the public data sets, with mice/")
    which.add_argument("--large", action="store_true")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1], help="by default reports/")
    options = parser.parse_args()
    alone = Run(options.out, data=options.data)
    name, compute = ("benchmark-gemma-large", measure_large) if options.large else ("benchmark-gemma", measure)
    print(alone.results(name, partial(compute, alone)).T.to_string(header=False))
