from importlib.util import find_spec

from dreamd.config.schema import Settings
from dreamd.errors import UsageError


def require_cluster(settings: Settings) -> None:
    """Before any other module of this package is imported."""
    if not settings.database.url:
        raise UsageError("a worker needs an external Postgres, which it shares with `dreamd run`; set database.url")
    if not find_spec("procrastinate"):
        raise UsageError("a cluster needs the extra `cluster`: pip install '.[cluster]' in dreamd's clone")
