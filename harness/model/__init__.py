"""A strict, scripted model on a loopback socket. It speaks all three APIs under one `base_url`.

    async with MockModel(context_window=8000) as model:
        hold = Hold()
        model.reply(Think("Hm."), Call("rollback", {"service": "api"}))  # the first request's
        model.reply(Say("Rolled "), hold, Say("back."))                  # the second's
        ...                          # point Talkway at model.base_url, or use model.config(api)
        await hold.reached.wait()    # then hold.release(), or await hold.closed.wait()
        assert model.prompts[-1].messages[-1].role == "tool"
        assert model.rejections == []

A request gets the first of these that exists:

1. The next reply queued for its model: `model.reply(..., model="summariser")`.
2. The next queued for its kind. `model.reply(...)` answers ordinary requests only, and
   `model.reply(..., json=True)` only those that ask for JSON, as a summariser's do.
3. What `model.respond(function, model=..., json=...)` returns for its `Prompt`, in the same order.
   The function may be async, and returns a step, a list of steps, or None to pass.
4. `SUMMARY` as JSON if it asks for JSON, else `Say(DEFAULT_ANSWER)`.

The steps are in `steps.py`. A retry takes the next reply, so for a lasting 500 use `respond`, and
`max_retries = 0` to skip the backoff.

`requests` has every parsed body, `headers` their headers, and `prompts` the accepted ones in a form
that is the same for each API. `rejections` has the reason for each 400 that an invalid request got;
such a request uses up no reply. A token is four bytes of text, an image is 1,000, and input past
`context_window` is refused (`windows={"name": n}` sets it for one model).

A model whose name begins like a real one's, such as `gpt-5.6` or `mistral`, also refuses what that
one does (`vendors.py`), and `model.refuse(rule)` adds a rule. `objections` has those prompts.

The Responses route compacts inline and by endpoint, and chains. `MockModel(hosted=False)` refuses
to compact, and `model.stored.clear()` loses the chains; neither counts as a rejection.

Without sockets: `check(api, build_body(config, request), context_window)` returns the `Prompt` or
raises `Rejected`, and `play(config, *steps)` gives the tokens and the `Finished` of a reply, with
real signatures in its `provider_state`.
"""

from harness.model.offline import (
    build_body,
    check,
    events_of,
    model_config,
    play,
    read_events,
)
from harness.model.prompt import Message, Prompt, Rejected
from harness.model.server import APIS, DEFAULT_ANSWER, SUMMARY, MockModel, said_to
from harness.model.steps import (
    Call,
    Compact,
    Eof,
    Hold,
    HttpError,
    Length,
    NoUsage,
    Pause,
    Raw,
    ReportUsage,
    Say,
    StreamError,
    Think,
)
from harness.model.vendors import refusal

__all__ = [
    "APIS",
    "DEFAULT_ANSWER",
    "SUMMARY",
    "Call",
    "Compact",
    "Eof",
    "Hold",
    "HttpError",
    "Length",
    "Message",
    "MockModel",
    "NoUsage",
    "Pause",
    "Prompt",
    "Raw",
    "Rejected",
    "ReportUsage",
    "Say",
    "StreamError",
    "Think",
    "build_body",
    "check",
    "events_of",
    "model_config",
    "play",
    "read_events",
    "refusal",
    "said_to",
]
