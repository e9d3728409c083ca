"""The command line and the config file."""

import json
import os
import re
import socket
from pathlib import Path

import jsonschema
import pytest

from cli.harness import own_line
from support import GSTRACE, ROOT, record, run

SCHEMA = json.loads((ROOT / "schemas" / "config.schema.json").read_text())
EVERY_KEY = json.loads((ROOT / "tests" / "fuzz" / "seeds" / "config" / "every-key.json").read_text())


def job_environment(*options, env=None):
    result = run(GSTRACE, "run", *options, "env", "-0", env=env)
    assert result.returncode == 0, result.stderr
    return dict(entry.split("=", 1) for entry in result.stdout.split("\0") if entry)


def write_config(content):
    Path("config.json").write_text(content if isinstance(content, str) else json.dumps(content))
    return "--config", "config.json"


@pytest.mark.parametrize("command", [[], ["run"], ["collect"]])
def test_help_fits_a_screen_and_has_an_example(command):
    result = run(GSTRACE, *command, "--help")
    lines = result.stdout.splitlines()
    assert result.returncode == 0
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    assert "Example" in result.stdout


def test_version():
    assert re.fullmatch(r"gstrace \d+\.\d+\.\d+\n", run(GSTRACE, "--version").stdout)


def test_help_schema_and_manual_list_the_same_options():
    options = set(re.findall(r"^  (?:-\w, )?--([a-z-]+)", run(GSTRACE, "run", "--help").stdout, re.MULTILINE))
    assert options == {key.replace("_", "-") for key in SCHEMA["properties"]} - {"$schema"} | {"config"}
    manual = (ROOT / "docs" / "run.md").read_text()
    assert [option for option in options if f"`--{option}" not in manual] == []


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "name a command"),
        (["rnu"], "did you mean 'run'"),
        (["--verison"], "did you mean '--version'"),
        (["python", "train.py"], "gstrace run [options] -- COMMAND"),
        (["run"], "name the command"),
        (["run", "--layer-evry", "3", "true"], "did you mean '--layer-every'"),
        (["run", "-x", "true"], "'-x'"),
        (["run", "--cupti", "-level", "steps", "true"], "unknown option '-l'"),
        (["run", "--level=steps", "-xq", "true"], "unknown option '-x'"),
        (["run", "-o"], "needs a value"),
        (["run", "-o", "", "true"], "--output is empty"),
        (["run", "-o", "a%x", "true"], "'%x'"),
        (["run", "-o", "a%", "true"], "'%'"),
        (["run", "--cupti=1", "true"], "takes no value"),
        (["run", "--cup=1", "true"], "'--cupti' takes no value"),
        (["run", "--layer-every", "0", "true"], "not '0'"),
        (["run", "--layer-every", "3x", "true"], "not '3x'"),
        (["run", "--level", "step", "true"], "did you mean 'steps'"),
        (["run", "--backend", "\x1b[2Jtpu\n", "true"], "cpu, torch or cuda, not '\\x1b[2Jtpu\\x0a'"),
        (["run", "--journal", "off", "true"], "auto, wal or rollback"),
        (["run", "--stop-on", "error,", "true"], "commas"),
        (["run", "--stop-signal", "SOON", "true"], "must name a signal"),
        (["run", "--config", "absent.json", "true"], "cannot read absent.json"),
        (["run", "--config", "/dev/zero", "true"], "too large"),
        (["collect"], "needs --pid"),
        (["collect", "--pid", "2147483647"], "no process"),
    ],
)
def test_a_mistake_gets_one_line_and_no_file(arguments, expected):
    assert expected in own_line(run(GSTRACE, *arguments), 125)
    assert os.listdir() == []


