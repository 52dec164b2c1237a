"""Runs its arguments as a command, and prints the wall seconds and the peak gigabytes.

It is a small process of its own because a child's recorded peak is never below the size of its parent.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    began = time.perf_counter()
    subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    print(time.perf_counter() - began, peak)
