"""Signals in the middle of calls, the last of which would run for hours."""

import os
import signal
from pathlib import Path

import numpy as np
import sk

kernels = sk.load(Path(__file__).with_name("kernels.sk"))
ones = np.ones(100, "f4")


def call_and_carry_on(*_):
    assert kernels.saxpy(2, ones, ones)[0] == 3


def churned(turns, values):
    values = values.copy()
    kernels.churn(turns, values)
    return values


# A group that ran twice or not at all would show.
start = np.arange(20_000, dtype="u4")
expected = start
for _ in range(50):
    expected = churned(2000, expected)
call_and_carry_on()
signal.signal(signal.SIGALRM, call_and_carry_on)
signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
assert (churned(100_000, start) == expected).all()

kernels.repeat(1, ones)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for entry, turns, output in [
    (kernels.repeat, 10**12, ones),
    (kernels.churn, 10**7, np.zeros(10**7, "u4")),
]:
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        entry(turns, output)
    except KeyboardInterrupt:
        print("interrupted", flush=True)
os._exit(0)  # a device may still be running the kernel
