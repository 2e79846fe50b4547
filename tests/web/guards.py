"""A hook that refuses the word "secret", and masks digits."""

import re

REFUSAL = "Please don't share <b>that</b> here."


def guard(event):
    return {"on": event, "function": f"{__name__}:check"}


def check(request):
    text = request["text"]
    return {"refuse": REFUSAL} if "secret" in text else {"text": re.sub(r"\d", "#", text)}
