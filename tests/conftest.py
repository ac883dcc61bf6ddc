"""A server may lack the system libraries that Qt needs; everything but the viewer runs there."""

pytest_plugins = [
    "fixtures.browser",
    "fixtures.method_plugin",
    "fixtures.moving_probe",
    "fixtures.review",
    "fixtures.sharing",
]

try:
    import qtpy.QtWidgets  # noqa: F401
except ImportError:
    collect_ignore = ["ui"]
else:
    pytest_plugins.append("pytestqt.plugin")
