from tests.gateway.conftest import node, own_redis, spawn, start, tables  # noqa: F401
