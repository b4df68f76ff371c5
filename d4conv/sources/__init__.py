"""A module for each format that d4conv reads. Each gives a `Table` of named columns."""
