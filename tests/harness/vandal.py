"""Random damage to real traffic, the same on every run. SHIMTAP_TEST_FUZZ multiplies the number of cases."""

import json
import os
import random

SCALE = int(os.environ.get("SHIMTAP_TEST_FUZZ", 1))
ODD = [None, True, 0, -1, 1.5, 10**30, 1e308, "", " ", "x", "\ud83d", "{", "data:", [], {}, [[]], [None], [{}], ["x"]]


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


class Vandal:
    """Replaces, removes and transplants values, with parts taken from the same dialect's other documents."""

    def __init__(self, docs, cases):
        self.cases = cases * SCALE
        self.random = random.Random(7)
        self.docs = [text for doc in docs if len(text := json.dumps(doc)) < 30_000]
        self.parts = {}
        for holder, key in places(docs):
            if isinstance(key, str):
                self.parts.setdefault(key, set()).add(text if len(text := json.dumps(holder[key])) < 2000 else "null")
        self.parts = {key: sorted(values) for key, values in self.parts.items()}

    def __iter__(self):
        choice, keys = self.random.choice, list(self.parts)
        for _ in range(self.cases):
            doc = json.loads(choice(self.docs))
            for _ in range(choice([1, 1, 2, 5])):
                holder, key = choice(list(places(doc)) or [({"x": 0}, "x")])
                harm = choice(["odd", "odd", "remove", "swap", "add"])
                if harm == "remove":
                    del holder[key]
                elif harm == "odd" or isinstance(key, int) or key not in self.parts:
                    holder[key] = json.loads(json.dumps(choice(ODD)))
                else:
                    key = choice(keys) if harm == "add" else key
                    holder[key] = json.loads(choice(self.parts[key]))
            yield doc
