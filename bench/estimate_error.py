"""How far the token estimate is from a real tokenizer, on the requests in a store.

Usage: python -m bench.estimate_error STORE [MODEL]
Needs `pip install 'tokenizers<1' huggingface_hub`, and downloads MODEL's tokenizer from Hugging Face.
"""

import statistics
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator

from tokenizers import Tokenizer

from proxy.agents.volatile import split_system
from proxy.reports.analysis.timeline import Step, read_timeline
from proxy.store.archive import Archive
from proxy.store.database import Database
from shims.model import Media, ToolCall
from shims.tokens import text_tokens, tool_text

SHORTEST = 200  # characters; below this a single token is several per cent


def pieces(step: Step) -> Iterator[tuple[str, str]]:
    """Each text of a request, with its category."""
    for text in step.preamble.system:
        own, injected = split_system(step.call.agent, text)
        yield from [("system", own), *(("injected", block) for block in injected)]
    yield from (("tools", tool_text(tool)) for tool in step.preamble.tools)
    for turn in step.turns:
        if turn.message.role == "assistant":
            parts = (part for part in turn.message.parts if not isinstance(part, Media))
            yield from (("replies", part.arguments if isinstance(part, ToolCall) else part.text) for part in parts)
        else:
            yield from [(turn.message.role, turn.text.own), *(("injected", block) for block in turn.text.added)]
            yield from (("results", result.text) for result in turn.message.results)


def row(name: str, errors: list[float]) -> str:
    sizes = [abs(error) for error in errors]
    return (
        f"| {name} | {len(errors)} | {statistics.mean(errors):+.1%} | {statistics.mean(sizes):.1%} | {max(sizes):.1%} |"
    )


def main(store: str, model: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    tokenizer, archive = Tokenizer.from_pretrained(model), Archive(Database(store))
    real_tokens: dict[tuple[str, str], int] = {}
    totals, shares = [], []
    for session in archive.sessions():
        for step in read_timeline(archive, session).model_steps:
            real, estimated = Counter[str](), Counter[str]()
            for category, text in pieces(step):
                if (category, text) not in real_tokens:
                    real_tokens[category, text] = len(tokenizer.encode(text, add_special_tokens=False).ids)
                real[category] += real_tokens[category, text]
                estimated[category] += text_tokens(text)
            if real.total():
                totals.append(estimated.total() / real.total() - 1)
                shares.append(max(abs(estimated[c] / estimated.total() - real[c] / real.total()) for c in real))

    by_category = defaultdict(list)
    for (category, text), tokens in real_tokens.items():
        if len(text) >= SHORTEST:
            by_category[category].append(text_tokens(text) / tokens - 1)
    print("| texts | n | bias | mean error | worst |\n|---|--:|--:|--:|--:|")
    print(*(row(*item) for item in sorted(by_category.items())), row("whole requests", totals), sep="\n")
    mean, worst = 100 * statistics.mean(shares), 100 * max(shares)
    print(f"\nThe worst share of a request is off by {mean:.1f} points on average, and {worst:.1f} at most.")


if __name__ == "__main__":
    main(*sys.argv[1:])
