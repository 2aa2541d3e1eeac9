"""From whatever the user passes to checked arguments and blocks of rows."""
