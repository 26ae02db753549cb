"""Jobs from a table to a table, on a stand-in server."""

import csv
import gzip
import json
import resource
import signal
import subprocess
import sys
import threading
import time
from datetime import UTC, date, datetime

import openpyxl
import pandas
import pyarrow
import pytest
from pyarrow import parquet
from pydantic import BaseModel, field_validator
from stand_in import Status, scored, stand_in

from structured_output import Constraint, Engine, Server, StructuredOutputError, run_batch

MODELS = """
from __future__ import annotations
from pydantic import BaseModel, field_validator

class Ticket(BaseModel):
    text: str
    size: float
    tags: list[Tag] = []
    urgent: bool = False

    @field_validator("text")
    @classmethod
    def shout(cls, text):
        return text.upper()

class Tag(BaseModel):
    name: str
"""
ROWS = [
    ["id", "Text", "Customer"],
    ["a", "café\nbill", "007"],
    ["b", "", "-5"],
    ["c", "=1+1", "@me"],
]
TABLE = [
    [
        "line",
        "id",
        "input_text",
        "customer",
        "text",
        "size",
        "tags",
        "urgent",
        "finish_reason",
        "error",
    ],
    ["a", "café\nbill", "007", "CAFÉ\nBILL", "9.0", "[]", "false", "stop", ""],
    ["b", "", "-5", "", "", "", "", "empty", ""],
    ["c", "'=1+1", "'@me", "'=1+1", "4.0", "[]", "false", "stop", ""],
]


class Echo(BaseModel):
    text: str
    size: int


def echo(body):
    text = body["messages"][-1]["content"]
    return json.dumps({"text": text, "size": len(text)})


def read_table(path):
    if path.suffix == ".parquet":
        return parquet.read_table(path).to_pylist()
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(map(json.loads, file) if path.suffix == ".jsonl" else csv.DictReader(file))


def save(path, rows, encoding="utf-8"):
    header, *others = rows
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        book.active.append(["Notes"])
        sheet = book.create_sheet("Tickets")
        for row in (["The tickets of May"], [], *rows, [None]):
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
        book.save(path)
    elif path.suffix == ".parquet":
        parquet.write_table(pyarrow.table([*zip(*others, strict=True)], names=header), path)
    else:
        with (gzip.open if path.suffix == ".gz" else open)(
            path, "wt", encoding=encoding, newline=""
        ) as file:
            if ".jsonl" in path.name:
                file.writelines(
                    json.dumps(dict(zip(map(str.lower, header), r, strict=True))) + "\n"
                    for r in others
                )
            else:
                csv.writer(file, delimiter="\t" if ".tsv" in path.name else ",").writerows(rows)
    return path


@pytest.fixture
def server():
    with stand_in(echo) as made:
        yield made


@pytest.fixture
def job(run, server, tmp_path):
    (tmp_path / "models.py").write_text(MODELS)

    def attempt(source, output, *options):
        schema = "--schema", f"{tmp_path}/models.py:Ticket", "--template", "{text}"
        files = "--batch", source, "--output", tmp_path / output
        status, _, err = run("generate", "--server", server.url, *schema, *files, *options)
        return status, err

    return attempt


@pytest.mark.parametrize(
    "name", ["a.csv", "a.TSV", "a.csv.gz", "a.jsonl", "a.jsonl.gz", "a.parquet", "a.xlsx"]
)
def test_every_kind_of_input_gives_the_same_table(job, server, tmp_path, name):
    source = save(tmp_path / name.lower(), ROWS).rename(tmp_path / name)
    status, err = job(source, "out.csv", "--keep", "text", "--keep", "customer")
    rows = read_table(tmp_path / "out.csv")
    assert status == 0 and "1 rows were empty" in err and len(server.bodies) == 2
    assert [list(rows[0]), *([*row.values()][1:] for row in rows)] == TABLE


