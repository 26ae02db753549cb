import pytest

from structured_output import Constraint, ConstraintError

TEXT = """\
# Scalars that YAML 1.1 would misread.
properties:
  country: &country {enum: [no, on, 12:30, 2024-01-01, 007]}
  200: {maximum: 1e3, nullable: true}
  home:
    <<: *country
"""
COUNTRY = {"enum": ["no", "on", "12:30", "2024-01-01", "007"]}
MEANT = {
    "properties": {"country": COUNTRY, "200": {"maximum": 1e3, "nullable": True}, "home": COUNTRY}
}


@pytest.mark.parametrize(("name", "encoding"), [("a.yaml", "utf-8-sig"), ("a.YML", "utf-16")])
def test_a_yaml_file_is_the_json_that_it_stands_for(tmp_path, name, encoding):
    (tmp_path / name).write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    assert Constraint.json_schema(tmp_path / name) == Constraint.json_schema(MEANT)


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("type: [string", "invalid YAML at line 1"),
        ("# Nothing", "empty"),
        ("const: !!python/name:os.system", "invalid YAML at line 1"),
        ("items: &a {items: *a}", "nested too deeply"),
        (BOMB, "unfold too far"),
    ],
    ids=range(5),
)
def test_bad_yaml_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(ConstraintError, match=message):
        Constraint.json_schema(tmp_path / "a.yaml")
