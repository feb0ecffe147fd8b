"""The pages. They are rendered here and hold no script."""
