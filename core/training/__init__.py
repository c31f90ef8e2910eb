"""The `auto` variant: one trainer for both algorithms and both tasks. docs/auto.md explains the method."""
