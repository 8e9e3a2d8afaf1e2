"""The config schema, one function per rule, the manifest and the history."""
