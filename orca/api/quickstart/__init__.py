"""The demo behind `orca quickstart`: a small project, a small agent and a scripted model."""
