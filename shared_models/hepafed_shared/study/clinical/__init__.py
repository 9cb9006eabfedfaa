"""Bedside scores of liver disease, and the rules of eligibility."""
