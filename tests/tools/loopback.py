"""Running Python in a network namespace that has only loopback. Every use of Ray goes here."""

import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# The process namespace ends every process that was started inside, however the test ends.
UNSHARE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
SET_INTERFACE_FLAGS, UP = 0x8914, 1


def run_isolated(*python_arguments):
    """Fails the test if Python fails. Skips it if there is no namespace, except in CI."""
    as_root = [] if getattr(os, "geteuid", int)() == 0 else ["--map-root-user"]
    try:
        refusal = subprocess.run([*UNSHARE, *as_root, "true"], capture_output=True, text=True)
        reason = refusal.returncode and (refusal.stderr or "unshare failed")
    except FileNotFoundError:
        reason = "there is no unshare command"
    if reason:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"Ray runs only in a loopback-only network namespace: {reason}")
    result = subprocess.run(
        [*UNSHARE, *as_root, sys.executable, __file__, *map(str, python_arguments)],
        env={k: v for k, v in os.environ.items() if k != "RAY_ADDRESS"} | {"PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


def is_isolated():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def bring_loopback_up():
    import fcntl

    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))


if __name__ == "__main__":
    bring_loopback_up()
    sys.exit(subprocess.call([sys.executable, *sys.argv[1:]]))
