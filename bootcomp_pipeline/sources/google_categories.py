"""The numbers of Google's product taxonomy that stand for garments, with a word for each."""

_NUMBERS = {
    "clothing": "166 1604 182 5322 5388",
    "accessories": "167",
    "top": "212 3455 5410",
    "outerwear": "203 2292 2396 5425 5598 5673 5677 5678 6006",
    "vest": "1831 5461",
    "pants": "204 3951 5514 5552 5674 7003 7236 7281",
    "shorts": "207 3188 5378 5379",
    "bottoms": "5408",
    "skirt": "1581 2331 5344 6228 6229",
    "dress": "2271 5329 5330 5424 5441 6031 8149",
    "jumpsuit": "5182 5250 7132",
    "hat": "173 1922 2020 5625 5939 7054 7237",
    "scarf": "177 543673 543674",
    "sunglasses": "178",
    "shoes": "187",
    "bag": "100 3032",
    "other": "169 170 171 176 179 184 188 191 194 196 200 201 208 209 211 213 214 215 1594 1772 2562 2580 2668",
}
WORDS = {number: word for word, numbers in _NUMBERS.items() for number in numbers.split()}
