"""Checks the gradients of an SK file's routines against central differences, in double.

A comment before a routine names the parameters to differentiate by, then one or more calls:

    // GRADIENT src k: src=5x7 r=2 | src=1x1 dst=3x4 r=0 | src=4x4 cell=9@-1..5

A stream gets a shape, by default the first one of its call. A number or vector gets its value, by
default a random one. `@LOW..HIGH` bounds random values, which are otherwise from -1 to 1.
"""

import dataclasses
import re
from pathlib import Path

import harness
import numpy as np
from harness.execution import QUICK_POCL

STEP = 1e-6
TOLERANCE = 2e-6
DTYPES = {"double": "f8", "int": "i4"}

PROLOGUE = """
#include <stdio.h>
#include <stdlib.h>
static FILE *inputs, *outputs;
static char bytes[1 << 22];
static void get(void *place, size_t size) { if (fread(place, 1, size, inputs) != size) exit(3); }
static void put(const void *place, size_t size) { fwrite(place, 1, size, outputs); }
static void load(sk_stream *s, size_t size) { get(bytes, size); sk_stream_read(s, bytes); }
static void save(sk_stream *s, size_t size) { sk_stream_write(s, bytes); put(bytes, size); }
"""

EPILOGUE = """
int main(int count, char **words) {
    inputs = fopen("inputs", "rb");
    outputs = fopen(words[count - 1], "wb");
    %s
    return fclose(outputs);
}
"""


@dataclasses.dataclass
class Parameter:
    name: str
    type: str
    dtype: str
    width: int  # scalars in an element
    is_stream: bool
    is_output: bool

    @property
    def is_real(self):
        return self.dtype == "f8"


def read_parameters(source, text):
    """Structs hold only doubles, and state how many in a comment: `} Ray; // 6 doubles`."""
    text = re.sub(r"\([^()]*\)", "", re.sub(r"\([^()]*\)", "", text))
    parameters = []
    for part in re.sub(r"<[^<>]*>|(\[[^]]*\])+", "@", text).split(","):
        role, kind, name, stream = re.match(r"\s*(out |reduce )?(\w+) (\w+)(@)?", part).groups()
        number = re.fullmatch(r"(double|int)(\d)?(?:x(\d))?", kind)
        if number:
            dtype, width = DTYPES[number[1]], int(number[2] or 1) * int(number[3] or 1)
        else:
            dtype, width = "f8", int(re.search(rf"}} {kind}; // (\d+) doubles", source)[1])
        # A reduction is called with a variable.
        is_stream = bool(stream) and role != "reduce "
        parameters.append(Parameter(name, kind, dtype, width, is_stream, bool(role)))
    return parameters


def make_arguments(parameters, call, random):
    given = dict(word.split("=") for word in call.split())
    first = next(given[p.name] for p in parameters if p.is_stream and p.name in given)
    arguments = {}
    for p in parameters:
        text, _, bounds = given.get(p.name, "").partition("@")
        low, high = map(float, bounds.split("..")) if bounds else (-1, 1)
        shape = (text or first.partition("@")[0]).split("x") if p.is_stream else []
        values = random.uniform(low, high, [*map(int, shape), p.width])
        if text and not p.is_stream:
            values[:] = text.split(",")
        arguments[p.name] = (values if p.is_real else np.floor(values)).astype(p.dtype)
    return arguments


@dataclasses.dataclass
class Trial:
    label: str
    seeds: list  # for each floating output
    directions: list  # for each named parameter: its name and a step


