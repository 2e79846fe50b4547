from tests.browsing import model, stack, tabs

__all__ = ["model", "stack", "tabs"]
