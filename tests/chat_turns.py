"""Judge a format by the turns that a real chat template writes."""

import gzip
import json

from support import Driver, byte_tokenizer

from structured_output import (
    Constraint,
    ManagerConfig,
    StructuredOutputError,
    StructuredOutputManager,
    ToolCallParser,
)


def read_templates(folder):
    with gzip.open(folder / "chat_templates.jsonl.gz", "rt", encoding="utf-8") as lines:
        return {row["id"]: row for row in map(json.loads, lines)}


def tokenizer_with(template, controls=(), stops=("<end>",), plain=()):
    """Single bytes and these control tokens. `plain` are added tokens that are not special."""
    tokenizer = byte_tokenizer()
    tokenizer.add_special_tokens({"eos_token": stops[0], "bos_token": "<s>"})
    tokenizer.add_tokens([*controls, *stops], special_tokens=True)
    tokenizer.add_tokens(list(plain))
    tokenizer.chat_template = template
    return tokenizer


def tokenizer_of(row):
    return tokenizer_with(row["template"], row["controls"], row["stops"])


def verdicts(row, tokenizer, form, reasoning):
    """For each turn: `pass`, `masked`, `refused` by the parser, or `misread`."""
    stops = tokenizer.convert_tokens_to_ids(row["stops"])
    config = ManagerConfig(tokenizer, stop_token_ids=stops, synchronous=True)
    with StructuredOutputManager(config) as manager:
        return [_verdict(Driver(manager), row, turn, form, reasoning) for turn in row["turns"]]


def _verdict(driver, row, turn, form, reasoning):
    def encode(text):
        return driver.tokenizer.encode(text, add_special_tokens=False)

    constraint = Constraint.tools(row["tools"], format=form, tool_choice=turn["tool_choice"])
    prompt, ids = encode(turn["prompt_end"]), encode(turn["output"])
    grammar = driver.grammar(constraint, reasoning=reasoning, prompt_token_ids=prompt)
    is_thinking = grammar.is_thinking
    for token in ids:
        if not (driver.row(grammar)[token >> 5] >> (token & 31) & 1 and grammar.accept([token])):
            return "masked"
    text, found = driver.vocabulary.decode(ids[:-1]), []
    for pieces in ([text], text):
        parser = ToolCallParser(constraint, thinking=is_thinking or None)
        try:
            for piece in pieces:
                parser.feed(piece)
            parser.finish()
        except StructuredOutputError:
            return "refused"
        found.append((parser.content, [[call.name, call.arguments] for call in parser.calls]))
    assert found[0] == found[1], "whole and streamed parsing disagree"
    is_right = json.dumps(found[0][1], sort_keys=True) == json.dumps(turn["calls"], sort_keys=True)
    return "pass" if is_right else "misread"


def template_that_writes(call, opening="", separator="", closing="", prompt="", thought=""):
    """A chat template of our own. Its parts are Jinja, in which `c` is a call and `m` a message."""
    return (
        "{{ tools | tojson if tools }}{% for m in messages %}<turn>{{ m.role }}\n"
        f"{{% if m.reasoning_content %}}{thought}{{% endif %}}{{{{ m.content }}}}"
        f"{{% if m.tool_calls %}}{{{{ {opening!r} }}}}"
        f"{{% for c in m.tool_calls | map(attribute='function') %}}{call}"
        f"{{{{ {separator!r} if not loop.last }}}}{{% endfor %}}{{{{ {closing!r} }}}}{{% endif %}}"
        "{{ eos_token }}{% endfor %}"
        f"{{% if add_generation_prompt %}}<turn>assistant{{{{ '\\n' }}}}{prompt}{{% endif %}}"
    )


AS_JSON = '{"name": "{{ c.name }}", "arguments": {{ c.arguments | tojson }}}'
AS_PYTHON = (
    "{{ c.name }}({% for k, v in c.arguments.items() %}{{ k }}={{ v | tojson }}"
    "{{ ', ' if not loop.last }}{% endfor %})"
)


def as_elements(start, member, end):
    """`NAME` in `start`, and `KEY` and `VALUE` in `member`, stand for those."""
    value = "{{ v if v is string else v | tojson }}"
    member = member.replace("KEY", "{{ k }}").replace("VALUE", value)
    loop = f"{{% for k, v in c.arguments.items() %}}{member}{{% endfor %}}{end}"
    return (start.replace("NAME", "{{ c.name }}") + loop).replace("\n", "{{ '\\n' }}")
