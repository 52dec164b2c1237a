"""The command line's grammar. It imports nothing slow until a command runs.

To add a command, declare it in `build_parser` and write `run_NAME(arguments) -> exit status` in `commands.py`.
"""

import argparse
import atexit
import gc
import io
import sys
import warnings
from pathlib import Path

from .common.errors import EngineError, InputError
from .statuses import BAD_INPUT, FAILED, INTERRUPTED

ENGINE_HELP = "laplace (the default), laplace-classic, stan, stan-plain, stan-marginal or reml"


def _listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def _column(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


def _columns(text: str) -> dict[str, str | int]:
    if len(names := _listed(text)) != 3:
        raise argparse.ArgumentTypeError("give three names or positions: the id's, the sire's and the dam's")
    return dict(zip(("id", "sire", "dam"), map(_column, names), strict=True))


class _Version(argparse.Action):
    """Looks the version up only when it is asked for, as that is slower than all the rest of `--help`."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"animalbayes {version('animalbayes')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="animalbayes",
        description="Bayesian animal models by sparse Laplace approximation and by Stan.",
        epilog="Exit status: 0 done; 2 bad input; 3 an engine failed, or a fit failed its own diagnostics.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, purpose: str, source: str = "MODEL.toml", *, needs_out: bool = True
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose[0].upper() + purpose[1:] + ".")
        added.add_argument("source", type=Path, metavar=source)
        added.add_argument("--out", type=Path, metavar="DIR", required=needs_out, help="the folder to write to")
        return added

    fit = command("fit", "fit a model with one engine")
    compare = command("compare", "fit a model with several engines, and say whether they agree")
    compare.add_argument(
        "--engines",
        metavar="E,E,...",
        type=_listed,
        help="by default laplace and stan, and for a trait that is not Gaussian laplace-classic too",
    )
    study = command("study", "run a simulation study, or resume one", "STUDY.toml")
    study.add_argument("--replicates", type=int, metavar="N", help="data sets in each setting, in place of the file's")
    study.add_argument("--workers", type=int, metavar="N", help="local processes; by default one for each core")
    study.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")
    select = command("select", "choose a model's terms by backward stepwise search")
    select.add_argument("--criterion", metavar="C", help="loo (the default), waic, dic or log_evidence")
    select.add_argument("--keep", metavar="TERM", action="append", help="a term that must stay; may be repeated")
    select.add_argument("--families", metavar="F,F,...", type=_listed, help="search in each of these families")
    validate = command("validate", "measure how well a model predicts animals whose records are held out")
    validate.add_argument("--folds", type=int, metavar="N", help="hold out each of this many random folds in turn")
    validate.add_argument("--youngest", type=float, metavar="SHARE", help="hold out this share of the youngest")
    validate.add_argument("--by", metavar="COLUMN", help="keep its groups together in the folds, or rank ages by it")
    validate.add_argument("--traits", metavar="T,T,...", type=_listed, help="hold out only these traits")
    scan = command("scan", "test each marker as a fixed effect, in a model with genotypes")
    scan.add_argument("--no-loco", dest="loco", action="store_false", help="keep each marker's chromosome in G")
    bslmm = command("bslmm", "sample the sparse multi-marker model")
    bslmm.add_argument("--most-markers", type=int, metavar="N", help="in the model at once; by default 300")
    for single in (fit, select, validate):
        single.add_argument("--engine", metavar="E", help=ENGINE_HELP)
    for seeded in (fit, compare, study, select, validate, bslmm):
        seeded.add_argument("--seed", type=int, metavar="N", help="the same seed gives the same result")
    stan = command("stan", "print a model's Stan program, or export it with its data", needs_out=False)
    stan.add_argument("--tuned", action="store_true", help="the program that the stan engine runs, where it applies")
    stan.add_argument("--marginal", action="store_true", help="the program of the stan-marginal engine")
    pedigree = command(
        "pedigree", "describe a pedigree, and export its inbreeding and inverse", "FILE", needs_out=False
    )
    pedigree.add_argument(
        "--pedigree-columns", metavar="ID,SIRE,DAM", type=_columns, help="the columns, by name or position"
    )
    pedigree.add_argument("--unknown", metavar="CODE,...", type=_listed, help="the codes for an unknown parent")
    pedigree.add_argument("--data", type=Path, metavar="FILE", help="records: also say what informs a fit to them")
    pedigree.add_argument("--trait", metavar="COLUMN", help="count only the records that have this trait")
    pedigree.add_argument("--id-column", metavar="COLUMN", type=_column, help="the records' column of ids")
    pedigree.add_argument("--missing", metavar="CODE,...", type=_listed, help="the codes for a missing trait")
    pedigree.add_argument("--prune", action="store_true", help="keep only the animals that inform the fit")
    demo = commands.add_parser("demo", help="simulate an island population, and compare the engines on two traits")
    demo.add_argument("--out", type=Path, metavar="DIR", default=Path("demo"), help="by default ./demo")
    return parser


def main(argv: list[str] | None = None) -> int:
    parser, argv = build_parser(), sys.argv[1:] if argv is None else argv
    if not argv:
        parser.print_help(sys.stderr)
        return BAD_INPUT
    arguments = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # What the imports create lives for good, and sweeping it again and again would be a large part of a quick run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        from . import commands
        from .fitting.fits import FitWarning

        with warnings.catch_warnings(action="ignore", category=FitWarning):  # commands report these themselves
            return getattr(commands, f"run_{arguments.command}")(arguments)
    except (InputError, EngineError) as error:
        print(f"animalbayes: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except MemoryError:
        print("animalbayes: out of memory. Fit fewer animals, traits or terms, or use fewer workers.", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        print("animalbayes: interrupted.", file=sys.stderr)
        return INTERRUPTED
