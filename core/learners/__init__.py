"""Learners: each fits weighted rows and gives a member of an ensemble."""
