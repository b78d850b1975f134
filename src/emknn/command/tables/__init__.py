"""Tables in and out, in every format that the command takes."""
