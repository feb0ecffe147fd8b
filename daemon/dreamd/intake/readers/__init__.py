"""One reader a format. Each has `read(transcript)`, and those of JSON also `recognises(record)`."""
