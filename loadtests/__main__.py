import ast
import runpy
import sys
from pathlib import Path


def _programs() -> dict[str, str]:
    """The first line of each runnable module's docstring, by its name."""
    here = Path(__file__).parent
    found = {}
    for file in sorted([*here.glob("[a-z]*.py"), *here.glob("*/__main__.py")]):
        source = file.read_text()
        if '__name__ == "__main__"' in source:
            name = file.parent.name if file.stem == "__main__" else file.stem
            found[name] = (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0]
    return found


programs = _programs()
name = sys.argv.pop(1).replace("-", "_") if len(sys.argv) > 1 else ""
if name not in programs:
    listing = (f"  {each.replace('_', '-'):<16}{purpose}" for each, purpose in programs.items())
    sys.exit("\n".join(["usage: scripts/loadtest NAME [--help]", *listing]))
runpy.run_module(f"loadtests.{name}", run_name="__main__", alter_sys=True)
