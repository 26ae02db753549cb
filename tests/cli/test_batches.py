import csv
import io
import json
import signal
import subprocess
import sys
import time

import pytest

from structured_output.jobs.inputs.files import read_rows
from structured_output.jobs.template import Template

ROWS = [["ID", "Text"], ["1", 'Ada, "the Countess"; é'], ["2", "two\nlines {id}"]]
WEATHER = {"name": "weather", "parameters": {"properties": {"city": {"enum": ["Oslo"]}}}}
HI = [{"role": "user", "content": "How warm is Oslo?"}]


def records_in(text):
    return {record["line"]: record for record in map(json.loads, text.splitlines())}


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


@pytest.mark.parametrize(
    ("delimiter", "ending", "encoding", "lead"),
    [
        (",", "\n", "utf-8", ""),
        (";", "\r\n", "utf-8-sig", "sep=;\r\n"),
        ("\t", "\r", "utf-16", "\rA title\r"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, delimiter, ending, encoding, lead):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([*ROWS, ["", ""]])
    (tmp_path / "a.csv").write_bytes(
        (lead + text.getvalue().replace("\n", ending)).encode(encoding)
    )
    rows = read_rows(str(tmp_path / "a.csv"), ["text"])
    assert [[row.fields["id"], row.fields["text"]] for row in rows] == ROWS[1:]


def test_an_array_stands_for_its_lines(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([{"prompt": "a"}, {"prompt": "b"}], indent=2))
    assert [row.fields["prompt"] for row in read_rows(str(tmp_path / "a.json"), None)] == ["a", "b"]


def test_a_malformed_row_of_a_table_spoils_no_other(tmp_path):
    (tmp_path / "a.csv").write_bytes(b'id,text\n1,a,b\n\n3\n4,"open\n5,fine\n')
    *bad, good = read_rows(str(tmp_path / "a.csv"), ["text"])
    for row, cause in zip(bad, ["3 cells", "1 cells", "quote"], strict=True):
        assert cause in row.problem
    assert (good.line, good.fields["text"]) == (6, "fine")


def test_quotation_marks_in_a_tsv_file_join_no_rows(tmp_path):
    def read(*lines):
        (tmp_path / "a.tsv").write_text("\n".join(lines))
        return [
            row.problem or row.fields["text"]
            for row in read_rows(str(tmp_path / "a.tsv"), ["text"])
        ]

    texts = ['"Best kettle I own', "boils, fast", 'the lid is 5"', '"Hot" it is', '"Never closed']
    assert read("id\ttext", *(f"{n}\t{text}" for n, text in enumerate(texts))) == texts
    assert read("text\tid", *(f"{text}\t{n}" for n, text in enumerate(texts))) == texts
    assert read("id\ttext", '1\t"a ""b""', 'c"', "2\td") == ['a "b"\nc', "d"]
    assert read("id\ttext", '1\t"a', 'b\tc"', "2\td") == ["a\nb\tc", "d"]
    assert read("text", '"a ""b""', 'c"') == ['a "b"\nc']
    problem, *others = read("text", *texts)
    assert "to line 4 may enclose one cell" in problem and others == texts[3:]


def test_a_template_leaves_json_and_cells_as_they_are():
    template = Template('{"a": {"b": 1}} {full name} {{ n }}')
    assert template.fill({"full name": "{n}\\1", "n": [2]}).join() == '{"a": {"b": 1}} {n}\\1 [2]'


def test_the_cells_of_a_template_are_what_verbatim_fields_quote(run, tmp_path):
    (tmp_path / "a.csv").write_text("id,text\nx,I met Ada.\n")
    (tmp_path / "a.yaml").write_text("type: string\nx-verbatim: true\n")
    options = ["--batch", tmp_path / "a.csv", "--schema", tmp_path / "a.yaml", "--template"]
    status, out, _ = run("generate", *options, "Who is named here? {text}")
    record = records_in(out)[2]
    assert status == 0 and record["id"] == "x"
    assert "I met Ada."[slice(*record["quotes"][""])] == record["value"]
    status, _, err = run("generate", *options, "{txet}")
    assert status == 2 and "no column 'txet'" in err


def test_lines_may_have_tools_or_be_those_of_openai(run, tmp_path):
    body = {"model": "any", "messages": HI, "max_completion_tokens": 40}
    tools = {"tools": [WEATHER | {"strict": True}], "tool_choice": "weather"}
    lines = [
        {"messages": HI, "tool_format": "pythonic", **tools},
        {"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": body | tools},
        {"custom_id": "b", "body": body | {"stop": ["\n"]}},
        {"messages": [1, 2]},
        {"messages": HI, "tools": 3},
    ]
    status, out, _ = run("generate", "--batch", write_lines(tmp_path / "a.jsonl", lines))
    records = records_in(out)
    assert status == 1 and records[1]["text"].startswith("[weather(")
    (choice,) = records[2]["response"]["body"]["choices"]
    assert choice["message"]["tool_calls"][0]["function"]["name"] == "weather"
    assert (records[3]["custom_id"], records[3]["response"]) == ("b", None)
    assert "body.stop" in records[3]["error"]["message"]
    assert "message 0 is 1" in records[4]["error"] and "list" in records[5]["error"]


def test_a_killed_run_goes_on_and_repeats_nothing(tmp_path, tiny_gguf):
    source = write_lines(tmp_path / "a.jsonl", [{"prompt": f"{n}"} for n in range(60)])
    output = tmp_path / "out.jsonl"
    command = [sys.executable, "-m", "structured_output", "generate", "--model", tiny_gguf]
    command += ["--batch", source, "--output", output, "--regex", "[a-z]{30}", "--batch-size", "1"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not (output.exists() and output.stat().st_size):
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(signal.SIGKILL)
    before = output.read_text()
    assert before.count("\n") < 60
    output.write_text(before + '{"line": 59, "finish_re')
    subprocess.run(command, check=True, capture_output=True)
    after = output.read_text()
    assert after.startswith(before)
    assert sorted(json.loads(line)["line"] for line in after.splitlines()) == [*range(1, 61)]


def test_an_output_file_is_only_for_its_own_job(run, tmp_path):
    source, output = tmp_path / "a.jsonl", tmp_path / "out.jsonl"

    def attempt(lines, target=output):
        write_lines(source, lines)
        return run("generate", "--batch", source, "--choice", "a", "--output", target)

    assert attempt([{"prompt": "Hi"}, {"promt": "Ho"}])[0] == 1
    assert attempt([{"prompt": "Hi"}, {"prompt": "Ho"}])[0] == 0
    done = output.read_text()
    assert [record["value"] for record in map(json.loads, done.splitlines())] == ["a", "a"]
    assert "another input" in attempt([{"prompt": "Hey"}])[2] and output.read_text() == done
    (other := tmp_path / "other.jsonl").write_text('{"prompt": "Hi"}\n')
    assert "not a result" in attempt([{"prompt": "Hi"}], other)[2] and other.read_text()
