"""Carries out what a person does to memory. Each act is a run in the ledger, and shows in the files at once."""
