import tags
from article import Article

names = [f"tag-{n * 7 % 30}" for n in range(30)]
assert tags.merge(names[:20], ["Tag 7"], names[10:]) == names
assert Article("Rye Bread", ["Yeast"], ["Food"]).url() == "/yeast/rye-bread"