def test_parquet_has_typed_columns(job, tmp_path):
    times = [datetime(2026, 5, day, 9, tzinfo=UTC) for day in (1, 2)]
    rows = [
        ["text", "at", "day", "n"],
        ["=a", times[0], date(2026, 5, 1), 2**62],
        ["b", times[1], None, None],
    ]
    keep = (part for name in rows[0][1:] for part in ("--keep", name))
    assert job(save(tmp_path / "a.parquet", rows), "out.parquet", *keep)[0] == 0
    first, second = read_table(tmp_path / "out.parquet")
    own = {
        "text": "=A",
        "size": 2.0,
        "tags": "[]",
        "urgent": False,
        "finish_reason": "stop",
        "error": None,
    }
    assert first == {"line": 1, **dict(zip(rows[0][1:], rows[1][1:], strict=True)), **own}
    assert (second["at"], second["n"]) == (times[1], None)


def test_a_file_that_is_not_utf_8_stops_the_job_before_the_model_loads(run, job, tmp_path):
    source = save(tmp_path / "a.csv", [*ROWS[:1], *ROWS[3:] * 5000, ROWS[1]], "cp1252")
    status, _, err = run(
        "generate", "--batch", source, "--template", "{text}", "--model", "/no/such"
    )
    assert status == 2 and "line 5002" in err and "--encoding" in err
    assert job(save(source, ROWS, "cp1252"), "out.jsonl", "--encoding", "cp1252")[0] == 0
    assert "CAFÉ" in (tmp_path / "out.jsonl").read_text()


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.xlsx"])
def test_a_damaged_file_is_named_and_nothing_runs(job, server, tmp_path, name):
    source = save(tmp_path / name, ROWS)
    source.write_bytes(source.read_bytes()[:-12])
    status, err = job(source, "out.jsonl")
    assert status == 2 and f"cannot read {source}" in err and not server.bodies


def test_of_several_fitting_sheets_one_must_be_named(job, tmp_path):
    book = openpyxl.load_workbook(source := save(tmp_path / "a.xlsx", ROWS[:2]))
    book.copy_worksheet(book["Tickets"]).title = "June"
    book.save(source)
    assert (
        "--sheet" in job(source, "out.csv")[1] and job(source, "out.csv", "--sheet", "June")[0] == 0
    )


def test_a_table_never_replaces_a_file_that_is_not_the_jobs(job, tmp_path):
    before = (source := save(tmp_path / "a.csv", ROWS)).read_bytes()
    status, err = job(save(tmp_path / "b.csv", ROWS), "a.csv")
    assert status == 2 and "exists" in err and source.read_bytes() == before
    assert "cannot write a .xlsx" in job(source, "out.xlsx")[1]


def test_json_lines_under_a_tables_name_are_resumed_into_a_table(job, server, tmp_path):
    assert job(save(tmp_path / "a.csv", ROWS[:2]), "out.jsonl")[0] == 0
    stored = (tmp_path / "out.jsonl").rename(tmp_path / "out.csv").read_bytes()
    assert job(save(tmp_path / "a.csv", ROWS), "out.csv")[0] == 0 and len(server.bodies) == 2
    assert len(read_table(tmp_path / "out.csv")) == 3
    assert (tmp_path / "out.csv.journal").read_bytes().startswith(stored)


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
def test_a_column_may_be_kept_later_with_no_new_requests(job, server, tmp_path, output):
    job(source := save(tmp_path / "a.csv", ROWS), output)
    save(source, [ROWS[0], *ROWS[:0:-1]])
    assert job(source, output, "--keep", "customer")[0] == 0 and len(server.bodies) == 2
    assert {r["id"]: r["customer"].lstrip("'") for r in read_table(tmp_path / output)} == {
        r[0]: r[2] for r in ROWS[1:]
    }


def command_for(url, folder, output, count=300):
    source = save(folder / "a.csv", [["text"], *([f"row {n}"] for n in range(count))])
    files = "--batch", source, "--output", folder / output, "--template", "{text}"
    return [
        sys.executable,
        "-m",
        "structured_output",
        "generate",
        "--server",
        url,
        *files,
        "--schema",
        "{}",
    ]


def check_that_it_finishes(command, output, count=300):
    subprocess.run(command, check=True, capture_output=True)
    rows = read_table(output)
    if output.suffix == ".jsonl":
        rows = [row["value"] for row in sorted(rows, key=lambda row: row["line"])]
    assert [row["text"] for row in rows] == [f"row {n}" for n in range(count)]


