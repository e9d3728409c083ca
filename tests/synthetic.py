"""Writes traces of simulated runs, with more steps, layers or ranks than a real run can give in a test.

The records have the calls and operands that the PyTorch adapter writes for a textbook loop; schemas/calls.h gives
their layout.
"""

import math
import random
import sqlite3
import struct
from contextlib import closing

from support import ROOT

FP16_MAX = 65504.0
NONFINITE, IN_FP16, MEAN, IN_SCALER, SKIPPED, SYNCED = 1 << 4, 1 << 10, 1 << 13, 1 << 18, 1 << 20, 1 << 9
ORIGINS = {"backward": 1, "forward": 2, "input": 3}
LINES = {"scaler_new": 10, "optimizer_load": 12, "scaler_load": 13, "zero_grad": 20, "backward": 23, "unscale": 24}
LINES |= {"clip": 25, "step": 26, "update": 27}
LAYER_ROWS_PER_STEP = 2


def scaled_steps(count, peak_at, fault_at=lambda step: None, scale=65536.0, interval=2000, floor=0.0):
    """Run PyTorch's policy. Yields (scale, next scale, origin phase or None, unscaled gradient peak)."""
    clean = 0
    for step in range(count):
        peak = peak_at(step)
        phase = fault_at(step) or ("backward" if peak * scale > FP16_MAX else None)
        clean = 0 if phase else clean + 1
        after = max(scale / 2, floor) if phase else scale * 2 if clean == interval else scale
        clean %= interval
        yield scale, after, phase, peak
        scale = after


def noisy_peaks(seed, median=0.5, spread=0.5):
    """Log-normal, as gradient peaks are."""
    generator = random.Random(seed)
    return lambda step: median * math.exp(generator.gauss(0, spread))


