"""The checks on memories and their wording that dreams, a person's acts and tidy share."""