OUTPUTS = ["out.jsonl", "out.csv", "out.parquet"]


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_killed_job_loses_and_doubles_nothing(server, tmp_path, output):
    command, gate = command_for(server.url, tmp_path, output), threading.Event()
    server.answer = lambda body: (len(server.bodies) < 150 or gate.wait()) and echo(body)
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while len(server.bodies) < 160:
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    gate.set()
    check_that_it_finishes(command, tmp_path / output)
    assert len(server.bodies) < 300 + 64


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_job_that_ran_out_of_room_loses_and_doubles_nothing(server, tmp_path, output):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    command = command_for(server.url, tmp_path, output)
    stopped = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_files)
    assert (
        stopped.returncode == 2
        and "cannot write" in stopped.stderr
        and "Traceback" not in stopped.stderr
    )
    check_that_it_finishes(command, tmp_path / output)
    assert len(server.bodies) < 300 + 100


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_server_that_stays_down_stops_the_job(server, tmp_path, output):
    command = command_for(server.url, tmp_path, output, count=1000)
    server.answer = lambda body: echo(body) if len(server.bodies) < 100 else Status(503)
    stopped = subprocess.run(command, capture_output=True, text=True)
    assert (
        stopped.returncode == 1
        and "the job has stopped" in stopped.stderr
        and len(server.bodies) < 800
    )
    server.answer = echo
    check_that_it_finishes(command, tmp_path / output, count=1000)


def test_a_row_that_the_server_always_fails_fails_alone(server):
    server.answer = lambda body: Status(500, "poison") if "3" in echo(body)[:12] else echo(body)
    table = run_batch(list("12345"), Echo, model=Server(server.url, max_retries=0))
    assert [row["size"] for row in table] == [1, 1, None, 1, 1] and table.failed == 1
    assert "poison" in list(table)[2]["error"]


@pytest.mark.parametrize("kind", [list, iter, pandas.DataFrame, pyarrow.Table.from_pylist])
def test_one_call_takes_any_rows(server, kind):
    rows = [{"text": "abc", "n": 1}, {"text": None, "n": 2}, {"text": "de", "n": 3}]
    with Engine(Server(server.url)) as engine:
        table = run_batch(kind(rows), Echo, template="{text}", keep="n", model=engine)
    assert [(row["n"], row["text"], row["finish_reason"]) for row in table] == [
        (1, "abc", "stop"),
        (2, None, "empty"),
        (3, "de", "stop"),
    ]
    assert pandas.DataFrame(table).shape == (3, 6) and table.usage.output_tokens == 6


def test_one_call_names_what_is_wrong_before_anything_runs(server):
    for options, cause in [
        ({"template": "{txet}"}, "has 'txet'"),
        ({"keep": ["nothing"]}, "has 'nothing'"),
        ({"threads": 1}, "takes no threads"),
        ({"constraint": None, "calibrate": True}, "needs a choice"),
    ]:
        with pytest.raises(StructuredOutputError, match=cause):
            run_batch(
                [{"text": "a"}],
                **{"constraint": Echo, "template": "{text}", "model": Server(server.url)} | options,
            )
    assert not server.bodies


def test_a_resumed_job_keeps_its_correction(server, tmp_path):
    def answer(body):
        bad = float(body["messages"][-1]["content"])
        return scored(['{"value": "', {"good": 1 - bad, "bad": bad}, '"}'])

    server.answer, rows = answer, ["0.01"] * 200 + ["0.3"] * 200
    options = {
        "template": "{text}",
        "model": Server(server.url),
        "calibrate": True,
        "output": tmp_path / "out.csv",
    }
    first = list(run_batch(rows, moods := Constraint.choice(["good", "bad"]), **options))
    assert [row["value"] for row in first] == ["good"] * 200 + ["bad"] * 200
    later = list(run_batch(rows + ["0.3"] * 400, moods, **options))
    assert (
        later[-1]["probability_bad"] == first[-1]["probability_bad"] and len(server.bodies) == 900
    )
    (tmp_path / "out.csv.calibration").unlink()
    with pytest.raises(StructuredOutputError, match="correction that the earlier results"):
        run_batch(rows + ["0.3"] * 401, moods, **options)


