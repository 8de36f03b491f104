# A base with git, Python and Node, the user's packages and one agent. `orca image build` fills in the
# context: certificates/ and agent.sh, which comes from agents.toml. It then adds shims.Dockerfile on top.
# The syntax is the classic one, so no BuildKit is needed.
ARG BASE
FROM ${BASE}
USER root

COPY certificates/ /opt/orca/build/certificates/
COPY packages.sh /opt/orca/build/
ARG PACKAGES
RUN sh /opt/orca/build/packages.sh ${PACKAGES}

COPY agent.sh install.sh /opt/orca/build/
RUN sh /opt/orca/build/install.sh
