import csv
import io

from contacts import Contact, export_csv

text = export_csv(
    [Contact("Zoe", "Lee, Park & Co", None, 'said "no"\ncall later'), Contact("al")]
)
assert list(csv.reader(io.StringIO(text))) == [
    ["name", "company", "phone", "notes"],
    ["al", "", "", ""],
    ["Zoe", "Lee, Park & Co", "", 'said "no"\ncall later'],
]
assert text.startswith("name,company,phone,notes\nal,,,\n")
