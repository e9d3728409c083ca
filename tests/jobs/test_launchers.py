"""Each launcher's ranks become one run, in one file or several."""

import csv
import importlib.util
import json
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cli.harness import count, finish, wait_until
from support import BUILD, GSANALYZE, free_port, query, record, report, run

RANK = Path(__file__).with_name("rank.py")
STEPS, BAD_STEP = 8, 4
SAMPLE = [BUILD / "samples" / "train", "--steps", "20"]


def torchrun(port, *options):
    return [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={port}", *options]


def together(*jobs):
    """Each job is the trace, the command, and what else `record` takes."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        results = list(pool.map(lambda job: record(job[0], *job[1], **job[2]), jobs))
    assert [result.returncode for result in results] == [0] * len(jobs), [result.stderr for result in results]
    return results


def steps_by_rank(trace):
    rows = query(trace, "SELECT run, rank, count(*) FROM steps GROUP BY run, rank ORDER BY run, rank")
    return [tuple(row.values()) for row in rows]


def blamed(*arguments):
    return [(found["id"], found["rank"], found["first_step"]) for found in report(*arguments)["findings"]]


def check_job(folder, *command, runs=1):
    trace = folder / "trace.sqlite"
    together((trace, command, {"cwd": folder}))
    assert steps_by_rank(trace) == [(number + 1, rank, STEPS) for number in range(runs) for rank in (0, 1)]
    assert blamed(trace) == [("nonfinite-input", 1, BAD_STEP)]
    return trace


def test_torchrun_and_an_elastic_restart(tmp_path):
    launcher = torchrun(free_port(), "--nproc-per-node=2", "--max-restarts=1")
    trace = check_job(tmp_path, *launcher, RANK, "--failures=1", runs=2)
    assert query(trace, "SELECT restart FROM runs ORDER BY id") == [{"restart": 0}, {"restart": 1}]


@pytest.mark.skipif(not importlib.util.find_spec("accelerate"), reason="accelerate is not installed")
def test_accelerate_launch(tmp_path):
    # Without mpirun, only --multi_gpu starts several processes. They need no GPU.
    options = ["--multi_gpu", "--num_processes=2", "--main_process_ip=127.0.0.1", f"--main_process_port={free_port()}"]
    check_job(tmp_path, sys.executable, "-m", "accelerate.commands.launch", *options, RANK)


def test_spawn(tmp_path):
    check_job(tmp_path, sys.executable, RANK, "--spawn")


@pytest.mark.skipif(not shutil.which("ompi_info"), reason="Open MPI is not installed")
def test_mpirun(tmp_path):
    options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "oob_tcp_if_include", "lo"]
    check_job(tmp_path, "mpirun", *options, "-n", "2", sys.executable, RANK)


def test_two_nodes_with_sharded_gradients(tmp_path):
    launcher = torchrun(free_port(), "--nnodes=2", "--nproc-per-node=1")
    commands = [[*launcher, f"--node-rank={node}", RANK, "--sharded"] for node in (0, 1)]
    first, _ = together(*((tmp_path / "node-%p.sqlite", command, {"cwd": tmp_path}) for command in commands))
    traces = sorted(tmp_path.glob("node-*.sqlite"))
    assert sorted(map(steps_by_rank, traces)) == [[(1, 0, STEPS)], [(1, 1, STEPS)]]
    assert blamed(*traces) == blamed(*reversed(traces)) == [("nonfinite-input", 1, BAD_STEP)]

    assert run(GSANALYZE, "export", *traces, "-o", tmp_path / "csv").returncode == 0
    rows = list(csv.DictReader((tmp_path / "csv" / "steps.csv").read_text().splitlines()))
    for rank in "01":
        norms = [float(row["norm_post_unscale"] or "nan") for row in rows if row["rank"] == rank]
        assert norms == pytest.approx(json.loads(first.stdout), rel=1e-5, nan_ok=True)


def srun(trace, *arguments, tasks=3, restart=0, options=()):
    """One gstrace for each task, with the variables that srun sets."""
    job = {"SLURM_JOB_ID": "77", "SLURM_STEP_ID": "0", "SLURM_RESTART_COUNT": str(restart)}
    job |= {"SLURM_NTASKS": str(tasks), "SLURM_STEP_NUM_TASKS": str(tasks)}
    each = ({"env": job | {"SLURM_PROCID": str(task)}, "options": options} for task in range(tasks))
    return together(*((trace, [*SAMPLE, *arguments], how) for how in each))


def test_slurm_tasks_with_a_file_each_and_a_requeue(tmp_path):
    srun(tmp_path / "%r.sqlite", "--clip-before-unscale")
    srun(tmp_path / "%r.sqlite", restart=1)
    traces = [tmp_path / f"{task}.sqlite" for task in range(3)]
    assert [steps_by_rank(trace) for trace in traces] == [[(1, task, 20), (2, task, 20)] for task in range(3)]
    assert blamed(*traces) == []
    [found] = [found for found in report("--run", 1, *traces)["findings"] if found["severity"] == "error"]
    assert (found["id"], found["ranks"]) == ("clip-before-unscale", [0, 1, 2])


@pytest.mark.parametrize("journal", ["wal", "rollback"])
def test_writers_on_one_path_lose_nothing(tmp_path, journal):
    trace = tmp_path / "trace.sqlite"
    srun(trace, tasks=6, options=["--journal", journal])
    assert steps_by_rank(trace) == [(1, task, 20) for task in range(6)]
    assert list(tmp_path.iterdir()) == [trace]


def test_a_batch_script_without_srun_is_one_process(tmp_path):
    trace = tmp_path / "trace.sqlite"
    sbatch = {"ENVIRONMENT": "BATCH", "SLURM_JOB_ID": "77", "SLURM_PROCID": "0", "SLURM_NTASKS": "8"}
    together((trace, SAMPLE, {"env": sbatch}))
    assert query(trace, "SELECT world_size FROM runs") == [{"world_size": 1}]


@pytest.mark.parametrize("name", ["shared.sqlite", "%r.sqlite"])
def test_nodes_that_count_their_restarts_differently_are_one_run(start, tmp_path, name):
    """torchrun does not count a restart that another node's failure caused."""

    def stored(table):
        return sum(count(trace, table) for trace in tmp_path.glob("*.sqlite"))

    for attempt, restarts in enumerate([(0, 0), (1, 0)], 1):
        nodes = []
        for rank, restart in enumerate(restarts):
            job = {"TORCHELASTIC_RUN_ID": "job", "TORCHELASTIC_RESTART_COUNT": str(restart), "WORLD_SIZE": "2"}
            nodes.append(start(*SAMPLE, "--steps", 10**8, options=["-q", "-o", name], env=job | {"RANK": str(rank)}))
        wait_until(lambda expected=2 * attempt: stored("(SELECT DISTINCT process FROM records)") == expected)
        for node in nodes:
            node.terminate()
            finish(node, -signal.SIGTERM)
    for number in (1, 2):
        coverage = report("--run", number, *sorted(tmp_path.glob("*.sqlite")))["coverage"]
        assert not [note for note in coverage if "ranks are here" in note]
