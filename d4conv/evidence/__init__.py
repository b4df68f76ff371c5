"""Tests on the values of a source. They know no dataset: recipes combine them."""
