name: A shape of secret that redaction missed
description: Describe the shape of a key or token that was stored in a trace. Never post a real one.
title: "Redaction misses: "
body:
  - type: markdown
    attributes:
      value: |
        **This issue is public. Post no real secret, not even a revoked one, and attach no trace.**

        If a real one was stored, revoke it, then run `orca scrub RUN --match SECRET --rewrite-fs`.
        Files in snapshots are not redacted, by design. If one of your model API keys reached the sandbox
        or a trace, that is a flaw: report it privately, as SECURITY.md says.
  - type: input
    id: issuer
    attributes:
      label: What issues it?
      description: The service or tool, with a link to its description of the format if there is one.
    validations:
      required: true
  - type: textarea
    id: shape
    attributes:
      label: A made-up example, with the text around it
      description: Keep the prefix, length and alphabet, and replace every other character.
      placeholder: export ACME_TOKEN=acme_live_0000aaaa0000aaaa0000aaaa
      render: text
    validations:
      required: true
  - type: dropdown
    id: place
    attributes:
      label: Where in the trace was it?
      multiple: true
      options:
        - A model request or reply
        - A shell command or its output
        - A tool's HTTP traffic
        - An MCP message
        - The command line or the manifest
        - Somewhere else
    validations:
      required: true
  - type: input
    id: version
    attributes:
      label: The output of `orca --version`
    validations:
      required: true
  - type: checkboxes
    id: made-up
    attributes:
      label: Before you submit
      options:
        - label: Everything that looks like a secret here is made up.
          required: true
