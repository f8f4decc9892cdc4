from dataclasses import dataclass

import tags


@dataclass
class Article:
    title: str
    own_tags: list[str]
    section_tags: list[str]

    def url(self) -> str:
        main_tag = tags.merge(self.own_tags, self.section_tags)[0]
        return f"/{main_tag}/{tags.normalise(self.title)}"
