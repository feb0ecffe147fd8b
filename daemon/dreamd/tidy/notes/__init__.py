"""What a file of Markdown memory says, when it was written, and which statements repeat or end others."""
