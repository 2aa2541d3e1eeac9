"""A pretrained encoder as prior knowledge, beside BERTopic."""
