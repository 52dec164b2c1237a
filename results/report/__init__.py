"""The page and figures of one fit."""
