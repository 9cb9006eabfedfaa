"""What may be published, and which groups of patients may be described."""
