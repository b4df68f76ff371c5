"""What `d4conv.load` returns: episodes, transitions and batches."""