def test_options_reach_the_job():
    plain = job_environment()
    given = job_environment("--layer-every=7", "--level", "steps", "--backend", "torch", "--cupti", "--no-compile")
    del given["GSTRACE_SOCKET"]
    assert dict(given.items() - plain.items()) == {
        "GSTRACE_LAYER_EVERY": "7",
        "GSTRACE_LEVEL": "steps",
        "GSTRACE_BACKEND": "torch",
        "GSTRACE_CUPTI": "1",
        "TORCHDYNAMO_DISABLE": "1",
    }


def test_words_after_the_program_are_the_jobs():
    assert run(GSTRACE, "run", "printf", "%s ", "--help", "-o", "--", "x").stdout == "--help -o -- x "
    assert os.listdir() == ["gstrace.sqlite"]


def test_the_command_line_overrides_the_environment_which_overrides_the_file():
    config = write_config({"backend": "cuda", "layer_every": 5, "cupti": False})
    assert job_environment(*config, env={"GSTRACE_BACKEND": ""})["GSTRACE_BACKEND"] == "cuda"
    assert job_environment(*config, env={"GSTRACE_BACKEND": "torch"})["GSTRACE_BACKEND"] == "torch"
    seen = job_environment("--backend", "cpu", "--layer-every", "9", *config, env={"GSTRACE_BACKEND": "tpu"})
    assert (seen["GSTRACE_BACKEND"], seen["GSTRACE_LAYER_EVERY"], seen.get("GSTRACE_CUPTI")) == ("cpu", "9", None)
    assert "GSTRACE_BACKEND must be" in own_line(run(GSTRACE, "run", "true", env={"GSTRACE_BACKEND": "tpu"}), 125)


def test_a_config_with_every_key():
    assert EVERY_KEY.keys() == SCHEMA["properties"].keys()
    jsonschema.validate(EVERY_KEY, SCHEMA)
    seen = job_environment(*write_config(EVERY_KEY))
    assert (seen["GSTRACE_LAYER_EVERY"], seen["GSTRACE_WATCH_STEPS"]) == ("100", "12:14")
    assert len(list(Path().glob("it's-*-%.sqlite"))) == 1


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"layer-every": 3}, 'unknown key "layer-every"; did you mean "layer_every"?'),
        ({"pid": 3}, 'unknown key "pid"'),
        ({"layer_every": "3"}, '"layer_every" must be a number'),
        ({"layer_every": 2.5}, "not '2.5'"),
        ({"layer_every": 2**31}, "not '2147483648'"),
        ({"quiet": 1}, "true or false"),
        ({"output": None}, "must be a string"),
        ({"level": "all"}, "layers or steps"),
        ({"stop_on": ["error", 1]}, "only strings"),
        ([], "one JSON object"),
    ],
)
def test_the_reader_refuses_what_the_schema_refuses(config, expected):
    assert not jsonschema.Draft202012Validator(SCHEMA).is_valid(config)
    assert expected in own_line(run(GSTRACE, "run", *write_config(config), "true"), 125)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("", "line 1"), ('{\n"quiet": yes}', "line 2"), ("{}\n\0", "line 2"), ('{"quiet":true,"quiet":false}', "twice")],
)
def test_a_config_that_is_not_json(text, expected):
    assert expected in own_line(run(GSTRACE, "run", *write_config(text), "true"), 125)


@pytest.mark.parametrize(
    ("env", "rank"),
    [
        ({}, 0),
        ({"RANK": "5", "SLURM_PROCID": "1"}, 5),
        ({"OMPI_COMM_WORLD_RANK": "6", "SLURM_PROCID": "1"}, 6),
        ({"RANK": "../x", "SLURM_PROCID": "3", "SLURM_NODEID": "1"}, 3),
        ({"NODE_RANK": "2"}, 2),
    ],
)
def test_placeholders_in_the_name(env, rank):
    result = record("%h-%r-%p-%%.sqlite", "sh", "-c", "echo $PPID", env=env)
    assert os.listdir() == [f"{socket.gethostname()}-{rank}-{result.stdout.strip()}-%.sqlite"]
