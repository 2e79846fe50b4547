"""Writes the JavaScript client's types and its erasure table from the published schema.

Run it as a module, after `tests.protocol.compatibility`.
"""

import json
import textwrap

from harness.node import JS_CLIENT
from tests.protocol.compatibility import PUBLISHED

_NOTICE = "// Generated from docs/protocol.schema.json by `python -m tests.web.wire_types`."

_RENAMED = {
    "ConversationState": "State",
    "RunState": "Run",
    "Error": "ErrorFrame",
    "Presence": "PresenceFrame",
}
# Types that the schema spells out each time, by one place where it does.
_INLINE = {
    "Role": ("Wait", "roles", "items"),
    "Handler": ("Handover", "to"),
    "SeqRange": ("Omission", "ranges", "items"),
    "Part": ("AssistantMessage", "content", "items"),
    "Content": ("SendMessage", "content"),
    "LogRecord": ("RecordFrame", "record"),
}

# A released type must still take every object that it took. So these fields, which the gateway
# always sends, stay optional, and so does any such field that a released type gains.
_OPTIONAL = {
    "ConversationState": {"editable", "corrections", "steering", "titleSeq", "titleGenerated"},
    "Estimate": {"counted", "basis"},
    "Member": {"typing"},
    "ModelCall": {"readFromSeq"},
    "Overview": {"redactionSeq", "failed", "taken", "corrections", "steering"},
    "Welcome": {"type"},
} | {name: {"visible"} for name in ("ToolCall", "ToolResult", "Wait", "Vote", "Resume")}
_COMPACTIONS = ("CompactionStarted", "CompactionCompleted", "CompactionFailed")
_WIDER = (
    {
        "ConversationState": {"settings": "JsonObject", "run": "Run | null"},
        "Estimate": {"method": "string"},
    }
    | {name: {"content": "Part[]"} for name in ("UserMessage", "OperatorMessage", "Note")}
    | {name: {"mode": "string", "method": "string"} for name in ("Compaction", *_COMPACTIONS)}
)
_RELEASED_EXTRAS = {"Ack": {"run": {"type": "string"}}}
_OTHERS = {
    "JsonObject": "{[key: string]: any}",
    "CompactionFields": 'Omit<Compaction, "id" | "record">',
    "CompactionRecord": " | ".join(_COMPACTIONS),
    "Frame": "{type: string} & JsonObject",
    "Command": "{type: string, id?: string} & JsonObject",
}
_PRIMITIVES = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean"}


def generated(schema):
    """The text of each file, by its path."""
    models = schema["$defs"]
    return {
        JS_CLIENT / "lib/wire.js": _Types(models).module(),
        JS_CLIENT / "lib/policies.js": _policies_module(models),
    }


def _name_in(reference):
    return reference["$ref"].rpartition("/")[2]


def _choices(schema):
    return [c for c in schema.get("oneOf") or schema.get("anyOf") or [] if c != {"type": "null"}]


def _records(models):
    """By model name."""
    names = map(_name_in, _choices(models["RecordFrame"]["properties"]["record"]))
    return {name: models[name]["properties"] for name in names}


def _common_fields(models):
    first, *others = _records(models).values()
    shared = set(first).intersection(*others) - {"kind"}
    return {name: field for name, field in first.items() if name in shared}


class _Types:
    def __init__(self, models):
        self.models = models
        self.common = _common_fields(models)
        self.names = {}
        for name, (model, *path) in _INLINE.items():
            schema = models[model]["properties"]
            for step in path:
                schema = schema[step]
            self.names[self.type_of(schema)] = name
        commands = {_name_in(each) for each in _choices(models["ClientFrame"])}
        self.written_by_clients = commands | {"NewCall", "ConversationSettings"}
        self.written_by_clients |= {name for name in models if name.endswith("Config")}

    def module(self):
        common = self.fields("UserMessage", self.common)
        acks = [
            f'"{model["properties"]["type"]["const"]}": {model["x-ack"]}'
            for model in self.models.values()
            if "x-ack" in model
        ]
        blocks = [
            f"{_NOTICE}\n// The types of the wire. This module has no code.",
            *(_typedef(name, text) for name, text in _OTHERS.items()),
            *(_typedef(name, text) for text, name in self.names.items()),
            _typedef(
                "RecordOf",
                f"{_object(['kind: Kind', *common])} & Fields",
                "@template {string} Kind\n@template Fields",
            ),
            *(self.definition(name) for name in sorted(self.models) if name != "ModelInputReply"),
            _typedef("Acks", _object(acks), "By the `type` of the command that each answers."),
            _typedef(
                "AckOf", "Type extends keyof Acks ? Acks[Type] : Ack", "@template {string} Type"
            ),
            "export {};",
        ]
        return "\n\n".join(blocks) + "\n"

    def definition(self, name):
        model = self.models[name]
        fields = model.get("properties")
        if fields is None:
            text = self.type_of(model)
        elif name in _records(self.models):
            own = {key: f for key, f in fields.items() if key not in {*self.common, "kind"}}
            text = f"RecordOf<{self.type_of(fields['kind'])}, {_object(self.fields(name, own))}>"
        else:
            text = _object(self.fields(name, fields | _RELEASED_EXTRAS.get(name, {})))
            text += " & JsonObject" if model.get("additionalProperties") else ""
        return _typedef(_RENAMED.get(name, name), text, model.get("description", ""))

    def fields(self, model, fields):
        wider = _WIDER.get(model, {})
        return [
            name
            + ("" if self.is_always_there(model, name, field) else "?")
            + f": {wider.get(name) or self.type_of(field)}"
            for name, field in fields.items()
            if field.get("x-seenBy") != []
        ]

    def is_always_there(self, model, name, field):
        """The gateway sends a default, and leaves a null out. A client may leave out either."""
        if name in _OPTIONAL.get(model, ()):
            return False
        is_ack_id = name == "id" and model.endswith("Ack")
        if name in self.models[model].get("required", ()) or is_ack_id:
            return True
        is_sent = field.get("default") is not None or name in _WIDER.get(model, ())
        return is_sent and model not in self.written_by_clients

    def type_of(self, schema):
        text = self.spelled_out(schema)
        return self.names.get(text, text)

    def spelled_out(self, schema):
        if "$ref" in schema:
            return _RENAMED.get(_name_in(schema), _name_in(schema))
        if choices := _choices(schema):
            return " | ".join(dict.fromkeys(map(self.type_of, choices)))
        if "const" in schema or "enum" in schema:
            return " | ".join(map(json.dumps, schema.get("enum") or [schema["const"]]))
        if "prefixItems" in schema:
            return f"[{', '.join(map(self.type_of, schema['prefixItems']))}]"
        if "items" in schema:
            item = self.type_of(schema["items"])
            return f"({item})[]" if "|" in item else f"{item}[]"
        if "type" not in schema:
            return "any"
        return "JsonObject" if schema["type"] == "object" else _PRIMITIVES[schema["type"]]


