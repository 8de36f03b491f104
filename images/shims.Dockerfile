# orca's own layer: the supervisor and the shell shims. It needs no network, and goes on any image that has
# bash and Python 3.9 or later. orca adds it by itself to an image that lacks it or has another version's.
ARG BASE
FROM ${BASE}
USER root

COPY layer/ /opt/orca/build/
RUN ["/bin/sh", "/opt/orca/build/shims.sh"]
