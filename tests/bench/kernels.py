"""Runs build/bench/kernels, then times torch.linalg.vector_norm on an fp16 tensor of the size it had in cache."""

import re
import subprocess
import sys
import timeit
from pathlib import Path

import torch

CALLS = 200


def main():
    program = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).resolve().parents[2] / "build/bench/kernels"
    output = subprocess.run([program], capture_output=True, text=True, check=True).stdout
    print(output, end="")
    size, ours = map(float, re.search(r"fp16 in cache, (\d+) bytes: ([\d.]+) GB/s", output).groups())

    torch.set_num_threads(1)
    tensor = torch.empty(int(size) // 2, dtype=torch.float16).uniform_(-1, 1)
    seconds = min(timeit.repeat(lambda: torch.linalg.vector_norm(tensor), number=CALLS, repeat=7)) / CALLS
    theirs = size / seconds / 1e9
    print(f"fp16 in cache: {ours / theirs:.1f} times torch.linalg.vector_norm's {theirs:.1f} GB/s")


if __name__ == "__main__":
    main()
