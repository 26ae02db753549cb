"""What the result of a row depends on. A job is resumed only if that is unchanged."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..constraint import key_of
from ..constraint.choices import options_of
from ..runtimes.loading import Origin
from ..schema.python import is_python_type
from ..tokenizer.gguf.location import Location
from .flags import CONSTRAINTS
from .inputs.rows import Row
from .requests import LABELS, OPTION_FIELDS, Job

#: What in a model's folder bears on its answers.
_MODEL_FILES = (
    *("config.json", "generation_config.json", "tokenizer*", "chat_template*"),
    *("*.safetensors", "*.bin", "*.gguf"),
)
_SAMPLES, _SAMPLE_BYTES = 256, 4096
#: A longer text is stored as its digest.
_LONGEST_SHOWN = 80
_FLAGS = {"bad_words": "--bad-word", "reasoning": "--reasoning or its kin"}


class Stamps:
    """What is stored with each result of a job, to tell later whether it still stands."""

    def __init__(self, job: Job, origin: Origin) -> None:
        self.job = job
        thinking = job.defaults["reasoning"]
        self._common = as_stored(
            {
                "model": f"{origin.model} on a server"
                if origin.is_remote
                else model_identity(origin.model),
                "runtime": origin.runtime if origin.runtime != "transformers" else None,
                "dtype": origin.dtype,
                "calibrate": job.defaults["calibrate"],
                "template": job.template and digest_of(job.template.text),
                "reasoning": thinking and [thinking.end, thinking.other_ends, thinking.max_tokens],
            }
        )
        given = {k: sorted(options_of(v)) if k == "choice" else v for k, v in job.given.items()}
        if is_python_type(given.get("schema")):
            given["schema"] = key_of(job.defaults["constraint"])
        self._constraint = as_stored(given | job.flags.in_force(given))
        self._source = as_stored({"source": job.defaults["source"]})

    def digest(self, row: Row) -> str:
        """Of all that a result takes from its row, apart from the `settings`."""
        labels = [row.fields.get(name) for name in LABELS]
        if columns := self.job.columns:
            return digest_of([*map(row.fields.get, columns), *labels])
        own = self.job.own_fields(row.fields)
        return digest_of([{k: own[k] for k in sorted(own) if k not in OPTION_FIELDS}, *labels])

    def settings(self, fields: dict[str, Any]) -> dict[str, Any]:
        """The model, and the options that bear on the result of a row with these fields."""
        return self._of_a_template if self.job.template else self._settings(fields)

    @cached_property
    def _of_a_template(self) -> dict[str, Any]:
        return self._settings({})

    def _settings(self, fields: dict[str, Any]) -> dict[str, Any]:
        job, flags = self.job, self.job.flags
        own, options = job.own_fields(fields), job.options(fields)
        del options["retries"]  # More or fewer tries cannot change an answer that was accepted.
        if not options["temperature"]:
            options |= dict.fromkeys(("temperature", "top_p", "seed"))
        constraint = self._constraint
        if not job.is_for_openai(fields):
            constraint = constraint if own.keys().isdisjoint(CONSTRAINTS) else flags.in_force(own)
        elif not own.keys().isdisjoint(("tools", "functions")):
            options |= {"tool_format": flags.tool_format, "closed": flags.closed is not False}
        source = {} if "source" in own else self._source
        return self._common | as_stored(constraint | options) | source

    def version_1_digest(self, row: Row) -> str:
        """It covers the constraint, the template and the whole row."""
        return digest_of([self._version_1_start, row.fields, None])

    @cached_property
    def _version_1_start(self) -> str:
        job = self.job
        # Tools were open unless `--closed` was given, and always had a format.
        flags = replace(job.flags, closed=bool(job.flags.closed))
        constraint = replace(flags, tool_format=flags.tool_format or "hermes").constraint(job.given)
        shared = [constraint and key_of(constraint), job.template and job.template.text]
        return hashlib.sha256(json.dumps(shared).encode()).hexdigest()


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=repr).encode()).hexdigest()[:12]


def model_identity(name: str) -> str:
    """A hub id, or a digest of local files, which may be moved but not replaced by others."""
    path = Path(name).expanduser()
    if not path.exists():
        return name
    files = (
        {f for p in _MODEL_FILES for f in path.glob(p)}
        if path.is_dir()
        else Location(None, str(path)).fetch()
    )
    digest = hashlib.sha256()
    # Weights take gigabytes, and training changes them throughout. So samples are enough.
    for file in sorted(filter(Path.is_file, files)):
        size = file.stat().st_size
        digest.update(str(size).encode())
        with file.open("rb") as stream:
            for offset in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
                stream.seek(offset)
                digest.update(stream.read(_SAMPLE_BYTES))
    return f"files {digest.hexdigest()[:12]}"


def as_stored(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are set, each as a short value."""

    def short(value: Any) -> Any:
        is_short = isinstance(value, str) and len(value) <= _LONGEST_SHOWN
        return value if is_short or isinstance(value, int | float) else digest_of(value)

    return {name: short(v) for name, v in settings.items() if v is not None and v is not False}


def first_change(stored: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """Says which setting could give another result now. More tokens cannot, nor can `budget`."""
    for name in {**now, **stored}:
        if name == "budget" or (name == "max_tokens" and has_more_tokens(stored, now)):
            continue
        if (before := stored.get(name)) != (after := now.get(name)):
            flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
            before, after = ("not set" if v is None else repr(v) for v in (before, after))
            return f"another {flag} (then {before}, now {after})"
    return None


def has_more_tokens(stored: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    before, after = stored.get("max_tokens"), now.get("max_tokens")
    return isinstance(before, int) and isinstance(after, int) and after > before
