"""d4conv's outputs: a module for each format, which writes it and reads it back, and one way to publish them."""
