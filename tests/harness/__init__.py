"""What the product is judged by: scripted vendors, the real agents, and the proxy as a process.

Nothing here imports `shims` or `proxy`, so a mistake in them cannot hide behind the same mistake in a test.
"""

from .agents import AGENTS, NATIVE, agent_argv, agent_env, need_agent, run_agent
from .corpus import Exchange, load_corpus
from .dialects import DIALECTS
from .environment import clean_env, need
from .processes import run_command
from .proxy_process import Proxy
from .replies import Cut, Fail, Raw, Say, Usage
from .seen import Call, Refusal, Seen
from .tasks import EditTask, ImageTask, SubagentTask, side_reply
from .upstream import Upstream

__all__ = [
    "AGENTS", "DIALECTS", "NATIVE", "Call", "Cut", "EditTask", "Exchange", "Fail", "ImageTask", "Proxy", "Raw",
    "Refusal", "Say", "Seen", "SubagentTask", "Upstream", "Usage", "agent_argv", "agent_env", "clean_env",
    "load_corpus", "need", "need_agent", "run_agent", "run_command", "side_reply",
]  # fmt: skip
