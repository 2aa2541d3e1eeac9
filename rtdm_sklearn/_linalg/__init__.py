"""Functions of arrays, and their derivatives. They know no model."""
