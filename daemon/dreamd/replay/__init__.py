"""Shows that memory helps: the gate of replay cases, experiments on a rule's wording, and skills."""
