import unittest

from ranges import merge


class Merge(unittest.TestCase):
    def test_overlapping(self):
        self.assertEqual(merge([(4, 8), (1, 5)]), [(1, 8)])

    def test_one_inside_another(self):
        self.assertEqual(merge([(1, 10), (2, 3)]), [(1, 10)])
