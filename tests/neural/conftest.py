import pytest


@pytest.fixture
def drawing():
    """Lets a run draw its plots."""


@pytest.fixture(autouse=True)
def undrawn_plots(request, monkeypatch):
    """Drawing takes most of a tiny run's time."""
    if "cli" in request.fixturenames and "drawing" not in request.fixturenames:
        for name in ("learning_curve", "confusion_matrix"):
            monkeypatch.setattr(f"ruleengine.neural._runs.report.plots.{name}", lambda *_: b"")
