"""The lines that connect each agent to a running proxy."""

from proxy.agents import AGENTS, shell
from proxy.agents.launching import Endpoint

ACCESS_TOKEN = "$SHIMTAP_ACCESS_TOKEN"  # as the key of an `Endpoint`, for a proxy that needs its token


def connection_lines(endpoint: Endpoint, *, logins: bool = False) -> list[tuple[str, str]]:
    """Titles and shell lines. With `logins`, also those for an agent that is signed in to a subscription."""
    recipes = []
    for agent in AGENTS.values():
        if agent.recipe:
            recipes.append((agent.title, agent.recipe(endpoint)))
        if logins and agent.login_recipe:
            recipes.append((f"{agent.title}, with a subscription", agent.login_recipe(endpoint)))
    sdk = {"OPENAI_BASE_URL": f"{endpoint.base_url}/v1"}
    if endpoint.key:
        sdk["OPENAI_API_KEY"] = endpoint.key
    return [*recipes, ("Any OpenAI SDK", shell.export(sdk))]
