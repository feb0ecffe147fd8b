# From the repository's root: docker build -f deploy/Dockerfile -t dreamd .

# Any image of the Debian family with Python 3.11 to 3.14 and its venv module.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS build
COPY . /src
# Bytecode that is checked by time can go stale when it is copied, and the service cannot rewrite it.
RUN python3 -m venv /opt/dreamd && /opt/dreamd/bin/pip install --no-cache-dir --no-compile /src \
    && python3 -m compileall -q -f -j 0 --invalidation-mode unchecked-hash /opt/dreamd/lib
RUN HF_HOME=/opt/dreamd/models ORT_DISABLE_TELEMETRY=1 /opt/dreamd/bin/python -c \
        "from dreamd.models.embedder import local_embedder; local_embedder().embed(['x'])" \
    && chmod -R a+rX /opt/dreamd/models

FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends tini && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/dreamd /opt/dreamd

# Transcripts are often readable by their owner only, so this should be that owner's ID.
ARG USER_ID=1000
RUN useradd --uid "$USER_ID" --user-group --no-log-init --no-create-home --home-dir /data dreamd \
    && install -d -o dreamd -g dreamd -m 0700 /data

ENV PATH=/opt/dreamd/bin:$PATH \
    DREAMD_HOME=/data \
    HF_HOME=/opt/dreamd/models \
    HF_HUB_OFFLINE=1 \
    ORT_DISABLE_TELEMETRY=1
USER ${USER_ID}
WORKDIR /data
VOLUME /data

# http.client, unlike urllib, ignores proxy settings.
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s \
    CMD ["python", "-I", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ.get('DREAMD_HTTP__PORT') or 8437), timeout=5); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]

# tini passes signals on and reaps orphans, such as an embedded Postgres that outlives the command that started it.
ENTRYPOINT ["tini", "--", "dreamd"]
CMD ["run"]
