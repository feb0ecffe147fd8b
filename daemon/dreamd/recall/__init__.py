"""Search over memories and evidence, and the block for a prompt."""
