"""pcle-sr methods: the method registry as a table."""

from rich.table import Table
from rich.text import Text

from napari_pcle_sr.cli.terminal import stdout_console
from napari_pcle_sr.methods.registry import METHODS, Method


def run_methods() -> None:
    """List the methods, including those of other packages, and their parameters."""
    table = Table("Data", "Method", "Origin", "Description", box=None)
    for method in sorted(METHODS, key=lambda method: method.kind, reverse=True):
        cells = method.kind.label, method.name, method.origin, _describe_method(method)
        table.add_row(*map(Text, cells))
    stdout_console.print(table, soft_wrap=False)


def _describe_method(method: Method) -> str:
    """Return the summary, followed by a line for each parameter with its default."""
    lines = [method.summary]
    for name, field in method.parameters.model_fields.items() if method.parameters else ():
        default = field.get_default(call_default_factory=True)
        lines.append(f"--param {name}={default}  {field.description or ''}")
    return "\n".join(lines)
