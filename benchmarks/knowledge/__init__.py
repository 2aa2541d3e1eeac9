"""Learning curves with prior knowledge, beside the simplest rivals."""