def _object(fields):
    return "{" + ", ".join(fields) + "}"


def _typedef(name, text, before=""):
    # A line may break between fields and between choices, but not inside a field.
    glued = f"@typedef {{{text}}} {name}".replace(": ", ":\0").replace("} ", "}\0")
    lines = textwrap.wrap(glued, 97, subsequent_indent="  ", break_on_hyphens=False)
    lines = [*before.splitlines(), *(line.replace("\0", " ") for line in lines)]
    if len(lines) == 1 and len(lines[0]) <= 93:
        return f"/** {lines[0]} */"
    return "\n".join(["/**", *(f" * {line}".rstrip() for line in lines), " */"])


_POLICY_TYPE = """\
/**
 * What a redaction leaves of a model's fields.
 * @typedef {object} Policy
 * @property {string[]} kept Never erased. A field that no list names goes with its record.
 * @property {{[field: string]: string}} [nested] Kept, but under the policy of this name.
 * @property {{[field: string]: unknown}} [blanks] What these hold once their record is erased.
 * @property {{[field: string]: unknown}} [derived] What these hold once any earlier record is
 *   erased. Null is nothing.
 */"""


def _policies_module(models):
    records = _records(models)
    wanted = {fields["kind"]["const"]: fields for fields in records.values()}
    wanted["Record"] = _common_fields(models) | {"kind": {}}
    for name in ("Compaction", "RunState", "Steering"):
        wanted[_RENAMED.get(name, name)] = models[name]["properties"]
    policies = {}
    while missing := [name for name in wanted if name not in policies]:
        for name in missing:
            policy = policies[name] = _policy(models, wanted[name])
            wanted |= {inner: models[inner]["properties"] for inner in policy["nested"].values()}
    rows = [
        f'  "{name}": {{\n'
        + "".join(f"    {key}: {json.dumps(value)},\n" for key, value in policy.items() if value)
        + "  },\n"
        for name, policy in policies.items()
    ]
    return (
        f"{_NOTICE}\n\n{_POLICY_TYPE}\n\n"
        "/**\n * By a record's kind, or a type's name. `Record` has what all kinds share.\n"
        " * @type {{[name: string]: Policy}}\n */\n"
        f"// prettier-ignore\nexport const POLICIES = {{\n{''.join(rows)}}};\n"
    )


def _policy(models, fields):
    policy = {"kept": [], "nested": {}, "blanks": {}, "derived": {}}
    for name, field in fields.items():
        if "x-blank" in field:
            policy["blanks"][name] = field["x-blank"]
        if field.get("x-erased") == "with-any-earlier":
            policy["derived"][name] = field.get("x-remnant")
        if "x-erased" in field:
            continue
        if inner := _erasable_model(models, field):
            policy["nested"][name] = inner
        else:
            policy["kept"].append(name)
    return policy


def _erasable_model(models, field):
    """The name of the field's model, if anything in that can be erased."""
    for choice in _choices(field) or [field]:
        fields = models[_name_in(choice)].get("properties", {}) if "$ref" in choice else {}
        if any("x-erased" in each or _erasable_model(models, each) for each in fields.values()):
            return _name_in(choice)
    return None


if __name__ == "__main__":
    for path, text in generated(json.loads(PUBLISHED.read_text())).items():
        path.write_text(text)
