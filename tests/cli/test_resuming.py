"""A batch's `--output` file, when the command is run again."""

import json
import shutil
from pathlib import Path

import pytest

from structured_output.jobs.settings import model_identity

VERSION_1 = Path(__file__).parents[1] / "data/version_1"
REVIEWS = "id,text,note\na,I love it.,x\nb,It broke.,y\n"
MOODS = ["--template", "Good or bad? {text}", "--choice", "good", "--choice", "bad"]


@pytest.fixture
def job(run, tmp_path):
    def attempt(*options, rows=REVIEWS):
        (tmp_path / "a.csv").write_text(rows)
        status, _, err = run(
            "generate", "--batch", tmp_path / "a.csv", "--output", output, *options
        )
        return status, err

    output = attempt.output = tmp_path / "out.jsonl"
    attempt.records = lambda: {r["id"]: r for r in map(json.loads, output.read_text().splitlines())}
    return attempt


def test_a_change_that_could_alter_a_result_stops_the_job_and_is_named(job):
    assert job(*MOODS)[0] == 0
    before = job.output.read_bytes()
    for name, *value in [
        ("--model", "no/such-model"),
        ("--temperature", 1.5),
        ("--max-tokens", 100),
        ("--choice", "so-so"),
        ("--template", "Mood? {note}"),
        ("--bad-word", "good"),
        ("--reasoning", "qwen"),
        ("--logprobs",),
    ]:
        status, err = job(*MOODS, name, *value)
        assert status == 2 and name in err and job.output.read_bytes() == before
    status, err = job(*MOODS, rows=REVIEWS.replace("broke", "works"))
    assert status == 2 and "line 3" in err and job.output.read_bytes() == before


def test_other_changes_keep_the_results(job):
    job(*MOODS)
    before, records = job.output.read_bytes(), job.records()
    for options in [("--max-tokens", 600), ("--batch-size", 1), ("--seed", 3), ("--budget",)]:
        assert job(*MOODS, *options) == (0, "") and job.output.read_bytes() == before
    assert job(*MOODS, rows=REVIEWS.replace("x\n", "z\n")) == (0, "")
    assert job.output.read_bytes() == before
    assert job(*MOODS, rows='more,id,text\n"two\nlines",a,I love it.\n,b,It broke.\n') == (0, "")
    assert job.records() == {"a": records["a"], "b": records["b"] | {"line": 4}}


def test_a_local_model_may_move_but_not_change(job, tiny_gguf, tmp_path):
    moved = Path(shutil.copy(tiny_gguf, tmp_path))
    job(*MOODS, "--model", "HuggingFaceTB/SmolLM2-135M-Instruct")
    assert "--model" in job(*MOODS, "--model", moved)[1]
    first = model_identity(str(moved))
    assert first == model_identity(str(tiny_gguf))
    moved.write_bytes(moved.read_bytes()[:-20_000] + bytes(20_000))
    assert model_identity(str(moved)) != first


@pytest.mark.parametrize("accepts", [[], ["--budget"]])
def test_rows_that_were_cut_run_again(job, accepts):
    options = ["--template", "Repeat this: {text}", "--regex", r"[\w ]{1,30}\.", *accepts]
    assert job(*options, "--max-tokens", 3)[0] == (not accepts)
    assert all(record["budget_overrides"] for record in job.records().values())
    cut = job.output.read_bytes()
    if accepts:
        assert "--budget" in job(*options[:-1], "--max-tokens", 3)[1]
    assert job(*options, "--max-tokens", 40, "--model", "/no/such/folder")[0] == 2
    assert "another input" in job(*options, "--max-tokens", 3, rows="text\nOther.\n")[1]
    assert job.output.read_bytes() == cut
    assert job(*options, "--max-tokens", 40)[0] == 0
    assert job.output.read_text().count("\n") == 2
    assert [r.get("budget_overrides") for r in job.records().values()] == [None, None]


@pytest.mark.parametrize(
    ("name", "options", "reasons"),
    [
        ("reviews.csv", [*MOODS, "--logprobs"], ["stop"] * 4 + ["error"]),
        (
            "requests.jsonl",
            ["--tools", VERSION_1 / "tools.json", "--tool-choice", "weather", "--max-tokens", 60],
            ["stop"] * 4 + ["length"],
        ),
    ],
)
def test_a_file_of_version_1_keeps_its_rows(run, tmp_path, name, options, reasons):
    stored = (VERSION_1 / name).with_suffix(".out.jsonl").read_text().splitlines()
    finished = [line for line in stored if '"finish_reason": "stop", "text"' in line]
    output = tmp_path / "out.jsonl"
    command = ["generate", "--batch", VERSION_1 / name, "--output", output, *options]
    for kept in (finished, finished[:2]):
        output.write_text(
            "".join(f"{line}\n" for line in stored if line not in finished[len(kept) :])
        )
        status, _, err = run(*command)
        lines = output.read_text().splitlines()
        assert status == 1 and lines[: len(kept)] == kept
        assert (
            sorted((json.loads(line)["finish_reason"] for line in lines), reverse=True) == reasons
        )
        assert ("cut short" in err) == ("budget_overrides" in "".join(kept))


def test_a_cut_row_of_version_1_runs_again_with_more_tokens(run, tmp_path):
    output = shutil.copy(VERSION_1 / "requests.out.jsonl", tmp_path / "out.jsonl")
    tools = ["--tools", VERSION_1 / "tools.json", "--tool-choice", "weather", "--max-tokens", 300]
    run("generate", "--batch", VERSION_1 / "requests.jsonl", "--output", output, *tools)
    records = map(json.loads, output.read_text().splitlines())
    assert [record["id"] for record in records if "settings" not in record] == ["year", "steered"]
