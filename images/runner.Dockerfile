# orca itself, as `orca scheduler` or `orca worker`. Build it from the root of a checkout.
# The syntax is the classic one, so no BuildKit is needed.
ARG BASE=python:3.13-slim-bookworm
FROM ${BASE}

# PEM roots for the package index, as a path in the checkout that matches compose/*.crt.
ARG CA_BUNDLE=
WORKDIR /opt/orca-source
COPY pyproject.toml requirements-dev.txt ${CA_BUNDLE:-LICENSE} ./
RUN if [ "$CA_BUNDLE" ]; then export SSL_CERT_FILE="$PWD/${CA_BUNDLE##*/}" PIP_CERT="$PWD/${CA_BUNDLE##*/}"; fi \
    && python3 -m venv /opt/orca-runner \
    && /opt/orca-runner/bin/pip install --quiet --no-cache-dir --constraint requirements-dev.txt uv \
    && /opt/orca-runner/bin/uv pip install --quiet --no-cache --compile-bytecode --python /opt/orca-runner \
        --constraint requirements-dev.txt --requirement pyproject.toml --extra runner \
    && /opt/orca-runner/bin/pip uninstall --quiet --yes uv

COPY . ./
RUN chmod -R a+rX . && /opt/orca-runner/bin/python -m compileall -q orca

ENV PATH=/opt/orca-runner/bin:$PATH PYTHONPATH=/opt/orca-source \
    DOCKER_HOST=unix:///var/run/docker.sock ORCA_IN_CONTAINER=1 ORCA_HOME=/var/lib/orca
ENTRYPOINT ["/bin/sh", "/opt/orca-source/images/runner.sh"]
