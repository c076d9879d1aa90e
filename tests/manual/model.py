"""The model behind the guide's examples. It follows a plan for each prompt, and varies as a real one would."""

import threading
from collections import Counter

from tests.harness import Say, side_reply
from tests.harness.scripted_servers import Ollama
from tests.harness.tasks import read, shell

TEST = "python3 -m unittest 2>&1 | tail -n 4"
FIX = "sed -i 's/sum(price/sum(quantity * price/' cart.py"
COUNT = "grep -c ',open$' orders.csv > answer.txt"
MISCOUNT = "grep -c open orders.csv > answer.txt"
DETOUR = "ls"
# By words of the prompt: the shell commands, and the last reply.
PLANS = {
    "Fix the failing test": ([TEST, "cat cart.py", f"{FIX} && {TEST}"], "Fixed: total() ignored the quantity."),
    "How many orders": (["head -n 3 orders.csv", COUNT], "The number is in answer.txt."),
    "Double a number": (["echo 'def twice(n): return n + n' > twice.py"], "Done."),
}


class Model:
    """Every third time that one agent is given one prompt, it looks round first, and then miscounts the orders."""

    def __init__(self):
        self.begun = Counter()
        self.lock = threading.Lock()

    def __call__(self, seen):
        if side := side_reply(seen):
            return side
        if "get_weather" in seen.tools:  # `doctor` asks
            return Say("It snows.") if seen.calls else Say(calls=[("get_weather", {"city": "Oslo"})])
        asked = " ".join(seen.user_texts)
        if "Which orders" in asked:
            if seen.calls:
                return Say("Order 1042, since no teapots are in stock.")
            return Say("I will read both files.", [read(seen, f"shop/{name}.csv") for name in ("orders", "stock")])
        prompt = next((each for each in PLANS if each in asked), None)
        if prompt is None:
            return Say("Hello!")
        commands, answer = PLANS[prompt]
        if self.takes_detour(seen, prompt):
            commands = [DETOUR, *(MISCOUNT if each == COUNT else each for each in commands)]
        step = len(seen.calls)
        return Say(calls=[shell(seen, commands[step])]) if step < len(commands) else Say(answer)

    def takes_detour(self, seen, prompt):
        if seen.calls:
            return DETOUR in seen.calls[0].args.values()
        with self.lock:
            asker = (prompt, *sorted(seen.tools))
            self.begun[asker] += 1
            return self.begun[asker] % 3 == 0


class LocalServer(Ollama):
    MODELS = ("qwen3-coder:latest",)
