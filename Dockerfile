# BASE is any Debian-like image with Python 3.11 or later, and its venv module.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
WORKDIR /src
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv
# The dependencies come first, as locked and with their hashes, so that a change to the source keeps this layer.
COPY pyproject.toml uv.lock README.md ./
RUN /opt/uv/bin/uv export --quiet --frozen --no-default-groups --no-emit-workspace --output-file locked.txt \
    && python3 -m venv /opt/gateway \
    && /opt/gateway/bin/pip install --no-cache-dir --require-hashes --requirement locked.txt
COPY gateway gateway
COPY templates templates
RUN /opt/gateway/bin/pip install --no-cache-dir --no-deps .

FROM ${BASE}
# The machine's id is emptied, or an image on a newer base would take the volume for one from another machine.
RUN groupadd --gid 10001 gateway \
    && useradd --uid 10001 --gid 10001 --home-dir /data --no-create-home --no-log-init gateway \
    && install -d -o 10001 -g 10001 -m 700 /data \
    && : > /etc/machine-id
COPY --from=build /opt/gateway /opt/gateway
# The home is the volume, so OAuth consent and the record's copy outlast the container too.
ENV PATH=/opt/gateway/bin:$PATH
ENV HOME=/data
ENV GATEWAY_CONFIG=/config/gateway.toml
USER 10001:10001
WORKDIR /data
VOLUME /data
ENTRYPOINT ["gateway"]
CMD ["serve", "--log-format", "json"]
