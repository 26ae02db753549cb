import itertools
import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from support import PERSON

ROOT = Path(__file__).parents[2]


def test_the_command_prints_the_result_alone():
    schema = ROOT / "examples/person.json"
    command = [Path(sys.executable).with_name("structured-output"), "generate", "--schema", schema]
    done = subprocess.run([*command, "Ada is 36, of London."], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    jsonschema.validate(json.loads(done.stdout), json.loads(schema.read_text()))


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        (["--regex", r"\d{4}"], r"\d{4}"),
        (["--choice", "a|b", "--choice", "C++"], r"a\|b|C\+\+"),
        (["--grammar", 'root ::= "x" [0-9]'], r"x\d"),
        (["--schema", '{"type": "boolean"}'], "true|false"),
    ],
)
def test_each_kind_of_constraint_has_an_option(run, options, pattern):
    status, out, _ = run("generate", *options, "Answer.")
    assert status == 0 and re.fullmatch(f"({pattern})\n", out)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_batch_gives_a_result_or_an_error_for_each_line(run, tmp_path, encoding):
    lines = [
        json.dumps({"id": "ada", "prompt": "Ada is 36.", "schema": PERSON}),
        "",
        '{"prompt": ',
        json.dumps({"prompt": "Hi", "regex": "("}),
        json.dumps({"prompt": "Hi", "shema": {}}),
        json.dumps({"messages": [{"role": "user", "content": "é\u2028?"}]}, ensure_ascii=False),
        json.dumps({"prompt": "Hi", "temperature": "hot"}),
    ]
    (tmp_path / "in.jsonl").write_bytes("\r\n".join(lines).encode(encoding))
    status, out, err = run("generate", "--batch", tmp_path / "in.jsonl", "--choice", "é")
    records = {record["line"]: record for record in map(json.loads, out.splitlines())}
    assert status == 1 and "6/6" in err and "4 of 6" in err
    assert records[1]["id"] == "ada"
    jsonschema.validate(records[1]["value"], PERSON)
    assert records[6]["text"] == "é"
    for line, cause in {3: "column 12", 4: "regular", 5: "'shema'", 7: "temperature"}.items():
        assert cause in records[line]["error"]


def test_an_output_that_is_cut_off_is_a_failure(run):
    status, _, err = run("generate", "--max-tokens", 2, "Tell a long story.")
    assert status == 1 and "--max-tokens" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "prompt"),
        (["--schema", "missing.json", "Hi"], "cannot read missing.json"),
        (["--schema", '{"type": }', "Hi"], "line 1, column 10"),
        (["--regex", "(", "Hi"], "regular expression"),
        (["--regex", "a", "--choice", "a", "Hi"], "not allowed with"),
        (["--backend", "other", "Hi"], "unknown backend"),
        (["--top-p", "2", "Hi"], "top_p"),
        (["--batch", "missing.jsonl"], "cannot read"),
        (["--model", "/no/such/folder", "Hi"], "/no/such/folder"),
    ],
)
def test_bad_input_gets_one_line(run, arguments, message):
    status, out, err = run("generate", *arguments)
    assert (status, out) == (2, "")
    assert message in err and err.count("\n") == 1


def test_an_answer_that_the_budget_cut_short_fails_unless_it_is_accepted(run):
    command = [
        "generate",
        "--max-tokens",
        6,
        "--schema",
        '{"type": "string"}',
        "Tell a long story.",
    ]
    status, out, err = run(*command)
    assert (status, out) == (1, "") and "forced the ending" in err and "--budget" in err
    status, out, err = run(*command, "--budget")
    assert status == 0 and isinstance(json.loads(out), str) and "forced the ending" in err
    assert run(*command, "--no-budget")[:2] == (1, "")


def test_ctrl_c_in_any_forward_pass_gives_130(run, model):
    def interrupt(*_):
        if not next(countdown):
            raise KeyboardInterrupt

    hook = model.register_forward_hook(interrupt)
    try:
        for passes in range(3):
            countdown = itertools.count(passes, -1)
            assert run("generate", "--batch", ROOT / "examples/requests.jsonl")[0] == 130
    finally:
        hook.remove()


def test_check_refuses_a_schema_that_is_only_properties(run):
    status, out, _ = run("check", '{"name": {"type": "string"}}')
    assert status == 1 and '"properties": {"name"' in out


def test_tools_reasoning_and_bad_words_have_options(run, tmp_path):
    (tmp_path / "requests").write_text('{"prompt": "Call it.", "bad_words": ["I"]}')
    options = ["--tools", '[{"name": "f"}]', "--tool-choice", "f", "--reasoning", "qwen"]
    status, out, _ = run(
        "generate", *options, "--max-thinking-tokens", 2, "--batch", tmp_path / "requests"
    )
    record = json.loads(out)
    assert status == 0 and record["tool_calls"] == [{"name": "f", "arguments": {}}]
    assert record["reasoning"] and not record["reasoning"].startswith("I ")


def test_check_explains_a_rejected_text(run, tmp_path):
    (tmp_path / "a.yml").write_text("properties:\n  age: {maximum: 120}\n")
    (tmp_path / "out.json").write_bytes(b'\xef\xbb\xbf{"age": 36}\r\n')
    assert run("check", tmp_path / "a.yml", "--explain", tmp_path / "out.json")[0] == 0
    status, out, _ = run("check", tmp_path / "a.yml", "--explain", '{"age": 360}')
    assert status == 1 and "/age: 360 breaks maximum: 120 (#/properties/age/maximum)" in out
