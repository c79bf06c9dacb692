"""A seeded encyclopedia of places, people, firms and books that name each other, and questions."""

import random
from itertools import accumulate, product

_STEMS = """
    Ash Black Brook Clay Cold Crow Deep Elm Fair Fern Fox Glen Gold Green Hart Hawk Hazel High Holm
    Iron King Lang Marsh Mill Moor North Oak Raven Red Rock Rose Salt Sand Silver Stone Swan Thorn
    West White Wood
"""
_ENDINGS = """
    bank borough bridge bury by combe cote croft dale den field ford gate grove ham haven hill hurst
    land ley mere mont ridge shaw stead ton vale well wick worth
"""
_GIVEN = """
    Ada Agnes Albert Alma Anton Arthur Bruno Carla Clara Conrad Dora Edith Elias Emil Erik Felix
    Flora Greta Hugo Ida Igor Irene Ivan Jonas Karl Lena Leon Lucia Marco Marta Nadia Nora Olga
    Oscar Paula Rosa Simon Tessa Vera Victor
"""
_STORY = {
    "when": "In {n}|By {n}|Before {n}|Soon after {n}|During the winter of {n}|Until {n}|Around {n}",
    "who": "the council|a rival family|the local newspaper|a group of merchants|the university|"
    "an engineer|the railway board|a travelling painter|the bishop|the army|two brothers|a court",
    "did": "restored|described|bought|opposed|surveyed|financed|abandoned|enlarged|catalogued|"
    "inherited|praised|taxed|rebuilt|photographed|sold|disputed|insured|moved|closed|studied",
    "what": "the old harbour|a collection of maps|the eastern canal|several paper mills|"
    "the public library|a silver mine|the summer festival|its archives|a school for nurses|"
    "the lighthouse|an orchard|the tram line|a series of letters|the market hall|a glass furnace",
    "why": "after a long drought|despite the cost|with help from {person}|on the road to {town}|"
    "under contract to {firm}|as recorded in {book}|when trade declined|following a flood|"
    "at the request of {person}|for the people of {town}|in spite of public protest",
}
_OPENINGS = {
    "town": "{it} is a town near {town}. It was founded by {person}, "
    "and {firm} employs most of it.",
    "person": "{it} was born in {town} in {n}, studied under {person} and worked for {firm}.",
    "firm": "{it} is a company based in {town}. {person} started it in {n} to supply {firm}.",
    "book": "{it} is a novel by {person}, set in {town}. It was published by {firm} in {n}.",
}
_QUESTIONS = {
    "town": "Where was the founder of {it} born?|Who started the largest employer of {it}?|"
    "Which town is near {it}, and who founded that?",
    "person": "Who founded the town where {it} was born?|Where is the employer of {it} based?|"
    "Which company did the teacher of {it} work for?",
    "firm": "Who taught the person who started {it}?|Who founded the town in which {it} is based?|"
    "In what year was the customer of {it} started?",
    "book": "Where was the author of {it} born?|Who started the publisher of {it}?|"
    "Who founded the town in which {it} is set?",
}
_QUALIFIERS = {
    "town": "Upper {}|Lower {}|Port {}|Great {}|Little {}|{} Cross|{} Springs|{} Heath",
    "person": "|".join(f"{given} {{}}" for given in _GIVEN.split()),
    "firm": "{} Mills|{} Shipping|{} Press|{} Foundry|{} Bank|{} Motors|{} Textiles|{} Mining",
    "book": "The Road to {}|Winter at {}|The {} Letters|Return to {}|The Last {}|Songs of {}",
}


class Corpus:
    def __init__(self, size: int, seed: int = 0) -> None:
        self._chance = random.Random(seed)
        roots = list(map("".join, product(_STEMS.split(), _ENDINGS.split())))
        self._names = {}
        for number, (kind, forms) in enumerate(_QUALIFIERS.items()):
            possible = [form.format(root) for form in forms.split("|") for root in roots]
            self._names[kind] = self._chance.sample(possible, (size + number) // len(_QUALIFIERS))
        # As in real text, a few names are mentioned often and most seldom.
        self._fame = list(accumulate(1 / (rank + 10) for rank in range(size)))

    def passages(self) -> list[dict[str, str]]:
        """Each has about 90 words."""
        return [
            {"id": name, "title": name, "text": self._text(kind, name)}
            for kind, names in self._names.items()
            for name in names
        ]

    def questions(self) -> list[str]:
        """Three for each passage, all different. Each needs a second passage to answer."""
        asked = [
            question.format(it=name)
            for kind, names in self._names.items()
            for name, question in product(names, _QUESTIONS[kind].split("|"))
        ]
        return self._chance.sample(asked, len(asked))

    def _text(self, kind: str, name: str) -> str:
        sentences = [_OPENINGS[kind]] + [
            " ".join(self._chance.choice(part.split("|")) for part in _STORY.values()) + "."
            for _ in range(self._chance.randint(3, 8))
        ]
        return " ".join(each.format(it=name, **self._mentions()) for each in sentences)

    def _mentions(self) -> dict[str, object]:
        return {"n": self._chance.randrange(1700, 2000)} | {
            kind: self._chance.choices(names, cum_weights=self._fame[: len(names)])[0]
            for kind, names in self._names.items()
        }
