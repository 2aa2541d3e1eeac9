"""Latent classes for tables of categories."""
