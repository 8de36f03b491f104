"""What runs inside the sandbox. It uses Python 3.9's standard library only, and never imports orca."""
