"""A task that reads more than a small context window holds."""

import re

from tests.harness import Say, side_reply
from tests.harness.scripted_servers import BYTES_A_TOKEN
from tests.harness.tasks import read

SUMMARIZE = "Respond with TEXT ONLY|detailed summary|CONTEXT CHECKPOINT|component that summarizes|<template>"


class LogTask:
    """Read each log in turn. Like a real model it knows only what the request holds: a log, or its summary."""

    prompt = "Read all the logs, one at a time."
    final = "All logs are read."

    def __init__(self, folder, tokens, tokens_a_log=4000):
        self.logs = [folder / f"day{number}.log" for number in range(1, -(-tokens // tokens_a_log) + 1)]
        self.seen = set()
        self.summaries = 0
        for number, log in enumerate(self.logs, 1):
            line = "the worker took a job from the queue, and finished it without any trouble at all"
            lines = [f"{row:05} {line}\n" for row in range(tokens_a_log * BYTES_A_TOKEN // (len(line) + 7))]
            log.write_text(f"LOG-{number}-READ\n{''.join(lines)}")

    def __call__(self, seen):
        known = {int(number) for number in re.findall(r"LOG-(\d+)-READ", seen.raw.decode())}
        self.seen |= known
        done = max(known, default=0)
        if self.is_asked_to_summarize(seen):
            self.summaries += 1
            if "<template>\n## Objective" in seen.user_texts[-1]:  # OpenCode 2 takes no other form
                return Say(
                    f"## Objective\n- {self.prompt}\n\n## Work State\n- The last that I saw was LOG-{done}-READ."
                )
            tag = "state_snapshot" if "<state_snapshot>" in seen.raw.decode() else "summary"
            return Say(f"<{tag}>The task: {self.prompt} The last that I saw was LOG-{done}-READ.</{tag}>")
        if side := side_reply(seen):
            return side
        return Say(calls=[read(seen, self.logs[done])]) if done < len(self.logs) else Say(self.final)

    @staticmethod
    def is_asked_to_summarize(seen):
        instructions = seen.user_texts[-1] if seen.tools else seen.system[:300] + seen.user_texts[-1]
        return bool(re.search(SUMMARIZE if seen.tools else "(?i)summar", instructions))

    def check(self):
        assert self.seen == set(range(1, len(self.logs) + 1))
