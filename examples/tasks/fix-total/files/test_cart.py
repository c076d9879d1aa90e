import unittest

from cart import total


class Total(unittest.TestCase):
    def test_each_item_is_paid_for(self) -> None:
        self.assertEqual(total([(2, 150), (1, 99)]), 399)
