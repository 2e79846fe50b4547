"""Tools that behave badly, for gateways that run as processes."""

import asyncio
import logging
import threading
import warnings


def hang() -> str:
    """Never returns."""
    threading.Event().wait()


async def blurt(text: str) -> str:
    """Spills its argument in each way that careless code and libraries do."""

    def fail():
        raise ValueError(text)

    logging.getLogger("httpx").warning(f"POST {text}")
    logging.getLogger("redis").error("%s failed", text, exc_info=KeyError(text))
    warnings.warn(text, stacklevel=1)
    asyncio.get_running_loop().call_soon(fail)
    thread = threading.Thread(target=fail)
    thread.start()
    thread.join()
    fail()
