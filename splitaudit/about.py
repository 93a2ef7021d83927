"""The version, and where the templates and presets are. Importing it costs next to nothing."""

from pathlib import Path

__version__ = "0.1.0"

# They are inside the package in a wheel, and beside it in a checkout.
_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent

TEMPLATES = _ROOT / "templates"
PRESETS = _ROOT / "configs"
