"""Reads cargo's JSON messages, and prints the name and path of each program to bundle."""

import json
import sys

TESTS = {
    "behaviour": "test-behaviour",
    "warpweft_backend": "test-backend",
    "warpweft_kernels": "test-kernels",
}


def main() -> None:
    for message in map(json.loads, sys.stdin):
        if not message.get("executable"):
            continue
        name = message["target"]["name"]
        bundled = TESTS.get(name) if message["profile"]["test"] else name
        if bundled:
            print(bundled, message["executable"], sep="\t")


if __name__ == "__main__":
    main()
