"""Schemas and values, through the checker's real process."""

import asyncio
import json

import pytest

from talkway.base.tasks import Tasks
from talkway.conversation.schemas import Check, are_quick
from talkway.hub.commits import checker as module

NAME = "Hubert Blaine Wolfeschlegelsteinhausen Senior"
OBJECTS = [{"id": number, "tags": [number]} for number in range(4000)]
CODES = [f"code {number}" for number in range(10_000)]
NODE = {"$ref": "#/$defs/node"}
BRANCHES = [{"type": "array", "items": NODE, key: 5} for key in ("maxItems", "minItems")]
TREE = NODE | {"$defs": {"node": {"oneOf": [*BRANCHES, {"type": "integer"}]}}}
DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(50)}
DRAFT7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


def nested(value):
    return json.loads("[" * 60 + json.dumps(value) + "]" * 60)


def check(schema, *value):
    return Check(json.dumps(schema), *map(json.dumps, value))


@pytest.fixture
async def checker():
    tasks = Tasks()
    yield module.Checker(tasks)
    await tasks.stop()


async def test_what_is_slow_to_check_plainly_gets_its_right_answer(checker):
    words, letters = "^([A-Za-z]+ ?)+$", {"patternProperties": {r"^(\p{L}+ ?)+$": True}}
    for schema, good, bad, fault in [
        ({"uniqueItems": True}, OBJECTS, [*OBJECTS, OBJECTS[7]], "non-unique elements: [7] and"),
        ({"uniqueItems": True}, [1, True, [0], [False], {}, []], [1, 1.0], "non-unique"),
        ({"pattern": words}, NAME, f"{NAME}.", f"$: '{NAME}.' does not match '{words}'"),
        ({"not": {"pattern": words}}, f"{NAME}.", NAME, "should not be valid"),
        ({"pattern": r"^((?=\w)\w+ ?)+\1$"}, f"{NAME} Senior ", f"{NAME}.", "does not match"),
        (letters | {"additionalProperties": False}, {"Zoë": 1}, {f"{NAME}.": 1}, "any of the"),
        (letters | {"unevaluatedProperties": False}, {"Zoë": 1}, {f"{NAME}.": 1}, "Unevaluated"),
        ({"items": {"enum": CODES}}, CODES, [*CODES, "x"], "$[10000]: 'x' is not one of ['code 0"),
        ({"enum": [1, {"a": 1, "b": 2}]}, {"b": 2, "a": 1.0}, True, "True is not one of"),
        (TREE, nested(1), nested("x"), "is not valid under any"),
        ({"$ref": "#/$defs/d0", "$defs": DOUBLING | {"d50": {"minimum": 1}}}, 1, 0, "minimum of 1"),
        (DRAFT7 | {"items": [{"$ref": "#"}], "pattern": r"^\p{Lu}"}, ["É"], [["é"]], "$[0][0]: "),
        ({"maxItems": 10}, [], OBJECTS, "is too long"),
    ]:
        assert (await checker.run(check(schema), "ada")).fault is None
        assert (await checker.run(check(schema, good), "ada")).fault is None, fault
        finding = await checker.run(check(schema, bad), "ada")
        assert (finding.is_mismatch, fault in finding.fault) == (True, True), finding


async def test_a_multiple_is_one_of_the_number_as_it_is_written(checker):
    prices = {"items": {"multipleOf": 0.01}}
    assert not are_quick([check(prices, [19.99])])
    good = [cents / 100 for cents in range(10_000)]
    assert (await checker.run(check(prices, good), "ada")).fault is None
    assert "not a multiple" in (await checker.run(check(prices, [19.999]), "ada")).fault


async def test_each_problem_has_its_path_keyword_and_limit(checker):
    def tagged(kind):
        return {"properties": {"kind": {"const": kind}, "n": {"maximum": 9}}, "required": [kind]}

    optional = {"anyOf": [{"$ref": "#/$defs/inner"}, {"type": "null"}]}
    inner = {"type": "object", "additionalProperties": {"minLength": 2}, "required": ["a", "b"]}
    for schema, value, problems in [
        ({"pattern": "^a"}, "b", [([], "pattern")]),
        (
            {"items": optional, "$defs": {"inner": inner}},
            [None, {"c": "x"}],
            [([1, "c"], "minLength", 2), ([1, "a"], "required"), ([1, "b"], "required")],
        ),
        (
            {"oneOf": [tagged("x"), tagged("y")]},
            {"kind": "y", "n": 10},
            [(["n"], "maximum", 9), (["y"], "required")],
        ),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, 1, [([], "anyOf")]),
        ({"anyOf": [False, {"minimum": 2}]}, 1, [([], "minimum", 2)]),
        ({"oneOf": [False, False]}, 1, [([], "oneOf")]),
        ({"items": {"type": "null"}}, CODES, [([n], "type") for n in range(10)]),
        ({"additionalProperties": {"type": "null"}}, {"k" * 100_000: 1}, []),
    ]:
        expected = [
            dict(zip(("path", "keyword", "limit"), each, strict=False)) for each in problems
        ]
        assert check(schema, value).run().problems == expected
        assert (await checker.run(check(schema, value), "ada")).problems == expected


async def test_patterns_may_be_javascripts_or_pythons(checker):
    for pattern, good, bad in [
        (r"^\p{L}+$", "Zoë李", "Z0"),
        (r"^[\p{Script=Greek}\P{L}]+$", "λ1", "a"),
        (r"^(?<year>\d+)-\k<year>$", "12-12", "12-13"),
        (r"^\u{1F600}\ud83d\ude00\cJ$", "😀😀\n", "😀😀"),
        (r"^[^]+$", "a\nb", ""),
        (r"^[\w-.]+$", "a-b.c", "a b"),
        (r"(?<=a+)b", "aab", "b"),
        (r"(?i)^(?P<x>\w)(?P=x)\Z", "éÉ", "ab"),
    ]:
        schema = {"pattern": pattern}
        assert check(schema).run().fault is None, pattern
        assert (await checker.run(check(schema, good), "ada")).fault is None, pattern
        assert (await checker.run(check(schema, bad), "ada")).is_mismatch, pattern


async def test_a_check_without_end_is_given_up_and_holds_up_nobody_else(checker, monkeypatch):
    monkeypatch.setattr(module, "CPU_S", 0.5)
    endless = check({"pattern": "^(a|aa)+$"}, "a" * 100 + "!")
    slow = [asyncio.create_task(checker.run(endless, "mallory")) for _ in range(4)]
    await asyncio.sleep(0)
    assert (await checker.run(check({"pattern": "a"}, "a"), "ada")).fault is None
    assert not slow[2].done()
    for finding in await asyncio.gather(*slow):
        assert (finding.is_mismatch, "could not be checked" in finding.fault) == (False, True)


@pytest.mark.parametrize("reference", ["#", "#/gone", "http://127.0.0.1:9/schema"])
async def test_a_reference_that_leads_nowhere_is_no_mismatch(checker, reference):
    finding = await checker.run(check({"$ref": reference}, 1), "ada")
    assert (finding.is_mismatch, "leads nowhere" in finding.fault) == (False, True)


def test_only_small_and_plain_checks_are_quick():
    call = check({"properties": {"euros": {"type": "number"}}, "required": ["euros"]}, {"euros": 1})
    assert are_quick([call, call])
    assert not are_quick([call] * 100)
    assert not are_quick([check({"enum": CODES})])
    for keyword in ("pattern", "patternProperties", "uniqueItems", "$ref", "unevaluatedItems"):
        assert not are_quick([check({keyword: ""}, 1)])
