"""Every random name that the gateway makes up."""

import secrets

from talkway_protocol.base import MINTED_PREFIX


def random_id(size: int = 8) -> str:
    """`size` bytes, in hexadecimal."""
    return secrets.token_hex(size)


def mint_id(size: int = 8) -> str:
    """An id that no client can have chosen."""
    return MINTED_PREFIX + random_id(size)
