"""What each published number should be, from the pooled patients. See support/truth."""
