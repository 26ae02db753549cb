"""Whole jobs for `end_to_end.py`, with a prompt and a constraint that every contender can take."""

import json
from typing import Any, NamedTuple

from common import read_records

from structured_output import Constraint

MAX_TOKENS = 96
CALL_START, CALL_END = "<tool_call>\n", "\n</tool_call>"
SHORT_TEXT = {"type": "string", "maxLength": 24}


class Request(NamedTuple):
    messages: list[dict[str, str]]
    #: `schema`, `tools` or `choice`, and its value, as in a line of a batch.
    kind: str
    source: Any

    @property
    def constraint(self):
        if self.kind == "tools":
            return Constraint.tools(self.source, tool_choice="required", parallel_tool_calls=False)
        return (Constraint.choice if self.kind == "choice" else Constraint.json_schema)(self.source)

    @property
    def schema(self):
        """Of the document, or of the JSON inside a call."""
        if self.kind == "schema":
            return self.source
        calls = ({"name": {"const": t["name"]}, "arguments": t["parameters"]} for t in self.source)
        return {"anyOf": list(map(exactly, calls))}

    @property
    def line(self):
        one_call = {"tool_choice": "required", "parallel_tool_calls": False}
        fields = {"messages": self.messages, self.kind: self.source, "max_tokens": MAX_TOKENS}
        return json.dumps(fields | (one_call if self.kind == "tools" else {}))


def exactly(properties):
    """All are required, so that the contenders write about as much as each other."""
    whole = {"type": "object", "properties": properties, "required": list(properties)}
    return whole | {"additionalProperties": False}


def chat(system, user):
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


def extraction(tasks):
    system = "Extract the details of the user's request as JSON."
    fields = (dict.fromkeys([*task["schema"]["properties"]][:3], SHORT_TEXT) for task in tasks)
    return [
        [
            Request(chat(system, t["text"]), "schema", exactly(f))
            for t, f in zip(tasks, fields, strict=True)
        ]
    ]


def tool_calls(tasks):
    def with_required_arguments(tool):
        schema = tool["schema"]
        own = exactly({name: schema["properties"][name] for name in schema.get("required", ())})
        return {"name": tool["name"], "description": tool["description"], "parameters": own}

    lists = (map(with_required_arguments, Constraint.tools(t["tools"]).spec.tools) for t in tasks)
    return [
        [Request(t["messages"], "tools", list(own)) for t, own in zip(tasks, lists, strict=True)]
    ]


def choices(tasks, examples=()):
    intents = sorted({task["schema"]["title"] for task in tasks})
    lines = [f"Name the intent of the user's request. It is one of {', '.join(intents)}."]
    lines += (f"{task['text']} -> {task['schema']['title']}" for task in examples)
    return [[Request(chat("\n".join(lines), task["text"]), "choice", intents) for task in tasks]]


def agent_chats(tasks, chats=2, turns=12):
    """A round for each turn. The earlier answers are scripted, so that all get the same prompts."""
    schema = exactly({"action": {"enum": ["search", "play", "book"]}, "subject": SHORT_TEXT})
    system = {"role": "system", "content": "You are an assistant. Give your next action as JSON."}
    histories, rounds = [[system] for _ in range(chats)], []
    for turn in range(turns):
        own = tasks[turn * chats : (turn + 1) * chats]
        for history, task in zip(histories, own, strict=True):
            history.append({"role": "user", "content": task["text"]})
        rounds.append([Request(list(history), "schema", schema) for history in histories])
        for history, task in zip(histories, own, strict=True):
            answer = json.dumps({"action": "search", "subject": task["text"][-20:]})
            history.append({"role": "assistant", "content": answer})
            history.append({"role": "user", "content": f"Found: {json.dumps(task['answer'])}"})
    return rounds


def workloads(data):
    """Each is a list of rounds. The requests of one round may run together."""
    sentences, calls = (read_records(data, f"{n}.jsonl.gz") for n in ("extraction", "tool_calls"))
    return {
        "Extraction": extraction(sentences[1::15]),
        "Tool calls": tool_calls(calls[2::38]),
        "Choices": choices(sentences[3::5]),
        "Agent chat": agent_chats(sentences[4::14]),
        "Long instructions": choices(sentences[3::22], examples=sentences[::12]),
    }
