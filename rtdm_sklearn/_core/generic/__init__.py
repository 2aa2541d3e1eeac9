"""A whole fit from nothing but the public protocol."""
