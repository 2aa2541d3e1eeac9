"""Vectors of texts and words: where they come from, and what they say."""
