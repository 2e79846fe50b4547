"""An HTTP tool that checks who is calling, and does each call once.

ROLLBACK_SECRET=... uvicorn tools_http:app --port 9000
"""

import hashlib
import os

import jwt
from starlette.applications import Starlette
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.routing import Route

done = {}  # in a real service, a table that is written in the same transaction as the effect


async def rollback(request):
    token, secret = request.headers.get("Talkway-Token", ""), os.environ["ROLLBACK_SECRET"]
    try:
        call = jwt.decode(token, secret, algorithms=["HS256"], audience="rollback")
    except jwt.InvalidTokenError:
        return PlainTextResponse("Bad token.", 401)
    if call["bodySha256"] != hashlib.sha256(await request.body()).hexdigest():
        return PlainTextResponse("The token is for other arguments.", 401)

    service = (await request.json())["service"]
    result = {"rolledBack": service, "for": call["principal"]["id"], "by": call["approvers"]}
    return JSONResponse(done.setdefault(call["call"], result))


app = Starlette(routes=[Route("/rollback", rollback, methods=["POST"])])
