"""Format 1, which release 0.1.0 wrote: decoded to plain dicts, and migrated by pure functions.

The numbers and names here describe files that exist. They do not follow the package's code.
"""
