import unittest

from contacts import Contact, export_csv


class Export(unittest.TestCase):
    def test_plain_row(self) -> None:
        text = export_csv([Contact("Ada", "Acme", "555 0100")])
        self.assertEqual(text, "name,company,phone,notes\nAda,Acme,555 0100,\n")
