"""What schemathesis loads: ids that reach stored data, and what doesn't count as a failure."""

import itertools
import json
import os
import re

import httpx
import schemathesis
from schemathesis.core.failures import AcceptedNegativeData, ResponseTimeExceeded
from schemathesis.openapi.checks import RejectedPositiveData

URL, ROLE, TOKENS, IDS = json.loads(os.environ["FUZZ_SCENE"])
FIRST_ID = "0"
UNDER_A_CLAIM = {
    *("model-input", "write-draft", "finish-message", "start-tool", "report-progress"),
    *("report-result", "open-wait", "release-run", "end-run"),
}
SPARED = (FIRST_ID, "ada")
"""Deleted, they would leave nothing to read."""

WRONG_SHAPE = re.compile(r"unknown field|is required|\w should |must (match|be a list|be one of)")
"""What fits its schema may get 400 for a rule, as a blank message does, but not this."""
ADAPTERS = ("/v1/ag-ui", "/v1/ai-sdk/chat")
INSIDE_A_MESSAGE = re.compile(r"\b(content|part|forwardedProps)\b")
"""Their schemas leave that open, since they read it only of the newest message."""
WHOLE_FLOAT = re.compile(r"\d(\.0\b|e\+)")
"""JSON Schema counts 5.0 as an integer. Commands are read strictly, and don't."""
LENIENT = ("PUT /v1/agents/{name}", "GET /v1/usage")
"""They have always converted values, such as "5" or a timestamp, and programs may rely on that."""

numbers = itertools.count()
http = httpx.Client(base_url=URL, timeout=60)


@schemathesis.hook
def before_call(context, case, kwargs):
    path, body = case.path_parameters, case.body
    for name, value in list(path.items()):
        if value == FIRST_ID and name in IDS:
            path[name] = IDS[name]
        elif case.method == "DELETE" and name in ("conversation", "owner") and value in SPARED:
            path[name] = "spare"
    if case.path == "/v1/commands" and isinstance(body, dict):
        known = IDS | {"id": f"command-{next(numbers)}"}
        if str(body.get("type")) in UNDER_A_CLAIM and ROLE == "agent":
            known |= new_claim(case, known["id"])
        case.body = body | {name: known[name] for name in known if body.get(name) == FIRST_ID}


def new_claim(case, conversation):
    """A run of its own, with an open call, since a worker's command may end either."""

    def ok(role, kind, **fields):
        command = {"type": kind, "id": kind, "conversation": conversation, **fields}
        headers = {"Authorization": f"Bearer {TOKENS[role]}"}
        return http.post("/v1/commands", json=command, headers=headers).raise_for_status().json()

    ok("app", "create-conversation", owner="ada", agent="own")
    run = ok("user", "send-message", content="Go")["run"]
    claimed = {"conversation": conversation, "claim": ok("agent", "claim-run", run=run)["claim"]}
    if "call" in case.body:
        calls = [{"name": "look", "argumentsJson": "{}"}]
        claimed["call"] = ok("agent", "finish-message", calls=calls, **claimed)["calls"][0]["id"]
    return claimed


@schemathesis.hook
def filter_failure(context, failure, case, response):
    match failure:
        case RejectedPositiveData() if response.status_code == 400:
            if "valid integer" in response.text and WHOLE_FLOAT.search(repr(case.body)):
                return False
            is_open = case.path in ADAPTERS and INSIDE_A_MESSAGE.search(response.text)
            return bool(WRONG_SHAPE.search(response.text)) and not is_open
        case AcceptedNegativeData():
            return case.operation.label not in LENIENT
        case ResponseTimeExceeded():
            return False  # Speed belongs in a benchmark.
    return True