def saved(path, rows):
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    else:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    return path


def texts_in(server, path, **options):
    table = run_batch(path, Echo, template="{text}", model=Server(server.url), **options)
    return [row["text"] or row["error"] or row["finish_reason"] for row in table]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_neither_a_title_nor_a_cell_is_taken_for_the_header(server, tmp_path, name):
    titled = [["Text", "", ""], ["", "", ""], ["id", "who", "text"], ["1", "Ann", "fine"]]
    assert texts_in(server, saved(tmp_path / name, titled)) == ["fine"]
    channels = [["id", "channel"], ["1", "phone"], ["2", "text"], ["3", "phone"]]
    with pytest.raises(ValueError, match="no column 'text'; its header names id, channel"):
        texts_in(server, saved(tmp_path / name, channels))


def test_an_empty_cell_of_a_lone_column_keeps_its_row(server, tmp_path):
    pandas.DataFrame({"text": ["a", None, "c"]}).to_csv(tmp_path / "a.csv", index=False)
    assert texts_in(server, tmp_path / "a.csv") == ["a", "empty", "c"]
    assert texts_in(server, pandas.Series(["a", None], dtype="string")) == ["a", "empty"]


def test_a_formula_with_no_saved_value_fails_its_row(server, tmp_path):
    rows = [["id", "text"], [1, "a"], [2, None], [3, '=B2&"b"'], [4, "d"]]
    first, second, third, fourth = texts_in(server, saved(tmp_path / "a.xlsx", rows))
    assert (first, second, fourth) == ("a", "empty", "d") and "no saved value" in third


def test_a_byte_order_mark_outweighs_the_encoding_given(server, tmp_path):
    (tmp_path / "a.csv").write_text("text\ncafé\n", encoding="utf-8-sig")
    assert texts_in(server, tmp_path / "a.csv", encoding="cp1252") == ["café"]


@pytest.mark.parametrize("fault", [Status(500), Status(503), b'{"error": {"message": "no"}}'])
def test_many_rows_that_the_server_always_fails_do_not_stop_the_job(server, tmp_path, fault):
    server.answer = lambda body: fault if "bad" in echo(body) else echo(body)
    rows, model = ["bad"] * 20 + ["good"] * 5 + ["bad"], Server(server.url, max_retries=0)
    for _ in range(2):
        table = run_batch(rows, Echo, model=model, output=tmp_path / "a.csv")
        assert [row["text"] for row in table] == [None] * 20 + ["good"] * 5 + [None]
    server.answer = lambda body: fault
    with pytest.raises(StructuredOutputError, match=r"the job has stopped.*: no"):
        run_batch(rows, Echo, model=model)


def test_a_table_is_resumed_after_all_its_results_were_dropped(server, tmp_path):
    def run():
        model = Server(server.url, max_retries=0)
        return run_batch(["a"], Echo, model=model, output=tmp_path / "a.csv")

    server.answer = lambda body: "{}"
    assert run().failed == 1
    server.answer = lambda body: Status(503)
    with pytest.raises(StructuredOutputError, match="has stopped"):
        run()
    server.answer = echo
    assert run().failed == 0


def test_a_row_that_a_new_validator_rejects_runs_again(server, tmp_path):
    def texts(least):
        class Sized(BaseModel):
            text: str

            @field_validator("text")
            @classmethod
            def check(cls, text):
                assert len(text) >= least
                return text

        server.answer = lambda body: json.dumps({"text": json.loads(echo(body))["text"] * least})
        options = {"template": "{text}", "model": Server(server.url), "output": tmp_path / "a.csv"}
        return [row["text"] for row in run_batch(["a", "bc"], Sized, **options)]

    assert texts(1) == ["a", "bc"]
    assert texts(2) == ["aa", "bc"]


def test_the_input_is_never_the_output(server, tmp_path):
    texts_in(server, ["a"], output=tmp_path / "a.csv")
    with pytest.raises(ValueError, match="is the input"):
        texts_in(server, tmp_path / "a.csv", output=tmp_path / "a.csv")
