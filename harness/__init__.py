"""The servers, clients and mock model that the tests and the load tests share."""
