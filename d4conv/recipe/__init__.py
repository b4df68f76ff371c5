"""Recipes: their schema, how one is found for a source, and the roles that it gives to the source's columns."""
