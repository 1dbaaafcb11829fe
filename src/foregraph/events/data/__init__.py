"""From users' tables to histories: reading, follow-up and time scales."""
