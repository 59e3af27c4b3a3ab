"""The SQLAlchemy dialect: `sqlite+lockgraph:///app.db`."""

from sqlalchemy.dialects import registry

from .dialect import Dialect

__all__ = ["Dialect"]

# For a copy of the package that is not installed, and so has no entry point.
registry.register("sqlite.lockgraph", __name__, "Dialect")
