"""Seed words for labelled corpora, written from the names of the classes and not from the data."""

NEWSGROUPS_A = {
    "comp.graphics": ["graphics", "image", "polygon", "gif"],
    "rec.sport.hockey": ["hockey", "nhl", "team", "goal"],
    "sci.med": ["doctor", "disease", "medical", "patients"],
    "sci.space": ["space", "nasa", "orbit", "launch"],
    "soc.religion.christian": ["god", "jesus", "church", "bible"],
    "talk.politics.guns": ["gun", "guns", "firearms", "weapons"],
}
NEWSGROUPS_B = {
    "misc.forsale": ["sale", "offer", "shipping", "price"],
    "rec.autos": ["car", "cars", "engine", "dealer"],
    "rec.sport.baseball": ["baseball", "pitching", "game", "hit"],
    "sci.crypt": ["encryption", "key", "security", "clipper"],
    "sci.electronics": ["circuit", "voltage", "electronics", "amp"],
    "talk.politics.mideast": ["israel", "arab", "turkish", "jews"],
}
BBC_NEWS = {
    "business": ["market", "company", "economy", "shares"],
    "entertainment": ["film", "music", "actor", "award"],
    "politics": ["election", "government", "minister", "party"],
    "sport": ["match", "team", "player", "coach"],
    "tech": ["technology", "software", "computer", "internet"],
}
# Rare themes. The constants were chosen on the first six, and never on the others.
TUNING_THEMES = {name: words for name, words in NEWSGROUPS_A.items() if "religion" not in name} | {
    "rec.motorcycles": ["bike", "motorcycle", "ride", "helmet"]
}
THEMES = {"tuning": TUNING_THEMES, "held out": NEWSGROUPS_B}
TASKS = {
    "newsgroups A": ("20newsgroups", NEWSGROUPS_A),
    "newsgroups B": ("20newsgroups", NEWSGROUPS_B),
    "bbc_news": ("bbc_news", BBC_NEWS),
}
