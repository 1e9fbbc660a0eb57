"""Times a loop of the cheapest call, 16 frames deep, and leaves the nanoseconds of one in a file.

Usage: python_loop.py CALLS FUNCTIONS, where so many different functions take turns in 15 frames.
"""

import os
import sys
import time

SOURCE = """
def function_{number}(depth, calls):
    if depth > 1:
        return function_{callee}(depth - 1, calls)
    start = time.monotonic_ns()
    for _ in range(calls):
        os.getppid()
    return (time.monotonic_ns() - start) // calls
"""

os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
calls, functions = map(int, sys.argv[1:])
scope: dict[str, object] = {"os": os, "time": time}
for number in range(functions):
    source = SOURCE.format(number=number, callee=(number + 1) % functions)
    exec(compile(source, f"module_{number // 3}.py", "exec"), scope)  # noqa: S102
first = scope["function_0"]
assert callable(first)
with open("ns-per-call", "w") as result:
    result.write(str(first(15, calls)))
