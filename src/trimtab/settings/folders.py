"""Where trimtab keeps its files.

`trimtab status` needs only this of the settings, and must start quickly. A search of named logs starts its scan before
it asks for any folder, so `platformdirs` loads only then.
"""

from collections.abc import Mapping
from pathlib import Path

HOME_VARIABLE = "TRIMTAB_HOME"


def config_folder(environ: Mapping[str, str]) -> Path:
    import platformdirs

    return Path(environ.get(HOME_VARIABLE) or platformdirs.user_config_path("trimtab")).expanduser()


def store_path(environ: Mapping[str, str]) -> Path:
    return data_folder(environ) / "store.db"


def removals_path(store: Path) -> Path:
    """This file exists if, and only if, someone has removed something in the store of the present format."""
    return store.with_name(f"removals-of-{store.name}.json")


def data_folder(environ: Mapping[str, str]) -> Path:
    import platformdirs

    return Path(environ.get(HOME_VARIABLE) or platformdirs.user_data_path("trimtab")).expanduser()
