import random
import struct
import tracemalloc

import gguf
import pytest
from gguf import GGUFValueType as Type
from gguf_files import finish, write_vocabulary
from hypothesis import given, settings
from hypothesis import strategies as st

from structured_output import TokenizerError, load_tokenizer
from structured_output.tokenizer.gguf.reader import Reader

SCALARS = {
    **{Type[f"UINT{n}"]: st.integers(0, 2**n - 1) for n in (8, 16, 32, 64)},
    **{Type[f"INT{n}"]: st.integers(-(2 ** (n - 1)), 2 ** (n - 1) - 1) for n in (8, 16, 32, 64)},
    **{Type[f"FLOAT{n}"]: st.floats(width=n, allow_nan=False) for n in (32, 64)},
    Type.BOOL: st.booleans(),
    Type.STRING: st.text(),
}
ENTRIES = st.one_of(
    *(st.tuples(values, st.just(kind), st.none()) for kind, values in SCALARS.items()),
    *(
        st.tuples(st.lists(v, min_size=1), st.just(Type.ARRAY), st.just(k))
        for k, v in SCALARS.items()
    ),
    st.just(([[1, 2], [3]], Type.ARRAY, None)),
)


@pytest.fixture(scope="module")
def intact(tmp_path_factory, sentencepiece):
    path = write_vocabulary(tmp_path_factory.mktemp("gguf") / "vocab.gguf", sentencepiece)
    return path.read_bytes()


@settings(max_examples=150)
@given(st.dictionaries(st.text(), ENTRIES), st.sampled_from(gguf.GGUFEndian), st.integers(1, 64))
def test_it_reads_what_the_gguf_package_writes(tmp_path, entries, order, chunk):
    writer = gguf.GGUFWriter(tmp_path / "any.gguf", "llama", endianess=order)
    for key, entry in entries.items():
        writer.add_key_value(key, *entry)
    finish(writer)
    data = (tmp_path / "any.gguf").read_bytes()
    chunks = (data[start : start + chunk] for start in range(0, len(data), chunk))
    wanted = {"general.architecture": "llama"} | {key: entry[0] for key, entry in entries.items()}
    assert Reader("any", chunks, len(data)).metadata() == wanted


def test_every_truncation_is_refused(intact, tmp_path):
    end = len(intact.rstrip(b"\0"))
    for length in [*range(200), *random.Random(0).sample(range(end), 100), end - 1]:
        (tmp_path / "cut.gguf").write_bytes(intact[:length])
        with pytest.raises(TokenizerError, match=r"truncated|magic"):
            load_tokenizer(tmp_path / "cut.gguf")


def test_a_corrupt_file_loads_or_is_refused_in_bounded_memory(intact, tmp_path):
    rng, refused = random.Random(0), 0
    keys = [at for at in range(len(intact)) if intact.startswith(b"tokenizer.", at)]
    tracemalloc.start()
    for _ in range(150):
        at = rng.choice([rng.randrange(64), rng.choice(keys) + rng.randrange(-8, 48)])
        patch = rng.choice([b"\xff" * 8, b"\0", rng.randbytes(1), rng.randbytes(4)])
        (tmp_path / "bad.gguf").write_bytes(intact[:at] + patch + intact[at + len(patch) :])
        try:
            assert load_tokenizer(tmp_path / "bad.gguf").encode("hello")
        except TokenizerError:
            refused += 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert refused > 50 and peak < 100e6


def entry(kind, payload):
    return struct.pack("<4sIQQQcI", b"GGUF", 3, 0, 1, 1, b"k", kind) + payload


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (b"GGML", "magic number"),
        (b"version https://git-lfs", "Git LFS pointer"),
        (b"GGUF\x01\0\0\0", "version 1"),
        (struct.pack("<4sIQQ", b"GGUF", 3, 2**60, 0), "tensors"),
        (struct.pack("<4sIQQ", b"GGUF", 3, 0, 10**7), "the limit is 65,536"),
        (entry(8, struct.pack("<Q", 2**30)), "bytes, and the limit"),
        (entry(9, struct.pack("<IQ", 8, 10**8)), "the limit is"),
        (entry(9, struct.pack("<IQ", 9, 1) * 50), "nested too deeply"),
        (entry(77, b""), "unknown type 77"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_absurd_header_is_refused_even_in_a_huge_file(header, message):
    chunks = iter([header + bytes(64), *[bytes(64)] * 10])
    with pytest.raises(TokenizerError, match=message):
        Reader("huge", chunks, 10**11).metadata()
    assert len(list(chunks)) == 10
