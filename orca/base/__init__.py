"""What every package may use: errors, log messages, options, the config file and text helpers."""
