FROM python:3.14-slim-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends etcd-server
COPY . /src
RUN python -m venv /opt/grainmesh && /opt/grainmesh/bin/pip install --no-cache-dir /src
# Opening a store fetches the model, so that pods start without internet access.
ARG EMBEDDER=Xenova/all-MiniLM-L6-v2
ENV HF_HOME=/opt/models
RUN /opt/grainmesh/bin/python -c "import sys, grainmesh; \
grainmesh.open(sys.argv[1], embedder=sys.argv[2]).close()" /tmp/store "$EMBEDDER" \
    && chmod -R a+rX /opt/models

FROM python:3.14-slim-bookworm
COPY --from=build /usr/bin/etcd /usr/local/bin/etcd
COPY --from=build /opt /opt
RUN ln -s /opt/grainmesh/bin/grainmesh /usr/local/bin/grainmesh \
    && useradd --uid 7410 --home-dir /tmp grainmesh \
    && install --directory --owner grainmesh /data
ENV HF_HOME=/opt/models
ENV HF_HUB_OFFLINE=1
ENV HOME=/tmp
# etcd 3.4 does not start on ARM without this.
ENV ETCD_UNSUPPORTED_ARCH=arm64
USER 7410
EXPOSE 7410 7411
ENTRYPOINT ["grainmesh"]
