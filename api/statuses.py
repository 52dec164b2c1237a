"""The command line's exit statuses."""

DONE, BAD_INPUT, FAILED, INTERRUPTED = 0, 2, 3, 130
