"""A job's own cost: on a server that answers at once, and beside a bare client."""

import asyncio
import csv
import json
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import check_target, make_parser, print_table, read_records
from runners import serving
from workloads import SHORT_TEXT, exactly

SCHEMA = exactly({"subject": SHORT_TEXT, "urgent": {"type": "boolean"}})
TEMPLATE, CONCURRENCY, MAX_TOKENS = "Sum this request up as JSON: {text}", 8, 64


def answer_at_once(listener):
    choice = {"finish_reason": "stop", "message": {"content": '{"subject": "a", "urgent": true}'}}
    reply = json.dumps({"choices": [choice], "data": [{"id": "model"}]}).encode()
    head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(reply)}"

    async def serve(reader, writer):
        while not reader.at_eof():
            length = 0
            while line := (await reader.readline()).strip().lower():
                length = int(line[15:]) if line.startswith(b"content-length:") else length
            await reader.readexactly(length)
            writer.write(f"{head}\r\n\r\n".encode() + reply)

    async def forever():
        await (await asyncio.start_server(serve, sock=listener)).serve_forever()

    asyncio.run(forever())


def job(url, texts, count, suffix):
    """The command's seconds, with its start-up and its table, and its peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        with (source := Path(folder, "in.csv")).open("w", newline="") as file:
            rows = ([n, texts[n % len(texts)]] for n in range(count))
            csv.writer(file).writerow(["id", "text"])
            csv.writer(file).writerows(rows)
        command = [sys.executable, "-m", "structured_output", "generate", "--server", url]
        command += ["--batch", source, "--output", f"{folder}/out{suffix}", "--template", TEMPLATE]
        command += ["--schema", json.dumps(SCHEMA), "--max-tokens", str(MAX_TOKENS)]
        began = time.perf_counter()
        process = subprocess.Popen(
            [*command, f"--batch-size={CONCURRENCY}"], stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert os.waitstatus_to_exitcode(status) in (0, 1)
        return time.perf_counter() - began, usage.ru_maxrss >> 10


def on_a_stand_in(texts, sizes, suffix):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = multiprocessing.Process(target=answer_at_once, args=(listener,), daemon=True)
        server.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        costs = {count: job(url, texts, count, suffix) for count in sizes}
        server.kill()
    rates = [count / seconds for count, (seconds, _) in costs.items()]
    peaks = [peak for _, peak in costs.values()]
    print_table(
        ["Rows", "Rows a second", "Peak MB"], zip(sizes, map(round, rates), peaks, strict=True)
    )
    growth = peaks[-1] / peaks[0]
    return [
        check_target("500 rows a second", f"{min(rates):.0f}", min(rates) >= 500),
        check_target("at most 1.5× the memory", f"{growth:.2f}×", growth <= 1.5),
    ]


def on_llama_server(texts, arguments):
    import openai

    from structured_output import Constraint, Engine, Server, run_batch

    constraint = Constraint.json_schema(SCHEMA)

    async def bare(url, own):
        room = asyncio.Semaphore(CONCURRENCY)
        options = {"model": "any", "temperature": 0, "max_tokens": MAX_TOKENS}

        async def ask(text):
            messages = [{"role": "user", "content": TEMPLATE.format(text=text)}]
            async with room:
                await client.chat.completions.create(
                    messages=messages, **options, **constraint.to_request()
                )

        async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
            await asyncio.gather(*map(ask, own))

    def ours(url, own):
        with Engine(Server(url), max_batch_size=CONCURRENCY) as engine:
            run_batch(own, constraint, template=TEMPLATE, model=engine, max_tokens=MAX_TOKENS)

    runs, seconds = [lambda *given: asyncio.run(bare(*given)), ours], [0.0, 0.0]
    # Each has a server of its own, with the same cache. They take turns, and turns at going first.
    server = arguments.llama_server, arguments.gguf, CONCURRENCY
    with serving(*server) as (first, _), serving(*server) as (second, _):
        for turn in range(4):
            for index in (turn % 2, 1 - turn % 2):
                began = time.perf_counter()
                runs[index](f"{(first, second)[index]}/v1", texts[turn::11])
                seconds[index] += time.perf_counter() - began
    ratio = seconds[1] / seconds[0]
    print_table(["Bare client, s", "Job, s"], [[f"{each:.1f}" for each in seconds]])
    return [check_target("within 5% of a bare client", f"{ratio:.3f}×", ratio <= 1.05)]


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--suffix", default=".csv", help="of the output")
    parser.add_argument("--gguf", help="serve this file, in place of the stand-in")
    parser.add_argument("--llama-server", default="llama-server")
    arguments = parser.parse_args()
    texts = [task["text"] for task in read_records(arguments.data, "extraction.jsonl.gz")]
    if arguments.gguf:
        sys.exit(not all(on_llama_server(texts, arguments)))
    sys.exit(not all(on_a_stand_in(texts, arguments.rows, arguments.suffix)))


if __name__ == "__main__":
    main()