class Program:
    """One host program, which runs each gradient once and its original twice for each direction."""

    def __init__(self, source, seed=1):
        self.random = np.random.default_rng(seed)
        self.lines = [source, PROLOGUE]
        self.inputs = []
        self.trials = []
        pattern = r"// GRADIENT ([\w ]+):(.*)\n(?://.*\n)*\w+ void (\w+)\(((?s:.*?))\)\s*[:{]"
        for names, calls, routine, text in re.findall(pattern, source):
            self.lines.append(
                f"using {routine}_d = gradient({', '.join([routine, *names.split()])});"
            )
            for call in calls.split("|"):
                self.add_trial(routine, read_parameters(source, text), names.split(), call)
        assert self.trials
        self.lines.append(EPILOGUE % " ".join(f"trial{i}();" for i in range(len(self.trials))))

    def add_call(self, routine, parameters, repeats):
        """`repeats` has the arguments of each call. Outputs are given too, and saved afterwards."""
        self.lines.append(f"for (int turn = 0; turn < {len(repeats)}; turn++) {{")
        saves = []
        for p, value in zip(parameters, repeats[0], strict=True):
            name, size = f"{p.name}_", value.nbytes
            if p.is_stream:
                extents = ", ".join(map(str, value.shape[:-1]))
                self.lines.append(f"{p.type} {name}<{extents}>; load({name}, {size});")
            else:
                self.lines.append(f"{p.type} {name}; get(&{name}, {size});")
            if p.is_output and p.is_real:
                saves.append(f"save({name}, {size});" if p.is_stream else f"put(&{name}, {size});")
        self.lines += [f"{routine}({', '.join(f'{p.name}_' for p in parameters)});", *saves, "}"]
        self.inputs += [value.tobytes() for values in repeats for value in values]

    def add_trial(self, routine, parameters, names, call):
        arguments = make_arguments(parameters, call, self.random)
        inputs = [p for p in parameters if not p.is_output]
        outputs = [p for p in parameters if p.is_output and p.is_real]
        named = [next(p for p in inputs if p.name == name) for name in names]
        seeds = [self.random.uniform(-1, 1, arguments[p.name].shape) for p in outputs]
        derivatives = [
            dataclasses.replace(p, name=f"d_{p.name}", is_output=not p.is_output)
            for p in outputs + named
        ]
        rubbish = [np.full_like(arguments[name], 77) for name in names]
        self.lines.append(f"static void trial{len(self.trials)}(void) {{")
        values = [arguments[p.name] for p in inputs] + seeds + rubbish
        self.add_call(f"{routine}_d", inputs + derivatives, [values])
        directions = [(n, self.random.uniform(-1, 1, arguments[n].shape)) for n in names]
        moved = [
            [*(arguments | {name: arguments[name] + side * direction}).values()]
            for name, direction in directions
            for side in (STEP, -STEP)
        ]
        self.add_call(routine, parameters, moved)
        self.lines.append("}")
        self.trials.append(Trial(f"{routine} with{call}", seeds, directions))

    def write(self, folder):
        Path(folder, "test.sk").write_text("\n".join(self.lines))
        Path(folder, "inputs").write_bytes(b"".join(self.inputs))

    def read(self, path):
        """For each trial and named parameter: a label, the gradient and a fault or None."""
        with open(path, "rb") as file:

            def take(like):
                return np.frombuffer(file.read(like.nbytes)).reshape(like.shape)

            for trial in self.trials:
                gradients = [take(direction) for _, direction in trial.directions]
                for (name, direction), gradient in zip(trial.directions, gradients, strict=True):
                    above, below = ([take(seed) * seed for seed in trial.seeds] for _ in "+-")
                    change = sum((a - b).sum() for a, b in zip(above, below, strict=True))
                    noise = 1e-14 / STEP * sum(abs(a).sum() for a in above)
                    terms = gradient * direction
                    error = abs(terms.sum() - change / (2 * STEP))
                    is_close = error <= TOLERANCE * abs(terms).sum() + noise
                    fault = f"{terms.sum()}, but differences give {change / (2 * STEP)}"
                    yield f"{trial.label}, by {name}", gradient, None if is_close else fault


def find_faults(source, folder, builds, exact=True, seed=1):
    """`builds` maps skc's options to back ends. With `exact`, all must give the same bits."""
    program, faults, earliest = Program(source, seed), [], {}
    program.write(folder)
    for options, backends in builds.items():
        command = [harness.SKC, "build", *options.split(), "test.sk", "-o", "test"]
        harness.run(*command, env=harness.QUICK_CC, cwd=folder)
        for backend in backends:
            harness.run("./test", "outputs", env={"SK_BACKEND": backend} | QUICK_POCL, cwd=folder)
            for label, gradient, fault in program.read(Path(folder, "outputs")):
                if exact and not np.array_equal(earliest.setdefault(label, gradient), gradient):
                    fault = "the bits differ from those of the first run"
                if fault:
                    faults.append(f"{label} ({options} on {backend}): {fault}")
    return faults
