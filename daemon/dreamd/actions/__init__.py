"""What a person does to memory. Each act is a run in the ledger, and shows in the published files at once."""
