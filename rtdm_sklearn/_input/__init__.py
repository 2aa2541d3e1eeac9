"""From whatever the user passes to validated arguments and blocks of rows."""
