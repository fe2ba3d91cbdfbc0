"""Seeded damage to a text, for property tests."""

import re

NUMBERS = ["0", "-1", "1e308", "-1e308", "1e-320", "1e999", "NaN", "inf", "-Infinity", "9" * 12, "9" * 25, "9" * 5000]
VALUES = [*NUMBERS, "null", "true", "[]", "{}", '""', '"x"', "[1]", '{"a": 1}', '"\\ud800"', '"a\\u0000"']
SIGNS = ["\0", "\\u0000", "\\ud800", "\ufeff", "\u2028", "\x1b[0m", "\u0663", "\u00b2", "\n", "\r", *"\"',;:/*&![]{} "]
_TOKEN = re.compile(r'"[^"\n]{0,40}"|\d+(?:\.\d+)?|\w+| +|-+|.', re.DOTALL)


def damaged(text, random):
    """With one to three of its words, numbers or signs replaced, split, dropped or repeated, or with its end cut."""
    tokens = _TOKEN.findall(text)
    words = [place for place, token in enumerate(tokens) if len(token.strip(" -")) > 1 or token.isalnum()]
    for _ in range(random.choice([1, 1, 2, 3])):
        place = random.choice(words) if random.random() < 0.8 else random.randrange(len(tokens))
        token, split = tokens[place], random.randint(0, len(tokens[place]))
        tokens[place] = random.choice(
            [
                random.choice(NUMBERS),
                random.choice(VALUES),
                random.choice(tokens),
                token[:split] + random.choice(SIGNS) + token[split:],
                re.sub(r"\d+", random.choice(NUMBERS), token),
                "".join(tokens[place : place + random.randint(1, 30)]) + token,
                "",
            ]
        )
    return "".join(tokens[: random.randrange(len(tokens))] if random.random() < 0.1 else tokens)
