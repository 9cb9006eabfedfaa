"""Drafts of a study file, and blank tables for the sites."""
