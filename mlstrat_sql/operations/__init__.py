"""The public operations. Each finds its columns, then hands the work to the macros."""
