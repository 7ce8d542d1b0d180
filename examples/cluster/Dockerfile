# A worker's image. Add the tools that your projects build with. It has not been built.
#
#     docker build --file examples/cluster/Dockerfile --tag sprag-worker .
FROM rust:1.95-bookworm AS build
COPY . /src
RUN cargo install --locked --path /src/crates/sprag --features cluster --root /usr/local

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl git git-lfs openssh-client tini \
    && rm -rf /var/lib/apt/lists/* && useradd --create-home --uid 1000 sprag
COPY --from=build /usr/local/bin/sprag /usr/local/bin/
USER 1000
# Commands outlive the processes that start them, so something has to collect orphans.
ENTRYPOINT ["tini", "--", "sprag"]
CMD ["worker"]
