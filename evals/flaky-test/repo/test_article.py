import unittest

from article import Article


class Urls(unittest.TestCase):
    def test_an_article_is_filed_under_its_first_tag(self) -> None:
        article = Article("Rye Bread", ["Baking"], ["Food", "baking"])
        self.assertEqual(article.url(), "/baking/rye-bread")