class _Process:
    def __init__(self, database, number, layers, ranks):
        self.database, self.number, self.layers, self.ranks = database, number, layers, ranks
        self.patterns = {}
        insert = self.insert
        insert("sites", [(line, "/project/train.py", line, f"{kind}()") for kind, line in LINES.items()])
        insert("modules", [(i + 1, "Model", f"blocks.{i}", "Linear") for i in range(max(layers, 1))])
        roles = [
            ("output", "output", "fp16"),
            ("output.grad", "output.grad", "fp16"),
            ("weight.grad", "gradient", "fp32"),
        ]
        insert("tensors", [(3 * i + j + 1, i + 1, *role) for i in range(layers) for j, role in enumerate(roles)])
        insert("origins", [(n, phase, 1 if phase != "input" else None, *[None] * 6) for phase, n in ORIGINS.items()])

    def insert(self, table, rows):
        rows = [(self.number, *row) for row in rows]
        if rows:
            columns = [name for _, name, *_ in self.database.execute(f"PRAGMA table_info({table})")][: len(rows[0])]
            marks = ", ".join("?" * len(columns))
            self.database.executemany(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})", rows)

    def pattern(self, opening, phase):
        if (opening, phase) not in self.patterns:
            number = self.patterns[opening, phase] = len(self.patterns) + 1
            bad, bad_loss = NONFINITE * bool(phase), NONFINITE * (phase in ("forward", "input"))
            calls = [
                (kind, 0 if kind == "optimizer_load" else None, None if kind == "optimizer_load" else 0, 0, 0)
                for kind in opening
            ]
            calls += [("zero_grad", 0, None, 0, 0), ("forward", None, None, IN_FP16, 0), ("scale", None, 0, 0, 0)]
            calls += [("backward", 0, 0, MEAN | bad_loss | SYNCED * (self.ranks > 1), 0), ("unscale", 0, 0, bad, 0)]
            calls += [("clip", 0, None, bad, 0), ("scaler_step", 0, 0, 0, 0)]
            calls += [("origin", 0, None, 0, ORIGINS[phase])] if phase else []
            calls += [("step", 0, 0, IN_SCALER | bad | SKIPPED * bool(phase), 0)]
            rows = [
                (number, i, kind, LINES.get(kind), *rest, kind == "update") for i, (kind, *rest) in enumerate(calls)
            ]
            self.insert("patterns", rows)
        return self.patterns[opening, phase]

    def layer_rows(self, step, scale, peak, activation_at):
        for i in range(self.layers):
            yield step, 3 * i + 1, activation_at(step, i), 0, 0, None, None
            yield step, 3 * i + 2, peak * scale / 4, 0, 0, None, None
            yield step, 3 * i + 3, peak * scale, 0, 0, peak * scale, peak

    def write(self, steps, opening, interval, activation_at):
        records, next_sample, operands = [], 0, None
        for step, (scale, after, phase, peak) in enumerate(steps):
            if operands is None:
                operands = [scale, 2, 0.5, interval, math.nan, 1] * sum(kind != "optimizer_load" for kind in opening)
            norm = math.nan if phase else 4 * peak
            loss = math.nan if phase in ("forward", "input") else 1 + 3 / math.sqrt(step + 1)
            applied = norm if phase else min(norm, 1)
            operands += [scale, 1, loss, math.nan, scale, norm * scale, 1, norm, norm, applied]
            operands += [1, 1, 1, 0] * bool(phase) + [applied]
            update = (0, 0, scale, bool(phase), 1, loss, norm * scale, norm, applied, int(bool(phase)), 0)
            rest = (
                None if phase else peak * scale,
                1e-3,
                1.0,
                ORIGINS.get(phase),
                None,
                step if self.ranks > 1 else None,
                step,
            )
            records.append(
                (step, step, *update, *rest, self.pattern(opening, phase), struct.pack(f"<{len(operands)}f", *operands))
            )
            opening, operands = ("update",), [scale, after]
            if self.layers and step >= next_sample and not phase:
                self.insert("layer_rows", self.layer_rows(step, scale, peak, activation_at))
                next_sample = step + max(8, 3 * self.layers // LAYER_ROWS_PER_STEP, step // 64)
            if len(records) == 10000:
                self.insert("records", records)
                records = []
        self.insert("records", records)


def write_run(
    path, steps, *, ranks=1, layers=0, interval=2000, opening=("scaler_new",), activation_at=lambda step, layer: 10.0
):
    """Add a run to the trace. `steps` is a function that gives what scaled_steps does, anew for each rank."""
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            database.executescript((ROOT / "schemas" / "migrations" / "1.sql").read_text())
        add = database.execute
        launch = add(
            "INSERT INTO launches (version, program, started, ended, exit_code) VALUES ('0', 'python', 0, 1, 0)"
        ).lastrowid
        run = add("INSERT INTO runs (launch, world_size, started) VALUES (?, ?, 0)", (launch, ranks)).lastrowid
        for rank in range(ranks):
            number = add(
                "INSERT INTO processes (run, launch, rank, script, front_end, backend, ended, clean_exit) "
                "VALUES (?, ?, ?, 'train.py', 'pytorch', 'cpu', 1, 1)",
                (run, launch, rank),
            ).lastrowid
            _Process(database, number, layers, ranks).write(steps(), opening, interval, activation_at)
    return path


def copy_to_ranks(path, ranks):
    """Widen a trace's only run, with copies of its first rank. That is much faster than writing each."""
    tables = ("sites", "modules", "tensors", "origins", "patterns", "records", "layer_rows")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        (present,) = database.execute("SELECT world_size FROM runs").fetchone()
        database.execute("UPDATE runs SET world_size = ?", (ranks,))
        for table in ("processes", *tables):
            key, *rest = (name for _, name, *_ in database.execute(f"PRAGMA table_info({table})"))
            values = ", ".join("?1" if name == "rank" else name for name in rest)
            copy = f"INSERT INTO {table} SELECT ?1 + 1, {values} FROM {table} WHERE {key} = 1"
            database.executemany(copy, [(rank,) for rank in range(present, ranks)])
    return path
