"""Make a whole recording of a log: run the real agent on the log's replies, from the files that it had."""
