"""What a dream makes of messages with no chat model."""
