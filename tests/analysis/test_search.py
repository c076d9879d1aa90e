import pytest

COMMAND = r'grep "order total" C:\shop\café.txt'


@pytest.fixture(scope="module", autouse=True)
def sessions(lab):
    system = "You are a toy.\nAlways keep a zebra near.\nNever feed a walrus."
    agent = lab.agent("orders", system=system).user("Why is the invoice wrong?")
    agent.use(
        "read_file", {"path": COMMAND, "options": {"note": 'naïve "x"'}}, "total of the\nledger", "It **did fail**."
    )
    agent.answer("Fixed **twice**: see (`cart.py`), its `Item`s and src/**/*.py.\n\n## Next\n\n1. **Test**\n2. Ship")
    lab.agent("other", system=system).user("The total is in order.").answer()


@pytest.mark.parametrize(
    ("query", "names"),
    [
        (COMMAND, {"orders"}),
        ('grep "order total"', {"orders"}),
        (r"\shop\CAFÉ", {"orders"}),
        (r'{"note":"naïve \"x\""}', {"orders"}),
        ("total order", {"orders", "other"}),
        ('"order total"', {"orders"}),
        ("“is in order”", {"other"}),
        ('"total order"', set()),
        ("ledger invoice", {"orders"}),
        ("ledger nowhere", set()),
        ("other total", {"other"}),
        ('"the ledger"', {"orders"}),
        ('"It did fail"', {"orders"}),
        ('"Fixed twice: see (cart.py), its Items and src/**/*.py."', {"orders"}),
        ("twice:", {"orders"}),
        ('"Next Test Ship"', {"orders"}),
        ('"Test 2. Ship"', {"orders"}),
        ('"**twice**: see"', {"orders"}),
        ("I*tem", set()),
        ("zebra keep", {"orders", "other"}),
        ("zebra invoice", {"orders"}),
        ("zebra walrus", set()),
        ('"', {"orders", "other"}),
        ("  ", {"orders", "other"}),
        ("(.*", set()),
    ],
)
def test_every_word_is_required_in_any_order_unless_quoted(lab, query, names):
    assert {row["session"] for row in lab.get("/api/sessions", q=query).json()} == names
