from dokimi.sessions.tasks import *  # noqa: F403
