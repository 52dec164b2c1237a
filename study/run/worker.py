"""A local worker: it reads a plan and then tasks from standard input, and answers each, until the input ends."""

import os
import pickle
import sys
from contextlib import suppress


def serve() -> None:
    # Compiled libraries print to standard output, which would corrupt the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with suppress(EOFError, BrokenPipeError):
        plan = pickle.load(sys.stdin.buffer)
        while True:
            pickle.dump(plan.run(pickle.load(sys.stdin.buffer)), answers)


if __name__ == "__main__":
    serve()
