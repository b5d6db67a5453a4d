"""dokimi's own noxfile. invoke and the actions use it, so that nothing of the checked repository runs."""

import sys
from pathlib import Path

# nox resolves links, so in a checkout this file is in sessions/, and in a wheel in dokimi/sessions/.
_above = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(_above.parent if (_above / "cli").is_dir() else _above))

from dokimi.sessions import *  # noqa: E402, F403
from dokimi.sessions.action import *  # noqa: E402, F403
