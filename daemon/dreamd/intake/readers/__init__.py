"""One reader a format. Each module has `recognises(record)` and `read(transcript)`."""
